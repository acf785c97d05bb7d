//! The broadcast ramp: who sends it, who counts it, and its steps.

use std::time::Duration;

use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::model::{HostId, Ramp};
use netcheck_proto::limits::RAMP_STEP;

use super::read::limit_of;
use crate::job::Job;

const FIRST_RATE: u32 = 64;
const STEP: Duration = Duration::from_millis(300);
/// Leaves that send when the user names nobody.
pub const SAMPLED_LEAVES: usize = 4;
/// After the first loss, the switch's allowance refills for this long.
/// Then the same rate is held to measure the limit.
pub const REST: Duration = Duration::from_millis(500);
pub const HOLDS: usize = 2;

/// Each step's rate and frames. The last step is longer and repeated, because a limit near the
/// cap takes time to show.
pub fn steps(cap: u32) -> Vec<(u32, u16)> {
    let rising = std::iter::successors(Some(FIRST_RATE), |rate| rate.checked_mul(2))
        .take_while(|rate| *rate < cap);
    rising.map(|rate| (rate, frames(rate, STEP))).chain([hold(cap); 2]).collect()
}

pub fn hold(rate: u32) -> (u32, u16) {
    (rate, frames(rate, RAMP_STEP))
}

fn frames(rate: u32, length: Duration) -> u16 {
    (u128::from(rate) * length.as_millis() / 1000).min(4000) as u16
}

/// The most frames that one sender can send on one network, and how long that takes.
pub fn most(cap: u32) -> (usize, Duration) {
    let steps = [steps(cap), vec![hold(cap); HOLDS]].concat();
    let time =
        steps.iter().map(|(rate, frames)| Duration::from_secs((*frames).into()) / (*rate).max(1));
    (steps.iter().map(|(_, frames)| usize::from(*frames)).sum(), time.sum::<Duration>() + REST)
}

/// How many senders a network can have.
pub fn senders_at_most(job: &Job) -> usize {
    let leaves = job.switches.iter().filter(|switch| switch.level == 0).count();
    if job.storm_senders.is_empty() {
        (leaves.clamp(1, SAMPLED_LEAVES) + 1).min(job.nodes().count())
    } else {
        job.storm_senders.len()
    }
}

/// The next sender on a network that has not been `tried`.
pub fn next_sender(
    fabric: &Fabric,
    causes: &Causes,
    ramps: &[Ramp],
    named: &[HostId],
    tried: &[HostId],
) -> Option<HostId> {
    let is_free = |host: &HostId| {
        !tried.contains(host) && fabric.record.is_present(*host) && fabric.works(*host)
    };
    if !named.is_empty() {
        return named.iter().copied().find(is_free);
    }
    let leaves = fabric.layout.by_leaf(
        fabric
            .network
            .hosts()
            .filter(|host| fabric.works(*host) && !causes.troubles(fabric, *host)),
    );
    let ramps = ramps.iter().filter(|ramp| ramp.net == fabric.net);
    let (limited, free): (Vec<_>, Vec<_>) = ramps.partition(|ramp| limit_of(ramp).is_some());
    // Two limited leaves out of two are proof enough, and each ramp is a risk to the switch.
    let is_everywhere = limited.len() >= 2 && free.is_empty();
    let mut sampled: Vec<HostId> = leaves
        .iter()
        .step_by(leaves.len().div_ceil(SAMPLED_LEAVES).max(1))
        .map(|leaf| leaf[0])
        .collect();
    sampled.extend(leaves.first().filter(|_| leaves.len() == 1).and_then(|leaf| leaf.last()));
    sampled.truncate(if is_everywhere { 3 } else { usize::MAX });
    let mate = || {
        let [ramp] = &limited[..] else { return None };
        let leaf =
            leaves.iter().find(|leaf| leaf.contains(&ramp.from)).filter(|_| leaves.len() > 1)?;
        leaf.iter()
            .copied()
            .find(is_free)
            .filter(|_| leaf.iter().filter(|host| tried.contains(host)).count() < 2)
    };
    sampled.into_iter().find(is_free).or_else(mate)
}

/// The host that counts a ramp: the furthest healthy on-link peer, so that the frames cross
/// every uplink's limit.
pub fn counter(fabric: &Fabric, causes: &Causes, from: HostId) -> Option<HostId> {
    let own = fabric.end(from)?;
    let is_fit = |host: &HostId| {
        *host != from
            && fabric.record.is_present(*host)
            && fabric.responds(*host)
            && !causes.troubles(fabric, *host)
    };
    let peers = fabric
        .network
        .ends
        .iter()
        .filter(|end| end.shares_link(own))
        .map(|end| end.host)
        .filter(is_fit);
    let half = fabric.network.ends.len() / 2;
    let reachable =
        peers.filter(|host| fabric.pair(from, *host).is_none_or(|pair| pair.has_round_trip()));
    reachable.max_by_key(|host| {
        (
            fabric.layout.distance(from, *host),
            std::cmp::Reverse(host.0.abs_diff(from.0).abs_diff(half)),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_step_passes_the_cap_or_outlasts_what_an_agent_allows() {
        for cap in [1, 50, 64, 300, 2000, 20_000] {
            for (rate, frames) in steps(cap) {
                assert!(rate <= cap && Duration::from_secs(frames.into()) / rate <= RAMP_STEP);
            }
        }
    }
}
