//! Chooses the hosts to read again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Diagnosis;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, Kind, NetId, Record};
use netcheck_proto::calls::{Halt, Outcome};

/// The most hosts that are read again for failing traffic, and for one cause.
const TROUBLED: usize = 16;
const HOSTS_PER_CAUSE: usize = 64;

pub fn with_rdma(record: &Record) -> Vec<HostId> {
    let has_ports = record
        .agents()
        .filter(|(_, agent)| agent.inventory.rdma_ports.iter().any(|port| port.is_active()));
    has_ports.map(|(host, _)| host).collect()
}

/// The hosts with the most failed traffic, if any failed since they were last read:
/// a link or an address may have gone.
pub fn troubled(evidence: &Evidence) -> Vec<HostId> {
    let record = evidence.record;
    let batches = record.samples.iter().filter(|it| {
        it.size == 0
            && (it.lost.len() > it.rtt_us.len().max(1)
                || matches!(it.halt, Some(Halt::NoRoute | Halt::Local)))
    });
    let exchanges = record.messages.iter().filter(|it| it.result.outcome != Outcome::Done);
    let failures = batches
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
    let worst = hosts.into_iter().take(TROUBLED);
    let due = worst
        .filter(|(host, (_, latest_ms))| read_ms(record, *host) < *latest_ms)
        .map(|(host, _)| host);
    due.chain(back_up(evidence)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The hosts that had no carrier when last read, and have echoed since.
fn back_up(evidence: &Evidence) -> impl Iterator<Item = HostId> {
    evidence.fabrics.iter().flat_map(|fabric| {
        let link_down: BTreeSet<HostId> =
            fabric.network.hosts().filter(|host| fabric.is_link_down(*host)).collect();
        let pairs = fabric.pairs.iter().take(if link_down.is_empty() { 0 } else { usize::MAX });
        let ends =
            pairs.flat_map(|((a, b), pair)| [(*a, pair.last_echo_ms), (*b, pair.last_echo_ms)]);
        let has_echoed = move |(host, echo_ms): &(HostId, Option<u32>)| {
            link_down.contains(host) && *echo_ms > Some(read_ms(fabric.record, *host))
        };
        ends.filter(has_echoed).map(|(host, _)| host).filter(|host| fabric.record.is_present(*host))
    })
}

fn read_ms(record: &Record, host: HostId) -> u32 {
    record.hosts[host]
        .agent
        .as_ref()
        .and_then(|agent| agent.later.as_ref())
        .map_or(0, |later| later.at_ms)
}

pub fn named_by<'a>(record: &Record, causes: impl Iterator<Item = &'a Cause>) -> Vec<HostId> {
    let hosts = causes
        .filter(|cause| cause.hosts.len() <= HOSTS_PER_CAUSE || cause.blames.is_empty())
        .flat_map(|cause| &cause.hosts);
    let hosts: BTreeSet<HostId> = hosts.copied().filter(|host| record.is_present(*host)).collect();
    hosts.into_iter().collect()
}

/// The hosts at a cut that no switch explains, each with a peer that it cannot reach.
/// Hosts whose routes have been read already are skipped.
pub fn cuts_to_explain(known: &Diagnosis) -> Vec<(NetId, HostId, HostId)> {
    let record = known.evidence.record;
    let cuts = known
        .causes
        .0
        .iter()
        .filter(|cause| cause.kind == Kind::Unreachable && cause.switches.is_empty());
    let mut wanted = BTreeMap::new();
    for (cause, blame) in
        cuts.flat_map(|cause| cause.blames.iter().map(move |blame| (cause, blame)))
    {
        let fabric = &known.evidence.fabrics[blame.net];
        let ends = blame.pairs.iter().flat_map(|(a, b)| [(*a, *b), (*b, *a)]);
        let can_tell = |(host, peer): &(HostId, HostId)| {
            (cause.hosts.is_empty() || cause.hosts.contains(host))
                && fabric.end(*host).and(fabric.end(*peer)).is_some()
                && record.is_present(*host)
                && !fabric.is_link_down(*host)
        };
        wanted.extend(ends.filter(can_tell).map(|(host, peer)| ((blame.net, host), peer)));
    }
    let is_new = |((net, host), _): &((NetId, HostId), HostId)| {
        record.routes.iter().all(|it| (it.net, it.host) != (*net, *host))
    };
    wanted
        .into_iter()
        .take(TROUBLED)
        .filter(is_new)
        .map(|((net, host), peer)| (net, host, peer))
        .collect()
}
