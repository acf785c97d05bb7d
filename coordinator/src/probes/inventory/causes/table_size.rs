//! `kernel-table`: a neighbour, conntrack or port table that is too small for this job, or nearly full.

use std::collections::HashMap;

use netcheck_proto::inventory::{Conntrack, NeighbourTable};

use crate::infer::blame::{Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HostId, Kind, Severity};
use crate::probes::phrases::names;
use crate::words::{Wording, thousands};

/// The worst table, and the entries that the job needs in it.
#[derive(Debug)]
struct ShortOfNeighbours {
    ipv6: bool,
    table: NeighbourTable,
    needed: u32,
}

#[derive(Debug)]
struct ShortOfConntrack(Conntrack);

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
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

fn neighbours(evidence: &Evidence, ipv6: bool) -> Option<Cause> {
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
    let cause = Cause::of_hosts(
        ShortOfNeighbours { ipv6, table, needed: all },
        Kind::KernelTable,
        severity,
        hosts,
    );
    // The table is too small for this job, and may do for the site's others.
    Some(cause.against([Rival::open(Explanation::SiteSetup)]))
}

impl Fault for ShortOfNeighbours {
    fn subject(&self) -> &str {
        if self.ipv6 { "ipv6" } else { "ipv4" }
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let Self { ipv6, table, needed: all } = *self;
        let state = match all > table.gc_thresh2 {
            true => format!(
                "is too small for this job: it needs {} entries, evicts from {} and refuses from \
                 {}",
                thousands(all as usize),
                thousands(table.gc_thresh2 as usize),
                thousands(table.gc_thresh3 as usize)
            ),
            false => format!(
                "is nearly full: {} of {} entries",
                thousands(table.entries as usize),
                thousands(table.gc_thresh3 as usize)
            ),
        };
        let family = self.subject();
        let summary = format!(
            "The {} neighbour table on {} {state}",
            if ipv6 { "IPv6" } else { "IPv4" },
            names(evidence.record, &cause.hosts)
        );
        // Below gc_thresh1 nothing is ever evicted, so the whole job should fit there.
        let first = u64::from(all.max(table.entries).max(512)).next_power_of_two();
        let settings = [1, 2, 3].map(|level| {
            format!("net.{family}.neigh.default.gc_thresh{level}={}", first << (level - 1))
        });
        Wording::new(
            summary,
            format!("Run `sysctl -w {}`, and keep it in /etc/sysctl.d", settings.join(" ")),
        )
        .with("entries", table.entries)
        .with("needed", all)
        .with("gc_thresh2", table.gc_thresh2)
        .with("gc_thresh3", table.gc_thresh3)
    }
}

fn conntrack(evidence: &Evidence) -> Option<Cause> {
    let tables = evidence
        .record
        .agents()
        .filter_map(|(host, agent)| Some((host, agent.inventory.conntrack?)));
    let full: Vec<(HostId, Conntrack)> =
        tables.filter(|(_, table)| is_nearly_full(evidence, table.entries, table.max)).collect();
    let (_, table) = full.iter().max_by_key(|(_, table)| table.entries)?;
    let hosts = full.iter().map(|(host, _)| *host);
    Some(Cause::of_hosts(ShortOfConntrack(*table), Kind::KernelTable, Severity::Warn, hosts))
}

impl Fault for ShortOfConntrack {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let table = self.0;
        let summary = format!(
            "The conntrack table on {} is nearly full, at {} of {} entries; once it is, new \
             connections are dropped",
            names(evidence.record, &cause.hosts),
            thousands(table.entries as usize),
            thousands(table.max as usize)
        );
        let advice = format!(
            "Run `sysctl -w net.netfilter.nf_conntrack_max={}`, and find what opens so many \
             connections",
            4 * u64::from(table.max)
        );
        Wording::new(summary, advice)
            .with("entries", table.entries)
            .with("nf_conntrack_max", table.max)
    }
}

#[derive(Debug)]
struct NoFreePort(u16, u16);

/// Whatever holds the ports may be a job that is about to end, so nothing rules out every rival.
fn ephemeral_ports(evidence: &Evidence) -> Option<Cause> {
    let used_up = evidence
        .record
        .agents()
        .filter_map(|(host, agent)| Some((host, agent.inventory.ports_used_up?)));
    let (hosts, ranges): (Vec<HostId>, Vec<(u16, u16)>) = used_up.unzip();
    let (first, last) = *ranges.first()?;
    Some(Cause::of_hosts(NoFreePort(first, last), Kind::KernelTable, Severity::Fail, hosts))
}

impl Fault for NoFreePort {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let Self(first, last) = self;
        Wording::new(
            format!(
                "Every ephemeral TCP port on {} is in use ({first}-{last}), so nothing there can \
                 listen or connect",
                names(evidence.record, &cause.hosts)
            ),
            "Find what holds them with `ss -tanp`, or widen net.ipv4.ip_local_port_range",
        )
        .with("ip_local_port_range", [first, last])
    }
}
