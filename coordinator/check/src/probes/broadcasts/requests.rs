//! Has every port make one real ARP request, and answer one. The replies show duplicate
//! addresses, ARP flux and hosts that answer no ARP.

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Causes, Diagnosis};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::{ArpRequest, ByNet, Endpoint, HostId, NetId, Record, grouped};

use super::bursts::with_static_entries;
use crate::session::{Hop, Neighbours};

/// The most hosts that are asked for again, and by how many peers.
const SUSPECTS: usize = 16;
const WITNESSES: usize = 3;

pub(super) fn can_ask(record: &Record, net: NetId, host: HostId) -> bool {
    let is_able = |end: &Endpoint| end.address.addr().is_ipv4() && Neighbours::is_raw(record, end);
    record.hosts[host].agent.as_ref().is_some_and(|it| it.greeting.arp_per_second > 0)
        && record.networks[net].end(host).is_some_and(is_able)
}

/// IPv6 has no ARP, so there a retest is left to the kernel's neighbour discovery.
fn can_retest(record: &Record, net: NetId, host: HostId) -> bool {
    let is_ipv6 = record.networks[net].end(host).is_some_and(|end| end.address.addr().is_ipv6());
    can_ask(record, net, host) || is_ipv6 && record.is_present(host)
}

/// Whether most of a network's first requests had their replies in time. Where a switch answers
/// for its hosts they may all come late, and a short wait proves nothing.
pub(super) fn answers_promptly(record: &Record) -> ByNet<bool> {
    let is_prompt = |net| {
        let first = record.arp_requests.iter().filter(|it| it.net == net && !it.is_repeated);
        2 * first.clone().filter(|it| it.answered).count() >= first.count()
    };
    record.networks.keys().map(is_prompt).collect()
}

/// Each address is asked for by the nearest node before it that can.
pub fn first(evidence: &Evidence, causes: &Causes, neighbours: &Neighbours) -> Vec<Hop> {
    let mut hops = Vec::new();
    for fabric in &evidence.fabrics {
        let exempt = with_static_entries(fabric);
        let is_sound =
            |end: &&Endpoint| fabric.works(end.host) && !causes.troubles(fabric, end.host);
        let ends: Vec<&Endpoint> = fabric.network.ends.iter().filter(is_sound).collect();
        let is_able = |host: HostId| {
            can_ask(evidence.record, fabric.net, host)
                && !exempt.contains(&host)
                && !neighbours.kernel_only.contains(&(fabric.net, host))
        };
        for link in grouped(ends.iter().map(|end| (end.subnet, end.host))).into_values() {
            for (place, to) in link.iter().enumerate() {
                let mut before = (1..link.len().min(8))
                    .map(|back| link[(place + link.len() - back) % link.len()]);
                let from = before.find(|from| {
                    is_able(*from) && !causes.explain(fabric, Symptom::NoEcho, *from, *to)
                });
                hops.extend(from.map(|from| (fabric.net, from, *to)));
            }
        }
    }
    hops
}

/// The target of a lost request is tried first, because the asker may have spent its broadcasts
/// on a burst.
pub fn retests(known: &Diagnosis) -> Vec<Hop> {
    let mut hops = for_targets(known);
    if hops.is_empty() {
        hops = by_askers(known);
    }
    hops.sort_unstable();
    hops.dedup();
    hops
}

/// A few sound peers on the suspect's link.
fn witnesses(
    known: &Diagnosis,
    net: NetId,
    suspect: HostId,
    is_usable: impl Fn(HostId) -> bool,
) -> Vec<HostId> {
    let fabric = known.evidence.fabric(net);
    let is_able = |peer: &HostId| {
        let ends = fabric.end(suspect).zip(fabric.end(*peer));
        is_usable(*peer) && ends.is_some_and(|(own, other)| own.shares_link(other))
    };
    let peers = Suspicion::new(fabric, [])
        .witnesses(suspect, |peer| is_able(&peer) && !known.causes.troubles(fabric, peer));
    peers.into_iter().filter(is_able).take(WITNESSES).collect()
}

/// Other peers ask for each host that gave no reply.
fn for_targets(known: &Diagnosis) -> Vec<Hop> {
    let (record, mut hops) = (known.evidence.record, Vec::new());
    let missed = record.arp_requests.iter().filter(|it| {
        !it.answered
            && !known.causes.explain(known.evidence.fabric(it.net), Symptom::NoArp, it.from, it.to)
    });
    for missed in missed.take(SUSPECTS) {
        let fabric = known.evidence.fabric(missed.net);
        // Plain traffic follows every retest.
        let own =
            record.arp_requests.iter().filter(|it| (it.net, it.to) == (missed.net, missed.to));
        if own.clone().any(|it| {
            it.is_repeated
                && fabric
                    .pair(it.from, it.to)
                    .is_some_and(|pair| pair.controls().any(|control| control.at_ms > it.at_ms))
        }) {
            continue;
        }
        if fabric.end(missed.to).is_none() {
            continue;
        }
        let is_able = |peer: HostId| can_retest(record, missed.net, peer);
        let peers =
            witnesses(known, missed.net, missed.to, |peer| peer != missed.from && is_able(peer));
        let own = Some(missed.from).filter(|from| missed.is_repeated && is_able(*from));
        hops.extend(peers.into_iter().chain(own).map(|peer| (missed.net, peer, missed.to)));
    }
    hops
}

/// Where the target answers others, the asker asks for it again, and if that fails, for others.
fn by_askers(known: &Diagnosis) -> Vec<Hop> {
    let (record, mut hops) = (known.evidence.record, Vec::new());
    let requests = || record.arp_requests.iter();
    let is_prompt = answers_promptly(record);
    let stands_out = |it: &&ArpRequest| !it.answered && (it.is_repeated || is_prompt[it.net]);
    let is_open = |it: &&ArpRequest| {
        let fabric = known.evidence.fabric(it.net);
        // A blame on this pair alone may be the first sign of one on the asker.
        let mut blames = known.causes.blames(it.net, &[Symptom::NoArp]);
        let is_lone = blames.any(|(_, blame)| blame.pairs == [(it.from, it.to)]);
        can_ask(record, it.net, it.from)
            && (is_lone || !known.causes.explain(fabric, Symptom::NoArp, it.from, it.to))
    };
    for missed in requests().filter(stands_out).filter(is_open).take(SUSPECTS) {
        let (net, from) = (missed.net, missed.from);
        let replies = requests().filter(|it| it.net == net && it.answered && !it.by_kernel);
        if !replies.clone().any(|it| it.to == missed.to) {
            continue;
        }
        let is_repeated = |to: HostId| {
            requests().any(|it| {
                (it.net, it.from, it.to) == (net, from, to)
                    && it.is_repeated
                    && !(it.by_kernel && it.answered)
            })
        };
        if !is_repeated(missed.to) {
            hops.push((net, from, missed.to));
        } else if !replies.clone().any(|it| it.from == from && it.at_ms > missed.at_ms) {
            let peers = witnesses(known, net, from, |peer| peer != missed.to).into_iter();
            hops.extend(peers.filter(|peer| !is_repeated(*peer)).map(|peer| (net, from, peer)));
        }
    }
    hops
}

pub fn rechecks(causes: &[&Cause]) -> Vec<Hop> {
    let blames = causes.iter().flat_map(|it| &it.blames).filter(|it| it.symptom == Symptom::NoArp);
    blames
        .flat_map(|it| it.pairs.iter().take(WITNESSES).map(|(from, to)| (it.net, *from, *to)))
        .collect()
}
