//! All that the UDP probes showed about one pair of nodes on one network.

use netcheck_proto::calls::Halt;
use netcheck_proto::limits::FLOWS;

use crate::model::statistics::Count;
use crate::model::thresholds::{ARP_RETRY_US, DEAD_FLOW_ODDS, OUTAGE_PROBES, OVERDUE_LOSSES};
use crate::model::{Purpose, Sample};

/// Probes per flow in a deep test: 384 in all.
/// At 3% loss, only one test in 1,300 loses fewer than three.
pub const DEEP_REPEATS: u16 = 6;
/// An agent sends this many probes of one batch before the next batch has a turn.
const STRIDE: u16 = 8;

#[derive(Clone, Debug, Default)]
pub struct Pair {
    /// From the lower host to the higher, and back.
    pub directions: [Direction; 2],
    /// The least median round trip of any batch, because noise only ever adds delay.
    pub rtt_us: Option<u32>,
    /// Probes that were lost outside deep tests.
    pub stray_losses: usize,
    pub deep: Option<Deep>,
    pub sizes: Sizes,
    /// One bit for each [`Purpose`] that the pair has been tested for.
    tested: u16,
    /// Batches that proved nothing. The planner gives up after a few.
    pub void_batches: u8,
    /// The batches that can show loss, in order.
    pub batches: Vec<Batch>,
    /// The random loss in each deep test, in order.
    pub losses: Vec<RandomLoss>,
    /// Replaces `losses` once a deep test no longer sees the loss.
    pub stopped: Option<StoppedLoss>,
    /// When full-size probes were lost in a retest.
    pub full_size_lost_ms: Vec<u32>,
    /// The first probes came back only after the kernel had asked for an address again.
    pub awaited_arp: bool,
    pub last_echo_ms: Option<u32>,
    last_batch_ms: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub at_ms: u32,
    /// An index into [`Pair::directions`].
    pub dir: usize,
    pub purpose: Purpose,
    pub count: Count,
    /// The median round trip; 0 without an echo.
    pub rtt_us: u32,
    pub arrived: bool,
    pub unresolved: bool,
    /// Echoes came both before and after the other batches of the call had their turn.
    pub passed_throughout: bool,
    /// The batch is a deep test that measured random loss and met no outage.
    pub measures_loss: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct RandomLoss {
    pub at_ms: u32,
    pub count: Count,
    /// Packets lost from the lower host to the higher, and back.
    pub by_direction: [f64; 2],
    /// For each lost probe, the length of the run of losses that it was in, summed.
    pub run_lengths: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct StoppedLoss {
    /// What was lost before the loss stopped.
    pub count: Count,
    /// The last round that saw the loss, and the first that did not.
    pub between_ms: [u32; 2],
}

/// The batches since a pair's last echo.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outage {
    pub since_ms: u32,
    /// When the silence was first retested, and when the latest batch was sent.
    pub retested_ms: Option<u32>,
    pub latest_ms: u32,
    pub retested: [bool; 2],
    pub arrived: [bool; 2],
}

#[derive(Clone, Debug, Default)]
pub struct Direction {
    pub sent: usize,
    pub answered: bool,
    pub arrived: bool,
    pub retests: u8,
    /// The longest wait for an echo that never came.
    pub waited_ms: u32,
    /// The sender knew the link address at least once.
    pub resolved: bool,
    pub no_route: bool,
    /// A whole batch of full-size probes got no echo.
    pub lost_full_size: bool,
    /// Whether the target answered ping or another port.
    pub ping: Option<bool>,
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
    /// Sizes of which a whole batch was lost.
    pub silent: Vec<u16>,
    /// A router reported a smaller MTU, so the kernel adapts.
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
        let dir = usize::from(sample.from > sample.to);
        let answered = !sample.rtt_us.is_empty();
        // These halts are real failures. Any other only cut the batch short, which is no loss.
        let refused = matches!(sample.halt, Some(Halt::NoRoute | Halt::Filtered | Halt::TooBig));
        // A single echo is too few to time, as it may have met a brief queue.
        let is_too_thin = sample.purpose == Purpose::Timing && sample.rtt_us.len() < 2;
        let counts = !sample.void && !is_too_thin && (sample.halt.is_none() || refused);
        let direction = &mut self.directions[dir];
        direction.answered |= answered;
        direction.arrived |= answered || sample.echoes_lost > 0;
        direction.resolved |= !sample.unresolved;
        if answered {
            self.last_echo_ms = self.last_echo_ms.max(Some(sample.at_ms));
            self.directions[1 - dir].arrived = true;
            self.sizes.largest_answered = self.sizes.largest_answered.max(sample.size);
        }
        let median_us = sample.median_us();
        self.awaited_arp |= sample.purpose == Purpose::Sweep && median_us >= Some(ARP_RETRY_US);
        if sample.size == 0 {
            self.rtt_us = [self.rtt_us, median_us].into_iter().flatten().min();
        }
        if !counts {
            self.void_batches = self.void_batches.saturating_add(1);
            return;
        }
        let met_outage = sample.purpose == Purpose::Deep && has_outage(sample);
        if met_outage {
            self.void_batches = self.void_batches.saturating_add(1);
        } else {
            self.tested |= 1 << sample.purpose as u16;
        }
        // Full-size probes that pass at all measure loss as small ones do.
        let counts_loss = answered
            && sample.sent() > 1
            && matches!(sample.purpose, Purpose::FullSize | Purpose::Deep);
        if sample.size > 0 && !counts_loss {
            if !answered && sample.purpose == Purpose::FullSizeAgain {
                self.directions[dir].lost_full_size = true;
                self.full_size_lost_ms.push(sample.at_ms);
            }
            self.sizes.silent.extend((!answered).then_some(sample.size));
            self.sizes.announced |= sample.halt == Some(Halt::TooBig);
            return;
        }
        let direction = &mut self.directions[dir];
        direction.sent += sample.sent();
        direction.no_route |= sample.halt == Some(Halt::NoRoute);
        direction.waited_ms = direction.waited_ms.max(sample.waited_ms);
        direction.retests =
            direction.retests.saturating_add(u8::from(sample.purpose == Purpose::Reach));
        let measures_loss = sample.purpose == Purpose::Deep && answered && !met_outage;
        if measures_loss {
            let deep = self.deep.insert(Deep::of(sample));
            self.losses.push(RandomLoss::of(sample, deep));
        } else {
            self.stray_losses += sample.lost.len();
        }
        let early = sample.lost.iter().filter(|number| **number < STRIDE).count();
        let late = sample.sent().saturating_sub(STRIDE.into());
        self.last_batch_ms = self.last_batch_ms.max(Some(sample.at_ms));
        // Saves memory: most pairs only ever have one batch.
        self.batches.reserve_exact(usize::from(self.batches.is_empty()));
        self.batches.push(Batch {
            at_ms: sample.at_ms,
            dir,
            purpose: sample.purpose,
            count: Count::new(sample.sent(), sample.lost.len()),
            rtt_us: median_us.unwrap_or(0),
            arrived: answered || sample.echoes_lost > 0,
            unresolved: sample.unresolved,
            passed_throughout: early < STRIDE.into() && sample.lost.len() - early < late,
            measures_loss,
        });
    }

