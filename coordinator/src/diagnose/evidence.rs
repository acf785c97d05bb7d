//! All that the UDP probes showed about one pair of nodes on one network.

use netcheck_proto::calls::Halt;
use netcheck_proto::limits::FLOWS;

use crate::record::{Purpose, Sample};

/// Probes on each flow in a deep test: 384 in all, of which 3% loss takes fewer than three once in 1,300.
pub const DEEP_REPEATS: u16 = 6;
/// Silent flows are dead if random loss would silence as many less often than this.
const DEAD_FLOW_ODDS: f64 = 1e-6;

#[derive(Clone, Debug, Default)]
pub struct Pair {
    /// From the lower host to the higher, and back.
    pub directions: [Direction; 2],
    /// The least of its trains' median round trips: noise only ever adds delay.
    pub rtt_us: Option<u32>,
    /// Probes that were lost outside deep tests.
    pub stray_losses: usize,
    pub deep: Option<Deep>,
    pub sizes: Sizes,
    /// A bit for each purpose that it has been tested for.
    tested: u16,
    /// Trains that proved nothing. The planner gives up after a few.
    pub void_trains: u8,
}

#[derive(Clone, Debug, Default)]
pub struct Direction {
    pub sent: usize,
    pub answered: bool,
    pub arrived: bool,
    pub retests: u8,
    /// The longest that silence was waited out.
    pub waited_ms: u32,
    /// The sender knew the link address at least once.
    pub resolved: bool,
    pub no_route: bool,
    /// A whole train of full-size probes got no echo.
    pub lost_full_size: bool,
    /// Whether the target answered ping or another port.
    pub knock: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deep {
    /// Flows that lost every probe, more of them than chance allows.
    pub dead_flows: usize,
    /// The probes and losses of the other flows.
    pub sent: usize,
    pub lost: usize,
    /// How many packets went missing from the lower host to the higher, and back.
    pub lost_by_direction: [usize; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub largest_answered: u16,
    /// Sizes of which a whole train was lost.
    pub silent: Vec<u16>,
    /// A router said so, and the kernel adapts.
    pub announced: bool,
}

impl Sizes {
    /// The smallest size that is known not to pass.
    pub fn smallest_lost(&self) -> Option<u16> {
        self.silent.iter().copied().filter(|size| *size > self.largest_answered).min()
    }
}

impl Pair {
    pub fn add(&mut self, sample: &Sample) {
        let way = usize::from(sample.from > sample.to);
        let answered = !sample.rtt_us.is_empty();
        // Without these a train that was cut short would pass for one that was lost.
        let refused = matches!(sample.halt, Some(Halt::NoRoute | Halt::Filtered | Halt::TooBig));
        // A lone echo may have met a passing queue.
        let is_too_thin = sample.purpose == Purpose::Timing && sample.rtt_us.len() < 2;
        let counts = !sample.void && !is_too_thin && (sample.halt.is_none() || refused);
        let direction = &mut self.directions[way];
        direction.answered |= answered;
        direction.arrived |= answered || sample.echoes_lost > 0;
        direction.resolved |= !sample.unresolved;
        if answered {
            self.directions[1 - way].arrived = true;
            self.sizes.largest_answered = self.sizes.largest_answered.max(sample.size);
        }
        if sample.size == 0 {
            self.rtt_us = [self.rtt_us, sample.median_us()].into_iter().flatten().min();
        }
        if !counts {
            self.void_trains = self.void_trains.saturating_add(1);
            return;
        }
        self.tested |= 1 << sample.purpose as u16;
        if sample.size > 0 {
            self.directions[way].lost_full_size |=
                !answered && sample.purpose == Purpose::FullSizeAgain;
            self.sizes.silent.extend((!answered).then_some(sample.size));
            self.sizes.announced |= sample.halt == Some(Halt::TooBig);
            return;
        }
        let direction = &mut self.directions[way];
        direction.sent += sample.sent();
        direction.no_route |= sample.halt == Some(Halt::NoRoute);
        direction.waited_ms = direction.waited_ms.max(sample.waited_ms);
        direction.retests =
            direction.retests.saturating_add(u8::from(sample.purpose == Purpose::Reach));
        match sample.purpose {
            Purpose::Deep if sample.sent() > 0 => self.deep = Some(Deep::of(sample)),
            _ => self.stray_losses += sample.lost.len(),
        }
    }

    pub fn was_tested(&self, purpose: Purpose) -> bool {
        self.tested & 1 << purpose as u16 != 0
    }

    /// It has no round trip, and not merely because its trains proved nothing.
    pub fn is_silent(&self) -> bool {
        !self.has_round_trip() && self.directions.iter().any(|way| way.sent > 0 || way.no_route)
    }

    pub fn has_round_trip(&self) -> bool {
        self.directions.iter().any(|direction| direction.answered)
    }
}

impl Deep {
    fn of(sample: &Sample) -> Self {
        let flows = usize::from(FLOWS);
        let mut lost_in_flow = vec![0; flows];
        sample.lost.iter().for_each(|number| lost_in_flow[usize::from(*number) % flows] += 1);
        let silent = lost_in_flow.iter().filter(|lost| **lost >= DEEP_REPEATS).count();
        let in_silent = silent * usize::from(DEEP_REPEATS);
        let (sent, lost) = (sample.sent().saturating_sub(in_silent), sample.lost.len() - in_silent);
        let by_chance = flows as f64 * (lost as f64 / sent as f64).powi(DEEP_REPEATS.into());
        let backward = (sample.echoes_lost as usize).min(sample.lost.len());
        let mut lost_by_direction = [sample.lost.len() - backward, backward];
        lost_by_direction.rotate_left(usize::from(sample.from > sample.to));
        // An upper bound on the Poisson tail: heavy loss silences a few flows in most tests.
        let odds: f64 = (1..=silent).map(|count| by_chance / count as f64).product();
        if sent > 0 && odds < DEAD_FLOW_ODDS {
            Self { dead_flows: silent, sent, lost, lost_by_direction }
        } else {
            Self { dead_flows: 0, sent: sample.sent(), lost: sample.lost.len(), lost_by_direction }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deep(mut is_lost: impl FnMut(u16) -> bool) -> Deep {
        let lost: Vec<u16> = (0..384).filter(|number| is_lost(*number)).collect();
        Deep::of(&Sample { rtt_us: vec![20; 384 - lost.len()], lost, ..Default::default() })
    }

    #[test]
    fn a_train_that_proves_nothing_is_no_silence() {
        let (mut pair, lost) = (Pair::default(), Sample { lost: vec![0], ..Default::default() });
        pair.add(&Sample { void: true, ..lost.clone() });
        assert!(!pair.is_silent());
        pair.add(&lost);
        assert!(pair.is_silent());
    }

    #[test]
    fn flows_that_always_fail_are_a_dead_path_and_not_loss() {
        let deep = deep(|number| number % 8 == 3 || number == 0);
        assert_eq!((deep.dead_flows, deep.lost, deep.sent), (8, 1, 336));
    }

    #[test]
    fn random_loss_of_any_rate_is_seldom_a_dead_path() {
        let mut random = fastrand::Rng::with_seed(1);
        let tests = (0..2000).map(|turn| deep(|_| random.u32(..100) < turn % 100 + 1));
        let mistaken = tests.filter(|deep| deep.dead_flows >= 2).count();
        assert!(mistaken < 40, "{mistaken} of 2,000");
    }
}
