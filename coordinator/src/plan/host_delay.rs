//! Times hosts that were slow to answer anything: first briefly, then at length.

use std::collections::HashMap;

use super::{Order, Round, order};
use crate::diagnose::Case;
use crate::record::{HostId, Purpose};

/// Hosts looked at in a round. Under general load many seem slow, and the worst speak for the rest.
const GLANCES: usize = 8;

pub fn plan(case: &Case, round: &mut Round) {
    let record = case.record;
    let threshold = record.policy.thresholds.slow_host.as_micros() as u32;
    let mut worst: HashMap<HostId, u32> =
        record.agents().map(|(host, agent)| (host, agent.slowest_call_us)).collect();
    // For each host that has been glanced at, whether it still seemed slow; and those that have been timed.
    let (mut glanced, mut timed) = (HashMap::new(), Vec::new());
    for sample in &record.samples {
        match sample.purpose {
            Purpose::HostGlance => {
                glanced.insert(sample.to, sample.dwell_us.max_us > threshold);
            }
            Purpose::HostTiming => timed.push(sample.to),
            _ => {
                for (host, delay) in [(sample.to, sample.dwell_us), (sample.from, sample.pickup_us)]
                {
                    worst.entry(host).and_modify(|worst| *worst = delay.max_us.max(*worst));
                }
            }
        }
    }
    let confirmed = glanced.values().filter(|slow| **slow).count();
    let mut suspects: Vec<_> = worst
        .iter()
        .filter(|(host, delay)| **delay > threshold && !glanced.contains_key(*host))
        .collect();
    suspects.sort_by_key(|(host, delay)| (std::cmp::Reverse(**delay), **host));
    // The search widens only while it keeps finding slow hosts.
    suspects.truncate((GLANCES + 4 * confirmed).saturating_sub(glanced.len()));

    let probe = |host: HostId, purpose: Purpose| -> Option<Order> {
        let view = case
            .views
            .iter()
            .filter(|view| view.works(host))
            .min_by_key(|view| (!view.responds(host), view.slowest_rtt_us))?;
        let peers = view.network.hosts().filter(|peer| {
            record.is_present(*peer) && view.pair(host, *peer).is_some_and(|it| it.has_round_trip())
        });
        let witness = peers.min_by_key(|peer| (worst.get(peer), *peer))?;
        Some(order(view, witness, host, purpose))
    };
    round
        .orders
        .extend(suspects.into_iter().filter_map(|(host, _)| probe(*host, Purpose::HostGlance)));
    let still_slow = glanced.iter().filter(|(host, slow)| **slow && !timed.contains(host));
    round.orders.extend(still_slow.filter_map(|(host, _)| probe(*host, Purpose::HostTiming)));
}
