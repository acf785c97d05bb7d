//! Takes the host's inventory.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use netcheck_proto::calls::{CacheEntry, Refusal};
use netcheck_proto::inventory::{Conntrack, InterfaceKind, Inventory, LinkRole, NeighbourTable};
use netcheck_proto::transport;

use super::{links, netlink, read_value, sysfs};

/// The most interfaces reported. A container host can have thousands, so those with addresses
/// are kept first.
const INTERFACES: usize = 256;

pub struct Snapshot {
    pub inventory: Inventory,

    pub neighbours: Vec<CacheEntry>,
    pub gateways: BTreeSet<IpAddr>,
}

pub async fn take(sysfs: &Path) -> Result<Snapshot, Refusal> {
    let failed = |error| Refusal::Failed(format!("cannot read the host's interfaces: {error}"));
    let mut links = netlink::interfaces().map_err(failed)?;
    let gateways = std::mem::take(&mut links.gateways);
    let mut links = links.finish();
    links.sort_by_key(|it| (it.addresses.is_empty(), it.role != LinkRole::Vrf));
    links.truncate(INTERFACES);
    let tables = netlink::neighbour_tables().map_err(failed)?;
    let neighbours: Vec<_> =
        netlink::neighbours().unwrap_or_default().into_iter().map(|(entry, _)| entry).collect();

    let wired =
        links.iter().filter(|it| it.role == LinkRole::Wired && it.kind != InterfaceKind::Bridge);
    let hardware = sysfs::read(sysfs.into(), wired.map(|it| it.name.clone()).collect()).await;
    let (sysfs_stalled, mut hardware) = (hardware.is_none(), hardware.unwrap_or_default());
    for interface in &mut links {
        interface.static_neighbours = [false, true]
            .into_iter()
            .flat_map(|ipv6| {
                let own =
                    static_entries(&neighbours, ipv6).filter(|it| it.interface == interface.index);
                links::ranges(own.map(|entry| entry.address).collect())
            })
            .collect();
        if let Some(card) = hardware.cards.remove(&interface.name) {
            interface.speed_mbit = card.speed_mbit.filter(|_| interface.carrier);
            interface.adapter = card.adapter;
            interface.role = if card.is_usb { LinkRole::Usb } else { interface.role };
        }
    }
    let inventory = Inventory {
        interfaces: links,
        neighbours_v4: tables.0.map(|table| less_static_entries(table, &neighbours, false)),
        neighbours_v6: tables.1.map(|table| less_static_entries(table, &neighbours, true)),
        conntrack: conntrack(),
        rdma_ports: hardware.rdma_ports.0,
        unread_rdma_devices: hardware.rdma_ports.1,
        product: hardware.product,
        sysfs_stalled,
        ports_used_up: ports_used_up(),
        ..Default::default()
    };
    Ok(Snapshot { inventory, neighbours, gateways })
}

fn static_entries(neighbours: &[CacheEntry], ipv6: bool) -> impl Iterator<Item = &CacheEntry> {
    neighbours.iter().filter(move |entry| entry.permanent && entry.address.is_ipv6() == ipv6)
}

/// The kernel's count includes static entries, which since Linux 5.0 take no room below
/// the thresholds.
fn less_static_entries(
    table: NeighbourTable,
    neighbours: &[CacheEntry],
    ipv6: bool,
) -> NeighbourTable {
    let entries = table.entries.saturating_sub(static_entries(neighbours, ipv6).count() as u32);
    NeighbourTable { entries, ..table }
}

/// The ephemeral port range, if it is used up. srun and MPI need a free port in it to listen on.
fn ports_used_up() -> Option<(u16, u16)> {
    let refusal = transport::bind_everywhere(socket2::Type::STREAM, 0).err()?;
    let range: String = read_value("/proc/sys/net/ipv4/ip_local_port_range")
        .filter(|_| refusal.kind() == std::io::ErrorKind::AddrInUse)?;
    let mut ends = range.split_whitespace().map(|port| port.parse().ok());
    ends.next()?.zip(ends.next()?)
}

fn conntrack() -> Option<Conntrack> {
    Some(Conntrack {
        entries: read_value("/proc/sys/net/netfilter/nf_conntrack_count")?,
        max: read_value("/proc/sys/net/netfilter/nf_conntrack_max")?,
    })
}
