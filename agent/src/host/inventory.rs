//! Takes the host's inventory.

use std::io;
use std::path::Path;

use netcheck_proto::calls::Refusal;
use netcheck_proto::inventory::{Conntrack, InterfaceKind, Inventory, NeighbourTable};

use super::{netlink, rdma, read_value};

/// A container host can have thousands; those with addresses are kept first.
const INTERFACES: usize = 256;

pub fn take(sysfs: &Path) -> Result<Inventory, Refusal> {
    gather(sysfs)
        .map_err(|error| Refusal::Failed(format!("cannot read the host's interfaces: {error}")))
}

fn gather(sysfs: &Path) -> io::Result<Inventory> {
    let mut interfaces = netlink::interfaces()?;
    interfaces.sort_by_key(|interface| interface.addresses.is_empty());
    interfaces.truncate(INTERFACES);
    let addressed = interfaces.iter().filter(|interface| !interface.addresses.is_empty()).count();
    for interface in &mut interfaces[..addressed] {
        if interface.carrier
            && !matches!(interface.kind, InterfaceKind::Bridge | InterfaceKind::Other)
        {
            interface.speed_mbit =
                read_value(sysfs.join("class/net").join(&interface.name).join("speed"));
        }
    }
    let (neighbours_v4, neighbours_v6) = netlink::neighbour_tables()?;
    let (neighbours_v4, neighbours_v6) = (
        neighbours_v4.map(|table| less_static_entries(table, false)),
        neighbours_v6.map(|table| less_static_entries(table, true)),
    );
    Ok(Inventory {
        interfaces,
        neighbours_v4,
        neighbours_v6,
        conntrack: conntrack(),
        rdma_ports: rdma::ports(sysfs),
    })
}

/// The kernel's count includes static entries, which since Linux 5.0 take no room below the thresholds.
fn less_static_entries(mut table: NeighbourTable, ipv6: bool) -> NeighbourTable {
    if table.entries > table.gc_thresh2 / 4 {
        let cache = netlink::neighbours().unwrap_or_default();
        let fixed =
            cache.iter().filter(|(entry, _)| entry.permanent && entry.address.is_ipv6() == ipv6);
        table.entries = table.entries.saturating_sub(fixed.count() as u32);
    }
    table
}

fn conntrack() -> Option<Conntrack> {
    Some(Conntrack {
        entries: read_value("/proc/sys/net/netfilter/nf_conntrack_count")?,
        max: read_value("/proc/sys/net/netfilter/nf_conntrack_max")?,
    })
}
