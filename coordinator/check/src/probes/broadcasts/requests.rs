//! Has every port make one real ARP request, and answer one. The replies show duplicate
//! addresses, ARP flux and hosts that answer no ARP.
use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Causes, Diagnosis};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::thresholds::CONTROL_PROBES;
use netcheck_core::model::{ArpRequest, Burst, Endpoint, HostId, Purpose, Record, grouped};
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{ArpBurst, Asking};
use netcheck_proto::inventory::Mac;

use super::bursts::with_static_entries;
use crate::session::order::Order;
use crate::session::{Hop, Need, Neighbours, Session, Step, millis};

const WHAT: &str = "the ARP requests";
/// A switch that answers ARP for its hosts is slow, so a retest waits longer still.
const WAIT: Duration = Duration::from_millis(450);
const RETEST_WAIT: Duration = Duration::from_secs(1);
/// The most hosts that are asked for again, and by how many peers.
const SUSPECTS: usize = 16;
const WITNESSES: usize = 3;

fn can_ask(record: &Record, end: &Endpoint) -> bool {
    let is_allowed =
        record.hosts[end.host].agent.as_ref().is_some_and(|it| it.greeting.arp_per_second > 0);
    is_allowed && end.address.addr().is_ipv4() && Neighbours::is_raw(record, end)
}

/// IPv6 has no ARP, so there a retest is left to the kernel's neighbour discovery.
fn can_retest(record: &Record, end: &Endpoint) -> bool {
    can_ask(record, end) || end.address.addr().is_ipv6() && record.is_present(end.host)
}

/// Each address is asked for by the nearest node before it that can.
pub fn first(evidence: &Evidence, causes: &Causes, neighbours: &Neighbours) -> Vec<Hop> {
    let mut hops = Vec::new();
    for fabric in &evidence.fabrics {
        let exempt = with_static_entries(fabric);
        let is_sound =
            |end: &&Endpoint| fabric.works(end.host) && !causes.troubles(fabric, end.host);
        let ends: Vec<&Endpoint> = fabric.network.ends.iter().filter(is_sound).collect();
        let is_able = |end: &Endpoint| {
            can_ask(evidence.record, end)
                && !exempt.contains(&end.host)
                && !neighbours.kernel_only.contains(&(fabric.net, end.host))
        };
        for link in grouped(ends.iter().map(|end| (end.subnet, end.host))).into_values() {
            for (place, to) in link.iter().enumerate() {
                let mut before = (1..link.len().min(8))
                    .map(|back| link[(place + link.len() - back) % link.len()]);
                let from = before.find(|from| {
                    fabric.end(*from).is_some_and(is_able)
                        && !causes.explain(fabric, Symptom::NoEcho, *from, *to)
                });
                hops.extend(from.map(|from| (fabric.net, from, *to)));
            }
        }
    }
    hops
}

/// Other peers ask for each host that gave no reply. The first may have spent its broadcasts on a burst.
pub fn retests(known: &Diagnosis) -> Vec<Hop> {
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
        let Some(target) = fabric.end(missed.to) else { continue };
        let is_able = |peer: &HostId| {
            *peer != missed.from
                && fabric
                    .end(*peer)
                    .is_some_and(|end| can_retest(record, end) && end.shares_link(target))
        };
        let peers = Suspicion::new(fabric, [])
            .witnesses(missed.to, |peer| is_able(&peer) && !known.causes.troubles(fabric, peer));
        let own = Some(missed.from).filter(|from| {
            missed.is_repeated && fabric.end(*from).is_some_and(|end| can_retest(record, end))
        });
        hops.extend(
            peers
                .into_iter()
                .filter(is_able)
                .take(WITNESSES)
                .chain(own)
                .map(|peer| (missed.net, peer, missed.to)),
        );
    }
    hops.sort_unstable();
    hops.dedup();
    hops
}

pub fn rechecks(causes: &[&Cause]) -> Vec<Hop> {
    let blames = causes.iter().flat_map(|it| &it.blames).filter(|it| it.symptom == Symptom::NoArp);
    blames
        .flat_map(|it| it.pairs.iter().take(WITNESSES).map(|(from, to)| (it.net, *from, *to)))
        .collect()
}

