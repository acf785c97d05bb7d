//! Decides whether a packet socket would take a probe where the kernel takes a job's packets.
//!
//! It skips routes, output rules and neighbour entries, so the kernel is asked about each peer.
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::Source;

use super::Run;
use crate::host::netlink;
use crate::net::frames::{Frame, Sender};
use crate::net::stamped::Stamped;

const LOOPBACK: u32 = 1;
/// Anyone who knows a run's token can make up peers.
const PEERS: usize = 1 << 15;

#[derive(Default)]
pub struct NextHops {
    by_peer: RefCell<HashMap<(u32, IpAddr), Option<Direct>>>,
    /// By source and by the longest destination that matches.
    routes: RefCell<HashMap<(IpAddr, Option<IpNet>), Routed>>,
    destinations: OnceCell<Vec<IpNet>>,
    tester: OnceCell<Option<Stamped>>,
}

#[derive(Clone, Copy)]
pub struct Direct {
    mac: [u8; 6],
    mtu: Option<u32>,
}

#[derive(Clone, Copy)]
enum Routed {
    OnLink {
        mtu: Option<u32>,
    },
    OnOtherLink,
    /// By a gateway, or nowhere.
    Away,
}

impl Run {
    /// How to reach the peer with this MAC directly; `None` if the kernel must send.
    pub fn direct(
        &self,
        source: &Source,
        peer: SocketAddr,
        mac: [u8; 6],
    ) -> Option<(&Sender, Direct)> {
        let (sender, mut known) = (self.frames.as_deref()?, self.next_hops.by_peer.borrow_mut());
        if known.len() >= PEERS {
            known.clear();
        }
        let direct = known
            .entry((source.interface, peer.ip()))
            .or_insert_with(|| self.ask_kernel(source, peer, mac));
        Some((sender, (*direct)?))
    }

    fn ask_kernel(&self, source: &Source, peer: SocketAddr, mac: [u8; 6]) -> Option<Direct> {
        self.inventory.interface(source.interface)?.mac.ethernet()?;
        // A wrong entry sends a job's packets astray, and so must send the probes.
        let cached =
            self.cache.get(&(source.interface, peer.ip())).and_then(|it| it.mac.ethernet());
        let direct = |mtu| Direct { mac: cached.unwrap_or(mac), mtu };
        if source.pinned || self.vrf_of(source).is_some() {
            return Some(direct(None));
        }
        match self.next_hops.route(source, peer.ip()) {
            Routed::Away => None,
            Routed::OnLink { mtu } if !self.next_hops.is_filtered(source, peer) => {
                Some(direct(mtu))
            }
            _ => (!self.may_send_to(peer.ip(), ArpCost::Resolve)).then(|| direct(None)),
        }
    }
}

impl NextHops {
    fn route(&self, source: &Source, peer: IpAddr) -> Routed {
        let destinations =
            self.destinations.get_or_init(|| netlink::destinations().unwrap_or_default());
        let longest =
            destinations.iter().filter(|it| it.contains(&peer)).max_by_key(|it| it.prefix_len());
        let ask = || match netlink::route_to(source.address, peer) {
            Ok(Some(route)) if !route.gateways.is_empty() => Routed::Away,
            Ok(Some(route)) if route.exits == [source.interface] => {
                Routed::OnLink { mtu: route.mtu }
            }
            Ok(None) => Routed::Away,
            _ => Routed::OnOtherLink,
        };
        *self.routes.borrow_mut().entry((source.address, longest.copied())).or_insert_with(ask)
    }

    /// Whether an output rule refuses packets to the peer. The test packet is forced through
    /// `lo`, so it meets the rules and never leaves the host.
    fn is_filtered(&self, source: &Source, peer: SocketAddr) -> bool {
        let tester = self.tester.get_or_init(|| Stamped::bind(None, false, 0, false).ok());
        let inward = Source { interface: LOOPBACK, pinned: true, ..*source };
        let sent =
            tester.as_ref().filter(|_| peer.is_ipv4()).map(|it| it.send(&inward, peer, &[], 0));
        matches!(sent, Some(Err(error)) if error.raw_os_error() == Some(libc::EPERM))
    }
}

impl Direct {
    /// Fails as the kernel would if the route's MTU is too small.
    pub fn frame<'a>(
        self,
        source: &Source,
        port: u16,
        to: SocketAddr,
        bytes: &'a [u8],
        length: usize,
    ) -> io::Result<Frame<'a>> {
        let frame = Frame {
            interface: source.interface,
            mac: self.mac,
            from: (source.address, port).into(),
            to,
            bytes,
            length,
        };
        match self.mtu.is_some_and(|mtu| frame.size() > mtu as usize) {
            true => Err(io::Error::from_raw_os_error(libc::EMSGSIZE)),
            false => Ok(frame),
        }
    }
}
