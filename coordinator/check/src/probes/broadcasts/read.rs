//! Reads bursts and ramps: was something cut, and at what rate?

use netcheck_core::model::Contact;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netcheck_core::faults::Limit;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::model::{Burst, HostId, Ramp, RampStep};
use netcheck_proto::limits;

/// Each sender's bursts, less those with a single target and those that met an outage.
pub fn senders<'a>(bursts: impl Iterator<Item = &'a Burst>) -> BTreeMap<HostId, Vec<&'a Burst>> {
    let mut senders = BTreeMap::<HostId, Vec<&Burst>>::new();
    for burst in bursts.filter(|burst| burst.targets.len() > 1 && !burst.void) {
        senders.entry(burst.from).or_default().push(burst);
    }
    senders
}

/// Whether one sender's broadcasts went missing beyond what its unicast controls allow for.
pub fn is_cut(bursts: &[&Burst]) -> bool {
    let total = |part: fn(&Burst) -> usize| {
        bursts.iter().map(|burst| part(burst)).fold(0, usize::saturating_add)
    };
    let (frames, missed, controls) =
        (total(|it| it.targets.len()), total(|it| it.missed.len()), total(|it| it.controls_missed));
    let is_repeated = bursts.iter().filter(|burst| !burst.missed.is_empty()).count() >= 2;
    // Slight loss drops frames anywhere in a burst; a rate limit drops the tail.
    let takes_the_tail = bursts.iter().all(|burst| {
        2 * burst.missed.iter().filter(|frame| 2 * **frame + 1 >= burst.targets.len()).count()
            >= burst.missed.len().min(burst.targets.len() / 2)
    });
    let is_plain = missed >= 4 && missed * 10 >= frames;
    // A limit cuts the same burst every time.
    let is_refuted = bursts
        .iter()
        .skip(1)
        .any(|it| it.missed.is_empty() && it.targets.len() >= bursts[0].targets.len());
    !is_refuted
        && (is_plain || is_repeated && takes_the_tail && missed * 25 >= frames)
        && missed >= controls.saturating_mul(3).saturating_add(if frames < 50 { 3 } else { 2 })
}

/// The limit that a ramp ran into:
/// the rate that was delivered once the switch's allowance was spent.
pub fn limit_of(ramp: &Ramp) -> Option<Limit> {
    let first = ramp.steps.iter().position(RampStep::is_limited)?;
    let held = &ramp.steps[first + 1..];
    // Without the held steps, as when the deadline came, the first loss is all there is to go by.
    let steps = if held.is_empty() { &ramp.steps[first..] } else { held };
    let from = steps.iter().position(RampStep::is_limited)?;
    let (before, opening) =
        (steps[..from].iter().map(|step| f64::from(step.sent)).sum::<f64>(), &steps[from]);
    let head = f64::from(opening.first_lost?.min(opening.received));
    let seconds = |step: &RampStep| (f64::from(step.elapsed_us) / 1e6).max(1e-3);
    let sending_rate = f64::from(opening.sent) / seconds(opening);
    let delivered = steps[from..].iter().map(|step| f64::from(step.received)).sum::<f64>() - head;
    let time = steps[from..].iter().map(seconds).sum::<f64>() - head / sending_rate;
    let per_second = (delivered / time.max(1e-3)).min(sending_rate);
    // The allowance was being refilled at the limit's rate while it was spent.
    let allowance = (before + head) * (1.0 - per_second / sending_rate);
    Some(Limit {
        per_second: per_second.round() as u32,
        allowance: allowance.round().max(1.0) as u32,
    })
}

/// The network's hold on bursts, if there is one: the addresses on ports that were shut.
pub fn hold(fabric: &Fabric) -> Option<BTreeSet<IpAddr>> {
    let silent = Some(silent_senders(fabric)).filter(|it| !it.is_empty());
    let holds = fabric
        .network
        .hosts()
        .filter_map(|host| fabric.latest_interface(host)?.burst_hold.as_ref());
    let mut holds = holds.chain(&silent).peekable();
    holds.peek()?;
    Some(holds.flatten().copied().take(limits::SHUT_PORTS).collect())
}