pub fn step(hops: Vec<Hop>) -> Option<Step> {
    hops.first()?;
    let work = async move |session: &mut Session<'_>| {
        let control = |&(net, from, to): &Hop| Order {
            net,
            from,
            to,
            purpose: Purpose::Control,
            count: CONTROL_PROBES,
            first_flow: 0,
            size: 0,
            gap_ms: 0,
            wait: WAIT,
        };
        let controls: Vec<Order> = hops.iter().map(control).collect();
        let (by_kernel, by_arp): (Vec<Hop>, _) =
            hops.into_iter().partition(|(net, ..)| session.record.networks[*net].is_ipv6());
        session.reopen_paths(&by_kernel).await;
        send(session, by_arp, true).await;
        session.send(controls).await;
    };
    Some(Step::new("asking for addresses again", work).needing(RETEST_WAIT))
}

pub async fn send(session: &mut Session<'_>, mut hops: Vec<Hop>, is_repeated: bool) {
    let record = &session.record;
    hops.retain(|(net, from, to)| {
        record.is_present(*from)
            && record.is_present(*to)
            && !record.shut_ports.iter().any(|it| [(*net, *from), (*net, *to)].contains(it))
    });
    hops.retain(|(net, from, _)| {
        record.networks[*net].end(*from).is_some_and(|end| can_ask(record, end))
    });
    let at_ms = session.agents.stamp();
    let replies =
        ask(session, &hops, Asking::Broadcast, if is_repeated { RETEST_WAIT } else { WAIT }).await;
    if replies.len() < hops.len() && !is_repeated {
        session.record.note(
            "Other checks had used up the ARP budget, so some addresses were not tested for \
             duplicates."
                .into(),
        );
    }
    let mut disputed = Vec::new();
    for ((net, from, to), macs) in replies {
        session.record.arp_requests.push(ArpRequest {
            net,
            from,
            to,
            answered: !macs.is_empty(),
            is_repeated,
            by_kernel: false,
            at_ms,
        });
        // A single answer from another MAC is proxy ARP by a cloud or a router.
        if macs.len() > 1 {
            let own = session.record.networks[net].end(to).map(|end| &end.mac);
            let strangers = macs
                .iter()
                .filter(|mac| Some(*mac) != own)
                .take(16)
                .map(|mac| (to, mac.clone()))
                .collect();
            session.record.bursts.push(Burst {
                net,
                from,
                arp: true,
                targets: vec![to],
                strangers,
                ..Default::default()
            });
            disputed.push((net, to, from));
        }
    }
    restore_entries(session, &disputed).await;
}

/// A stranger's reply may have replaced an entry, so the real owner of the address restores it.
pub async fn restore_entries(session: &mut Session<'_>, from_owners: &[Hop]) {
    let is_able = |(net, from, _): &&Hop| {
        session.record.networks[*net].end(*from).is_some_and(|end| can_ask(&session.record, end))
    };
    let hops: Vec<Hop> = from_owners.iter().filter(is_able).copied().collect();
    ask(session, &hops, Asking::Unicast, Duration::ZERO).await;
}

/// The MACs that answered each request which the budget had room for.
async fn ask(
    session: &mut Session<'_>,
    hops: &[Hop],
    how: Asking,
    wait: Duration,
) -> Vec<(Hop, Vec<Mac>)> {
    let hops = session
        .book(hops.iter().map(|hop| (*hop, ArpCost::Frames(1), Need::Should)).collect())
        .await;
    let wait = wait.min(session.agents.time_left() / 2);
    let call = |hop @ (net, from, to): Hop| {
        let network = &session.record.networks[net];
        let (source, target) = (network.end(from)?.source(), network.end(to)?);
        let IpAddr::V4(address) = target.address.addr() else { return None };
        Some((
            hop,
            (
                from,
                ArpBurst {
                    source,
                    targets: vec![(address, target.mac.clone())],
                    how,
                    wait_ms: millis(wait),
                    extra_ms: 0,
                },
            ),
        ))
    };
    let (hops, calls): (Vec<Hop>, Vec<_>) = hops.into_iter().filter_map(call).unzip();
    let answers = session.ask(WHAT, &calls, wait).await;
    answers
        .into_iter()
        .filter_map(|mut it| Some((hops[it.place], it.reply.answers.pop()?.broadcast)))
        .collect()
}
