//! Chooses the hosts to read again.

use std::collections::{BTreeSet, HashMap};

use netcheck_proto::calls::{Halt, Outcome};

use crate::infer::cause::Cause;
use crate::model::{HostId, Record};

/// The hosts that are read for failing traffic, and for each cause.
const TROUBLED: usize = 16;
const HOSTS_PER_CAUSE: usize = 64;

pub fn with_rdma(record: &Record) -> Vec<HostId> {
    let has_ports = record
        .agents()
        .filter(|(_, agent)| agent.inventory.rdma_ports.iter().any(|port| port.is_active()));
    has_ports.map(|(host, _)| host).collect()
}

/// Those with the most failed traffic, if some failed since they were last read: a link or an address may have gone.
pub fn troubled(record: &Record) -> Vec<HostId> {
    let trains = record.samples.iter().filter(|it| {
        it.size == 0
            && (it.lost.len() > it.rtt_us.len().max(1)
                || matches!(it.halt, Some(Halt::NoRoute | Halt::Local)))
    });
    let exchanges = record.messages.iter().filter(|it| it.result.outcome != Outcome::Done);
    let failures = trains
        .map(|it| ([it.from, it.to], it.at_ms))
        .chain(exchanges.map(|it| ([it.from, it.to], it.at_ms)));
    let mut hosts = HashMap::<HostId, (usize, u32)>::new();
    for (ends, at_ms) in failures {
        for host in ends.into_iter().filter(|host| record.is_present(*host)) {
            let (count, latest_ms) = hosts.entry(host).or_default();
            (*count, *latest_ms) = (*count + 1, at_ms.max(*latest_ms));
        }
    }
    let mut hosts: Vec<_> = hosts.into_iter().collect();
    hosts.sort_by_key(|(host, (count, _))| (std::cmp::Reverse(*count), *host));
    let read_ms = |host: HostId| Some(record.hosts[host].agent.as_ref()?.later.as_ref()?.at_ms);
    let worst = hosts.into_iter().take(TROUBLED);
    worst
        .filter(|(host, (_, latest_ms))| read_ms(*host) < Some(*latest_ms))
        .map(|(host, _)| host)
        .collect()
}

pub fn named_by<'a>(record: &Record, causes: impl Iterator<Item = &'a Cause>) -> Vec<HostId> {
    let hosts = causes
        .filter(|cause| cause.hosts.len() <= HOSTS_PER_CAUSE || cause.blames.is_empty())
        .flat_map(|cause| &cause.hosts);
    let hosts: BTreeSet<HostId> = hosts.copied().filter(|host| record.is_present(*host)).collect();
    hosts.into_iter().collect()
}
