//! `kernel-table`: a neighbour, conntrack or port table that is too small for this
//! job, or nearly full.

use std::collections::HashMap;

use netcheck_core::faults::{ConntrackFull, NeighbourTableFull, NoFreePort};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HostId, Kind, Severity};
use netcheck_proto::inventory::{Conntrack, NeighbourTable};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    [
        neighbours(evidence, false),
        neighbours(evidence, true),
        conntrack(evidence),
        ephemeral_ports(evidence),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn is_nearly_full(evidence: &Evidence, entries: u32, limit: u32) -> bool {
    limit > 0
        && 100.0 * f64::from(entries)
            >= evidence.record.policy.thresholds.table_full_percent * f64::from(limit)
}

/// For each node, the peers that it must resolve on its largest network and on all of them.
fn peers(evidence: &Evidence, ipv6: bool) -> HashMap<HostId, (u32, u32)> {
    let mut peers = HashMap::<HostId, (u32, u32)>::new();
    for network in evidence.record.networks.iter().filter(|network| network.is_ipv6() == ipv6) {
        for (end, on_link) in network.peers_to_resolve() {
            let (largest, all) = peers.entry(end.host).or_default();
            (*largest, *all) = ((*largest).max(on_link as u32), *all + on_link as u32);
        }
    }
    peers
}

fn neighbours(evidence: &Evidence, ipv6: bool) -> Option<Observed> {
    let peers = peers(evidence, ipv6);
    let tables = evidence.record.agents().filter_map(|(host, agent)| {
        Some((host, agent.inventory.neighbours(ipv6)?, *peers.get(&host)?))
    });
    let short = tables.filter(|(_, table, (_, all))| {
        *all > table.gc_thresh2 || is_nearly_full(evidence, table.entries, table.gc_thresh3)
    });
    let short: Vec<(HostId, NeighbourTable, (u32, u32))> = short.collect();
    let &(_, table, (largest, all)) = short
        .iter()
        .max_by_key(|(_, table, (largest, _))| (*largest > table.gc_thresh3, table.entries))?;
    let hosts = short.iter().map(|(host, ..)| *host);
    let severity = if largest > table.gc_thresh3 { Severity::Fail } else { Severity::Warn };
    let cause = Observed::of_hosts(
        NeighbourTableFull { ipv6, table, needed: all },
        Kind::KernelTable,
        severity,
        hosts,
    );
    Some(cause)
}

fn conntrack(evidence: &Evidence) -> Option<Observed> {
    let tables = evidence
        .record
        .agents()
        .filter_map(|(host, agent)| Some((host, agent.inventory.conntrack?)));
    let full: Vec<(HostId, Conntrack)> =
        tables.filter(|(_, table)| is_nearly_full(evidence, table.entries, table.max)).collect();
    let (_, table) = full.iter().max_by_key(|(_, table)| table.entries)?;
    let hosts = full.iter().map(|(host, _)| *host);
    Some(Observed::of_hosts(ConntrackFull(*table), Kind::KernelTable, Severity::Warn, hosts))
}

fn ephemeral_ports(evidence: &Evidence) -> Option<Observed> {
    let used_up = evidence
        .record
        .agents()
        .filter_map(|(host, agent)| Some((host, agent.inventory.ports_used_up?)));
    let (hosts, ranges): (Vec<HostId>, Vec<(u16, u16)>) = used_up.unzip();
    let (first, last) = *ranges.first()?;
    Some(Observed::of_hosts(NoFreePort(first, last), Kind::KernelTable, Severity::Fail, hosts))
}