    /// Marks the loss as stopped if a round saw almost none of what was expected.
    /// Call this once all samples are added.
    pub fn find_stopped_loss(&mut self) {
        let (burst, mut before, mut last_ms) = (burst_length([&*self]), Count::default(), 0);
        for round in self.losses.chunk_by(|a, b| a.at_ms == b.at_ms) {
            let count: Count = round.iter().map(|test| test.count).sum();
            let due = before.in_bursts_of(burst).bounds().start() * count.sent;
            if due / burst >= OVERDUE_LOSSES && 10.0 * count.lost <= due {
                self.stopped =
                    Some(StoppedLoss { count: before, between_ms: [last_ms, round[0].at_ms] });
                return self.losses.clear();
            }
            (before, last_ms) = (before + count, round[0].at_ms);
        }
    }

    pub fn outage(&self) -> Option<Outage> {
        if self.last_batch_ms <= self.last_echo_ms {
            return None;
        }

        let mut outage = None;
        for batch in self.batches.iter().filter(|batch| Some(batch.at_ms) > self.last_echo_ms) {
            let outage =
                outage.get_or_insert(Outage { since_ms: batch.at_ms, ..Default::default() });
            outage.latest_ms = batch.at_ms;
            outage.arrived[batch.dir] |= batch.arrived;
            if batch.purpose == Purpose::Reach {
                outage.retested[batch.dir] = true;
                outage.retested_ms.get_or_insert(batch.at_ms);
            }
        }
        outage
    }

    /// The pair answered again after a retest had found it silent in both directions.
    pub fn has_recovered(&self) -> bool {
        let silent = self.batches.iter().filter(|batch| {
            batch.purpose == Purpose::Reach
                && batch.count.lost == batch.count.sent
                && Some(batch.at_ms) < self.last_echo_ms
        });
        silent.clone().zip(silent.skip(1)).any(|(a, b)| a.at_ms == b.at_ms && a.dir != b.dir)
    }

    pub fn controls(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| batch.purpose == Purpose::Control)
    }

    pub fn random_loss(&self) -> Count {
        self.losses.iter().map(|loss| loss.count).sum()
    }

    /// Loss outside the tests of lasting loss, in the directions that ever got an echo.
    pub fn stray_loss(&self) -> Count {
        let counts = |batch: &&Batch| !batch.measures_loss && self.directions[batch.dir].answered;
        self.batches
            .iter()
            .filter(counts)
            .map(|batch| batch.count)
            .chain(self.stopped.map(|it| it.count))
            .sum()
    }

    pub fn was_tested(&self, purpose: Purpose) -> bool {
        self.tested & 1 << purpose as u16 != 0
    }

    /// The pair has no round trip, and not merely because its batches proved nothing.
    pub fn is_silent(&self) -> bool {
        !self.has_round_trip() && self.directions.iter().any(|dir| dir.sent > 0 || dir.no_route)
    }

    pub fn has_round_trip(&self) -> bool {
        self.directions.iter().any(|direction| direction.answered)
    }
}

