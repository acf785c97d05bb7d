//! Times hosts that were slow to answer anything: first briefly, then at length.

use std::collections::HashMap;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{HostId, Purpose};

use crate::session::order::{Order, Round, order};

/// Hosts timed in a round. Under general load many seem slow, so only the worst are timed.
const SUSPECTS: usize = 8;
const LONGEST_GAP_MS: u32 = 20;

/// A host's slowest answers so far, and how many of its batches were mostly slow.
#[derive(Default)]
struct Delays {
    call_us: u32,
    packet_us: u32,
    batches: usize,
    slow_batches: usize,
}

pub fn plan(evidence: &Evidence, round: &mut Round) {
    let record = evidence.record;
    let threshold = record.policy.thresholds.slow_host.as_micros() as u32;
    let mut delays: HashMap<HostId, Delays> = record
        .agents()
        .map(|(host, agent)| {
            (host, Delays { call_us: agent.slowest_call_us, ..Default::default() })
        })
        .collect();
    // Whether each briefly timed host still seemed slow, and the hosts timed at length.
    let (mut tried, mut timed) = (HashMap::new(), Vec::new());
    for sample in &record.samples {
        match sample.purpose {
            Purpose::HostTimingBrief => {
                tried.insert(sample.to, sample.dwell_us.max_us > threshold);
            }
            Purpose::HostTiming => timed.push(sample.to),
            _ if sample.rtt_us.is_empty() => {}
            _ => {
                for (host, delay) in [(sample.to, sample.dwell_us), (sample.from, sample.pickup_us)]
                {
                    delays.entry(host).and_modify(|delays| {
                        delays.packet_us = delays.packet_us.max(delay.max_us);
                        delays.batches += 1;
                        delays.slow_batches += usize::from(delay.median_us > threshold);
                    });
                }
            }
        }
    }
    // The check's own load delays every host at times. A slow host stands out, or is mostly slow.
    let usual = |part: fn(&Delays) -> u32| {
        quantile(&mut delays.values().map(part).collect::<Vec<_>>(), 0.5).unwrap_or(0)
    };
    let [call_limit, packet_limit] = [usual(|it| it.call_us), usual(|it| it.packet_us)]
        .map(|usual| usual.saturating_mul(2).max(threshold));
    let seems_slow = |it: &Delays| {
        it.call_us > call_limit || it.packet_us > packet_limit || 3 * it.slow_batches > it.batches
    };
    let worst: HashMap<HostId, u32> =
        delays.iter().map(|(host, it)| (*host, it.call_us.max(it.packet_us))).collect();
    let crowded = record.crowded();
    delays.retain(|host, _| !crowded.contains(host));
    tried.retain(|host, _| !crowded.contains(host));
    let confirmed = tried.values().filter(|slow| **slow).count();
    let mut suspects: Vec<_> = worst
        .iter()
        .filter(|(host, _)| delays.get(*host).is_some_and(seems_slow) && !tried.contains_key(*host))
        .collect();
    suspects.sort_by_key(|(host, delay)| (std::cmp::Reverse(**delay), **host));
    // The search widens only while it keeps finding slow hosts.
    suspects.truncate((SUSPECTS + 4 * confirmed).saturating_sub(tried.len()));

    let probe = |host: HostId, purpose: Purpose| -> Option<Order> {
        let fabric = evidence
            .fabrics
            .iter()
            .filter(|fabric| fabric.works(host))
            .min_by_key(|fabric| (!fabric.responds(host), fabric.slowest_rtt_us))?;
        let peers = fabric.network.hosts().filter(|peer| {
            record.is_present(*peer)
                && fabric.pair(host, *peer).is_some_and(|it| it.has_round_trip())
        });
        let witness = peers.min_by_key(|peer| (worst.get(peer), *peer))?;
        let usual = order(fabric, witness, host, purpose);
        // A host that has just answered is awake, so the probes must outlast that moment.
        let stall_ms = worst.get(&host).map_or(0, |us| us / 1000);
        Some(Order {
            gap_ms: usual.gap_ms.max(
                (stall_ms / 4).min(LONGEST_GAP_MS) as u8
                    * u8::from(purpose == Purpose::HostTimingBrief),
            ),
            ..usual
        })
    };
    round.orders.extend(
        suspects.into_iter().filter_map(|(host, _)| probe(*host, Purpose::HostTimingBrief)),
    );
    let still_slow = tried.iter().filter(|(host, slow)| **slow && !timed.contains(host));
    round.orders.extend(still_slow.filter_map(|(host, _)| probe(*host, Purpose::HostTiming)));
}
