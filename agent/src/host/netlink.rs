//! The kernel's tables, by rtnetlink: the only place that knows the netlink crates.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsFd;
use std::time::Duration;

use ipnet::IpNet;
use netcheck_proto::calls::{CacheEntry, Routing, Source};
use netcheck_proto::inventory::{Interface, InterfaceKind, LinkRole, Mac, NeighbourTable};
use netlink_packet_core::{
    NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use netlink_packet_route::address::{
    AddressAttribute, AddressHeaderFlags as Flags, AddressMessage, AddressScope,
};
use netlink_packet_route::link::{
    InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkLayerType, LinkMessage,
};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::neighbour_table::NeighbourTableAttribute;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteType, RouteVia,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use netlink_sys::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::links::{Device, Links, Route};

const ADDRESSES: usize = 64;
/// How many times to read a kernel list that keeps changing while it is read.
const READINGS: usize = 3;

/// Every interface, with its addresses and routes.
pub fn interfaces() -> io::Result<Links> {
    let socket = open()?;
    // An interface left out by mistake would be reported as absent, and its node drained.
    let whole = (0..READINGS).find_map(|_| addressed_links(&socket).transpose());
    let mut links =
        Links::new(whole.unwrap_or_else(|| {
            Err(io::Error::other("the kernel's list could not be read whole"))
        })?);
    dump(&socket, Message::GetRoute(Default::default()), |message| {
        if let Message::NewRoute(message) = message
            && let Some(route) = route(&message)
        {
            links.add_route(route);
        }
    })?;
    Ok(links)
}

/// The interfaces by index, or `None` if an address or its interface may be missing.
fn addressed_links(socket: &Socket) -> io::Result<Option<BTreeMap<u32, Device>>> {
    let mut interfaces = BTreeMap::new();
    dump(socket, Message::GetLink(Default::default()), |message| {
        if let Message::NewLink(link) = message {
            interfaces.insert(link.header.index, device(link));
        }
    })?;
    let mut has_orphan = false;
    let is_whole = dump(socket, Message::GetAddress(Default::default()), |message| {
        let Message::NewAddress(message) = message else { return };
        match interfaces.get_mut(&message.header.index).map(|it| &mut it.interface) {
            Some(it) if it.addresses.len() < ADDRESSES => it.addresses.extend(address(&message)),
            Some(_) => {}
            None => has_orphan |= address(&message).is_some(),
        }
    })?;
    Ok((is_whole && !has_orphan).then_some(interfaces))
}

/// The bytes that some interfaces have received and sent, and their frames with a bad checksum.
pub fn counters(indexes: &[u32]) -> io::Result<[u64; 3]> {
    let mut sums = [0u64; 3];
    dump(&open()?, Message::GetLink(Default::default()), |message| {
        let Message::NewLink(link) = message else { return };
        for attribute in link.attributes.iter().filter(|_| indexes.contains(&link.header.index)) {
            if let LinkAttribute::Stats64(it) = attribute {
                let own = [it.rx_bytes, it.tx_bytes, it.rx_crc_errors];
                sums = std::array::from_fn(|place| sums[place].wrapping_add(own[place]));
            }
        }
    })?;
    Ok(sums)
}

/// The IPv4 and IPv6 neighbour tables' sizes. A network namespace has no sysctl for them.
pub fn neighbour_tables() -> io::Result<(Option<NeighbourTable>, Option<NeighbourTable>)> {
    let (mut v4, mut v6) = (None, None);
    dump(&open()?, Message::GetNeighbourTable(Default::default()), |message| {
        let Message::NewNeighbourTable(message) = message else { return };
        let mut table = NeighbourTable { entries: 0, gc_thresh2: 0, gc_thresh3: 0 };
        for attribute in &message.attributes {
            match attribute {
                NeighbourTableAttribute::Threshold2(value) => table.gc_thresh2 = *value,
                NeighbourTableAttribute::Threshold3(value) => table.gc_thresh3 = *value,
                NeighbourTableAttribute::Config(config) => table.entries = config.entries,
                _ => {}
            }
        }
        match message.header.family {
            // Messages without thresholds describe one interface.
            _ if table.gc_thresh3 == 0 => {}
            AddressFamily::Inet => v4 = Some(table),
            AddressFamily::Inet6 => v6 = Some(table),
            _ => {}
        }
    })?;
    Ok((v4, v6))
}

/// The usable entries of the neighbour cache. A reachable entry comes with the time since it was
/// last confirmed.
pub fn neighbours() -> io::Result<Vec<(CacheEntry, Option<Duration>)>> {
    let mut entries = Vec::new();
    dump(&open()?, Message::GetNeighbour(Default::default()), |message| {
        if let Message::NewNeighbour(message) = message {
            entries.extend(neighbour(message));
        }
    })?;
    Ok(entries)
}

/// The route that a packet from `from` to `to` would take, coming in by `entry` or sent from here.
/// `None` where the kernel would drop it.
fn look_up(from: IpAddr, to: IpAddr, entry: Option<u32>) -> io::Result<Option<RouteMessage>> {
    let (socket, mut request) = (open()?, RouteMessage::default());
    let (family, bits) =
        if to.is_ipv6() { (AddressFamily::Inet6, 128) } else { (AddressFamily::Inet, 32) };
    let header = &mut request.header;
    (header.address_family, header.source_prefix_length, header.destination_prefix_length) =
        (family, bits, bits);
    request.attributes =
        vec![RouteAttribute::Source(from.into()), RouteAttribute::Destination(to.into())];
    request.attributes.extend(entry.map(RouteAttribute::Iif));
    send(&socket, Message::GetRoute(request), NLM_F_REQUEST)?;
    let answer = NetlinkMessage::<Message>::deserialize(&socket.recv_from_full()?.0)
        .map_err(io::Error::other)?;
    Ok(match answer.payload {
        NetlinkPayload::InnerMessage(Message::NewRoute(message)) => Some(message),
        _ => None,
    })
}

pub fn route_to(from: IpAddr, to: IpAddr) -> io::Result<Option<Route>> {
    Ok(look_up(from, to, None)?.as_ref().and_then(route))
}

/// The interface by which a packet from `source` to `peer` would leave, and whether the reply would
/// pass `rp_filter`.
pub fn routing(source: &Source, peer: IpAddr) -> io::Result<Routing> {
    Ok(Routing {
        exit: route_to(source.address, peer)?.and_then(|it| it.exits.first().copied()),
        accepts_reply: look_up(peer, source.address, Some(source.interface))?.is_some(),
    })
}

/// The destination of every route and rule. Peers whose longest match is the same are routed alike.
pub fn destinations() -> io::Result<Vec<IpNet>> {
    let (socket, mut all) = (open()?, Vec::new());
    let mut keep = |message| match message {
        Message::NewRoute(it) => {
            all.extend(it.attributes.iter().find_map(|attribute| match attribute {
                RouteAttribute::Destination(address) => {
                    IpNet::new(ip(address)?, it.header.destination_prefix_length).ok()
                }
                _ => None,
            }))
        }
        Message::NewRule(it) => {
            all.extend(it.attributes.iter().find_map(|attribute| match attribute {
                netlink_packet_route::rule::RuleAttribute::Destination(address) => {
                    IpNet::new(*address, it.header.dst_len).ok()
                }
                _ => None,
            }))
        }
        _ => {}
    };
    dump(&socket, Message::GetRoute(Default::default()), &mut keep)?;
    // A kernel may be built without rules.
    let _ = dump(&socket, Message::GetRule(Default::default()), &mut keep);
    Ok(all)
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match address {
        RouteAddress::Inet(address) => Some((*address).into()),
        RouteAddress::Inet6(address) => Some((*address).into()),
        _ => None,
    }
}

/// Hears of every change to an interface.
pub struct LinkEvents {
    socket: Socket,
    ready: AsyncFd<socket2::Socket>,
}

impl LinkEvents {
    pub fn open() -> io::Result<Self> {
        let mut socket = open()?;
        socket.bind(&netlink_sys::SocketAddr::new(0, libc::RTMGRP_LINK as u32))?;
        socket.set_non_blocking(true)?;
        Ok(Self {
            ready: crate::net::sys::watch(socket.as_fd().try_clone_to_owned()?.into())?,
            socket,
        })
    }

    /// The next interface to change. `None` for an event that is not about an existing interface,
    /// or if events were lost.
    pub async fn next(&self) -> Option<Interface> {
        let (bytes, _) =
            self.ready.async_io(Interest::READABLE, |_| self.socket.recv_from_full()).await.ok()?;
        match NetlinkMessage::<Message>::deserialize(&bytes).ok()?.payload {
            NetlinkPayload::InnerMessage(Message::NewLink(link))
                if link.header.interface_family == AddressFamily::Unspec =>
            {
                Some(device(link).interface)
            }
            _ => None,
        }
    }
}

fn send(socket: &Socket, request: Message, flags: u16) -> io::Result<()> {
    let mut request = NetlinkMessage::from(request);
    request.header.flags = flags;
    request.finalize();
    let mut buffer = vec![0; request.buffer_len()];
    request.serialize(&mut buffer);
    socket.send(&buffer, 0).map(drop)
}

fn open() -> io::Result<Socket> {
    Socket::new(netlink_sys::protocols::NETLINK_ROUTE)
}

/// Passes each entry of a kernel table to `each`. Returns whether the table stayed unchanged during
/// the dump and every IP entry could be parsed.
fn dump(socket: &Socket, request: Message, mut each: impl FnMut(Message)) -> io::Result<bool> {
    send(socket, request, NLM_F_REQUEST | NLM_F_DUMP)?;
    // The kernel never fills more than 32 KiB at a time.
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut is_whole = true;
    loop {
        buffer.clear();
        socket.recv(&mut buffer, 0)?;
        let mut rest = &buffer[..];
        while let Some(length) =
            rest.first_chunk().map(|length| u32::from_ne_bytes(*length) as usize)
        {
            // A message with an attribute too new to parse is passed over, not fatal.
            let message = NetlinkMessage::<Message>::deserialize(rest);
            is_whole &= match &message {
                Ok(message) => message.header.flags & NLM_F_DUMP_INTR == 0,
                // The address family follows the 16 bytes of the header.
                Err(_) => !matches!(
                    rest.get(16).map(|it| i32::from(*it)),
                    Some(libc::AF_INET | libc::AF_INET6)
                ),
            };
            match message.map(|message| message.payload) {
                Ok(NetlinkPayload::InnerMessage(message)) => each(message),
                Ok(NetlinkPayload::Done(_)) => return Ok(is_whole),
                Ok(NetlinkPayload::Error(error)) => return Err(error.to_io()),
                Ok(_) => {}
                Err(error) => tracing::debug!("passing over a netlink message: {error}"),
            }
            rest = rest.get(length.max(4).next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn device(link: LinkMessage) -> Device {
    let mut interface = Interface {
        index: link.header.index,
        up: link.header.flags.contains(LinkFlags::Up),
        carrier: link.header.flags.contains(LinkFlags::LowerUp),
        kind: match link.header.link_layer_type {
            LinkLayerType::Ether => InterfaceKind::Ethernet,
            LinkLayerType::Infiniband => InterfaceKind::Infiniband,
            _ => InterfaceKind::Other,
        },
        ..Default::default()
    };
    let (mut kind, mut linked, mut is_linked_elsewhere, mut errors) =
        (None, None, false, Vec::new());
    for attribute in link.attributes {
        match attribute {
            LinkAttribute::IfName(name) => interface.name = name,
            LinkAttribute::Address(mac) => interface.mac = Mac(mac),
            LinkAttribute::Mtu(mtu) => interface.mtu = mtu,
            LinkAttribute::CarrierChanges(changes) => interface.carrier_changes = changes,
            LinkAttribute::Controller(master) => interface.master = Some(master),
            LinkAttribute::Link(index) => linked = Some(index),
            LinkAttribute::LinkNetNsId(_) => is_linked_elsewhere = true,
            LinkAttribute::Stats64(it) => {
                errors = vec![
                    ("rx_errors", it.rx_errors),
                    ("rx_crc_errors", it.rx_crc_errors),
                    ("tx_errors", it.tx_errors),
                ]
            }
            LinkAttribute::LinkInfo(infos) => {
                kind = infos.into_iter().find_map(|info| {
                    if let LinkInfo::Kind(kind) = info { Some(kind) } else { None }
                })
            }
            _ => {}
        }
    }
    let linked =
        linked.filter(|index| !is_linked_elsewhere && ![0, interface.index].contains(index));
    let (mut role, mut peer) = (LinkRole::Wired, None);
    use InfoKind::*;
    match kind {
        Some(Bridge) => interface.kind = InterfaceKind::Bridge,
        Some(Bond) => interface.kind = InterfaceKind::Bond,
        Some(Vlan) => (interface.kind, interface.lower) = (InterfaceKind::Vlan, linked),
        Some(Ipoib | MacVlan | IpVlan | MacSec) => interface.lower = linked,
        Some(Veth) => peer = linked,
        Some(Vrf) => role = LinkRole::Vrf,
        Some(Dummy) => role = LinkRole::Loopback,
        // These tunnels look like Ethernet. Other tunnels are known by their link layer.
        Some(Vxlan | Geneve | GreTap | GreTap6 | ErSpan | Ip6ErSpan | Tun) => {
            role = LinkRole::Tunnel
        }
        _ if link.header.flags.contains(LinkFlags::Loopback) => role = LinkRole::Loopback,
        _ if interface.kind == InterfaceKind::Other => role = LinkRole::Tunnel,
        _ => {}
    }
    let errors = errors
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| (name.into(), count))
        .collect();
    Device { interface: Interface { role, errors, ..interface }, peer }
}

/// An address that peers can use: not link-local, and not one that IPv6 is still
/// testing or retiring.
fn address(message: &AddressMessage) -> Option<IpNet> {
    let header = &message.header;
    // On IPv6 `Secondary` marks a temporary address.
    let unusable = Flags::Secondary | Flags::Deprecated | Flags::Dadfailed;
    if header.scope == AddressScope::Host
        || header.family == AddressFamily::Inet6 && header.flags.intersects(unusable)
    {
        return None;
    }
    // On a point-to-point link `Address` is the far end's, and `Local` follows it.
    let address = message.attributes.iter().rev().find_map(|attribute| match attribute {
        AddressAttribute::Address(address) | AddressAttribute::Local(address) => Some(*address),
        _ => None,
    })?;
    let link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    IpNet::new(address, header.prefix_len).ok().filter(|_| !link_local)
}

/// `None` unless it is a unicast route.
fn route(message: &RouteMessage) -> Option<Route> {
    let mut destination: IpAddr = match (message.header.kind, message.header.address_family) {
        (RouteType::Unicast, AddressFamily::Inet) => Ipv4Addr::UNSPECIFIED.into(),
        (RouteType::Unicast, AddressFamily::Inet6) => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let (mut exits, mut source, mut gateways) = (Vec::new(), None, Vec::new());
    let mut mtu = None;
    let gateway = |attribute: &RouteAttribute| match attribute {
        RouteAttribute::Gateway(address) => ip(address),
        RouteAttribute::Via(RouteVia::Inet6(address)) => Some((*address).into()),
        _ => None,
    };
    for attribute in &message.attributes {
        match attribute {
            RouteAttribute::Destination(address) => destination = ip(address)?,
            RouteAttribute::PrefSource(address) => source = ip(address),
            RouteAttribute::Oif(index) => exits.push(*index),
            RouteAttribute::Metrics(metrics) => {
                mtu = metrics.iter().find_map(|it| {
                    if let netlink_packet_route::route::RouteMetric::Mtu(mtu) = it {
                        Some(*mtu)
                    } else {
                        None
                    }
                })
            }
            RouteAttribute::MultiPath(hops) => {
                exits.extend(hops.iter().map(|hop| hop.interface_index));
                gateways.extend(hops.iter().flat_map(|hop| &hop.attributes).filter_map(gateway));
            }
            other => gateways.extend(gateway(other)),
        }
    }
    let destination = IpNet::new(destination, message.header.destination_prefix_length).ok()?;
    Some(Route { destination, exits, source, gateways, mtu })
}

fn neighbour(message: NeighbourMessage) -> Option<(CacheEntry, Option<Duration>)> {
    use NeighbourState::{Delay, Permanent, Probe, Reachable, Stale};
    let state = Some(message.header.state)
        .filter(|it| matches!(it, Reachable | Stale | Delay | Probe | Permanent))?;
    let (mut address, mut mac, mut confirmed) = (None, None, None);
    for attribute in message.attributes {
        match attribute {
            NeighbourAttribute::Destination(NeighbourAddress::Inet(v4)) => {
                address = Some(v4.into())
            }
            NeighbourAttribute::Destination(NeighbourAddress::Inet6(v6)) => {
                address = Some(v6.into())
            }
            NeighbourAttribute::LinkLayerAddress(bytes) => mac = Some(Mac(bytes)),
            // In hundredths of a second.
            NeighbourAttribute::CacheInfo(info) => {
                confirmed = Some(Duration::from_millis(10) * info.confirmed)
            }
            _ => {}
        }
    }
    let entry = CacheEntry {
        interface: message.header.ifindex,
        address: address?,
        mac: mac?,
        permanent: state == Permanent,
        is_stale: state == Stale,
    };
    Some((entry, confirmed.filter(|_| state == Reachable)))
}