/// How many probes are lost in one go: 1 where each is lost by itself.
pub fn burst_length<'a>(pairs: impl IntoIterator<Item = &'a Pair>) -> f64 {
    let losses = pairs.into_iter().flat_map(|pair| &pair.losses);
    let (lengths, lost) =
        losses.fold((0.0, 0.0), |sums, it| (sums.0 + it.run_lengths, sums.1 + it.count.lost));
    (lengths / f64::max(lost, 1.0)).max(1.0)
}

/// The lengths of a sample's runs of lost probes.
fn runs(sample: &Sample) -> impl Iterator<Item = usize> {
    sample.lost.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(<[u16]>::len)
}

/// Whether the sample lost more probes in a row than its loss rate can explain.
fn has_outage(sample: &Sample) -> bool {
    let longest = runs(sample).max().unwrap_or(0);
    let rest = Count::new(sample.sent() - longest, sample.lost.len() - longest);
    longest >= OUTAGE_PROBES && rest.bounds().start().max(0.0).powf(longest as f64) < DEAD_FLOW_ODDS
}

impl RandomLoss {
    fn of(sample: &Sample, deep: &Deep) -> Self {
        // The counts by direction include dead flows, which are another symptom.
        let at_random = deep.lost as f64 / sample.lost.len().max(1) as f64;
        let run_lengths = runs(sample).map(|run| (run * run) as f64).sum::<f64>();
        Self {
            at_ms: sample.at_ms,
            count: Count::new(deep.sent, deep.lost),
            by_direction: deep.lost_by_direction.map(|lost| lost as f64 * at_random),
            run_lengths: run_lengths * at_random,
        }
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
    use crate::model::HostId;

    fn deep(mut is_lost: impl FnMut(u16) -> bool) -> Deep {
        let lost: Vec<u16> = (0..384).filter(|number| is_lost(*number)).collect();
        Deep::of(&Sample { rtt_us: vec![20; 384 - lost.len()], lost, ..Default::default() })
    }

    #[test]
    fn a_batch_that_proves_nothing_is_no_silence() {
        let (mut pair, lost) = (Pair::default(), Sample { lost: vec![0], ..Default::default() });
        pair.add(&Sample { void: true, ..lost.clone() });
        assert!(!pair.is_silent());
        pair.add(&lost);
        assert!(pair.is_silent());
    }

    fn batch(at_ms: u32, from: usize, purpose: Purpose, is_answered: bool) -> Sample {
        let (rtt_us, lost) = if is_answered { (vec![20], vec![]) } else { (vec![], vec![0]) };
        Sample {
            from: HostId(from),
            to: HostId(1 - from),
            at_ms,
            purpose,
            rtt_us,
            lost,
            ..Default::default()
        }
    }

    #[test]
    fn the_latest_batches_decide_whether_a_pair_is_cut() {
        let mut pair = Pair::default();
        pair.add(&batch(10, 0, Purpose::Sweep, true));
        assert!(pair.outage().is_none());
        (0..2).for_each(|from| pair.add(&batch(50, from, Purpose::Reach, false)));
        assert_eq!(pair.outage().unwrap().retested, [true; 2]);
        assert!(!pair.has_recovered());
        pair.add(&batch(90, 0, Purpose::Reach, true));
        assert!(pair.outage().is_none() && pair.has_recovered());
    }

    #[test]
    fn a_gap_in_a_deep_test_is_no_random_loss_but_heavy_loss_is() {
        let measured = |lost: Vec<u16>| {
            let mut pair = Pair::default();
            let rtt_us = vec![20; 384 - lost.len()];
            pair.add(&Sample {
                to: HostId(1),
                purpose: Purpose::Deep,
                rtt_us,
                lost,
                ..Default::default()
            });
            pair.random_loss().sent
        };
        assert_eq!(measured((100..300).collect()), 0.0);
        assert_eq!(
            measured((0..384).filter(|number| number % 7 > 0 || *number < 60).collect()),
            384.0
        );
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

    #[test]
    fn one_echo_does_not_time_a_pair() {
        for echoes in [1, 2] {
            let mut pair = Pair::default();
            pair.add(&Sample {
                to: HostId(1),
                purpose: Purpose::Timing,
                rtt_us: vec![20_000; echoes],
                ..Default::default()
            });
            assert_eq!(pair.was_tested(Purpose::Timing), echoes == 2);
        }
    }
}