/// The hosts that nobody has heard since their burst. One with a second cable would have been
/// reached on that, and said so itself.
fn silent_senders(fabric: &Fabric) -> Vec<IpAddr> {
    let record = fabric.record;
    let has_outlasted = |address: &IpAddr| {
        let heard = record.agents().flat_map(|(_, agent)| &agent.inventory.burst_senders);
        heard.filter(|(sender, _)| sender == address).map(|(_, has_outlasted)| *has_outlasted).max()
    };
    let silent = record.nodes().filter(|(_, host)| {
        host.contact == Contact::Silent
            && host.peer_pings.iter().map(|it| it.host_answered).max() == Some(false)
    });
    let has_one_cable = fabric.on_same_cables.len() == record.networks.len();
    silent
        .filter_map(|(_, host)| host.address())
        .filter(|it| has_one_cable && has_outlasted(it) == Some(false))
        .collect()
}

#[cfg(test)]
mod tests {
    use netcheck_core::model::NetId;

    use super::*;
    use crate::probes::broadcasts::storm;

    /// Runs the planned ramp through a token bucket.
    fn measure(limit: f64, depth: f64) -> Option<Limit> {
        let mut tokens = depth;
        let send = |(per_second, sent): (u32, u16), tokens: &mut f64| {
            let mut step = RampStep {
                per_second,
                sent: sent.into(),
                controls_received: sent.into(),
                ..Default::default()
            };
            step.elapsed_us = (1e6 * f64::from(sent) / f64::from(per_second)) as u32;
            for number in 0..step.sent {
                *tokens = depth.min(*tokens + limit / f64::from(per_second));
                if *tokens >= 1.0 {
                    (*tokens, step.received) = (*tokens - 1.0, step.received + 1);
                } else {
                    step.first_lost.get_or_insert(number);
                }
            }
            step
        };
        let mut steps = Vec::new();
        for planned in storm::steps(2000) {
            steps.push(send(planned, &mut tokens));
            if steps.last().unwrap().is_limited() {
                tokens = depth.min(tokens + limit * storm::REST.as_secs_f64());
                steps.extend([0; storm::HOLDS].map(|_| send(storm::hold(planned.0), &mut tokens)));
                break;
            }
        }
        limit_of(&Ramp { net: NetId(0), from: HostId(0), to: HostId(1), steps })
    }

    #[test]
    fn a_limit_is_measured_to_within_15_percent() {
        for (limit, depth) in [
            (10.0, 5.0),
            (50.0, 20.0),
            (250.0, 5.0),
            (300.0, 50.0),
            (600.0, 100.0),
            (1000.0, 400.0),
            (1800.0, 100.0),
        ] {
            let measured = measure(limit, depth).unwrap();
            assert!(
                (f64::from(measured.per_second) / limit - 1.0).abs() < 0.15,
                "{limit}: {measured:?}"
            );
            assert!(
                (f64::from(measured.allowance) - depth).abs() <= 2.0 + depth * 0.15,
                "{depth}: {measured:?}"
            );
        }
        assert_eq!(measure(2100.0, 50.0), None);
    }

    #[test]
    fn loss_that_hits_the_controls_too_is_no_cut() {
        let burst = |missed: &[usize], controls_missed| Burst {
            targets: vec![HostId(1); 20],
            missed: missed.into(),
            controls_missed,
            ..Default::default()
        };
        assert!(is_cut(&[&burst(&[15, 16, 17, 18, 19], 0)]));
        assert!(!is_cut(&[&burst(&[2, 9, 11, 18], 3)]));
        assert!(!is_cut(&[&burst(&[19], 0), &burst(&[], 0)]));
        assert!(!is_cut(&[&burst(&[15, 16, 17, 18, 19], 0), &burst(&[], 0)]));
        assert!(is_cut(&[&burst(&[19], 0), &burst(&[17, 18, 19], 0)]));
    }

    #[test]
    fn a_sender_that_fell_short_is_credited_with_the_rate_that_it_reached() {
        let step =
            |elapsed_us| RampStep { per_second: 1000, sent: 100, elapsed_us, ..Default::default() };
        assert_eq!([100_000, 105_000, 200_000].map(|us| step(us).rate()), [1000, 1000, 500]);
    }
}
