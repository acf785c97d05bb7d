//! `loss`: packets go missing at random.

use std::collections::BTreeMap;

use crate::infer::blame::{Blame, Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::pair::Pair;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::statistics::Count;
use crate::model::thresholds::OVERDUE_LOSSES;
use crate::model::{HostId, Kind, Severity, Thresholds};
use crate::probes::flapping::Flapping;
use crate::probes::latency::read::{burst_length, follow};
use crate::words::{Wording, percent, thousands};

#[derive(Debug)]
pub struct Loss {
    pub sent: f64,
    /// Leaving the part, and entering it.
    lost: [f64; 2],
    burst: f64,
}

type Tested<'a> = ((HostId, HostId), &'a Pair);

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let blames = follow(evidence, causes, Symptom::Loss);
    let mut found = Vec::new();
    for of_fabric in blames.chunk_by(|a, b| a.0.net == b.0.net) {
        let fabric = of_fabric[0].0;
        let tested = fabric.all_pairs().filter(|((a, b), pair)| {
            !pair.losses.is_empty() && !causes.explain(fabric, Symptom::Loss, *a, *b)
        });
        let tested: Vec<Tested> = tested.collect();
        for (_, blame) in of_fabric {
            let covers =
                |it: &Blame, (a, b): (HostId, HostId)| it.part.covers(&fabric.layout, a, b);
            // Clean pairs count towards the rate too, unless another lossy part is on their path.
            let is_own = |(ends, _): &&Tested| {
                covers(blame, *ends)
                    && (blame.pairs.contains(ends)
                        || of_fabric
                            .iter()
                            .all(|(_, other)| other.part == blame.part || !covers(other, *ends)))
            };
            let own: Vec<Tested> = tested.iter().filter(is_own).copied().collect();
            found.push(cause(fabric, causes, blame.clone(), &own));
        }
    }
    found
}

fn cause(fabric: &Fabric, causes: &Causes, blame: Blame, pairs: &[Tested]) -> Cause {
    let mut loss = Loss {
        sent: 0.0,
        lost: [0.0; 2],
        burst: burst_length(pairs.iter().map(|(_, pair)| *pair)),
    };
    let mut rounds = BTreeMap::<u32, Count>::new();
    for ((a, _), pair) in pairs {
        let outbound = usize::from(!blame.part.holds(&fabric.layout, *a));
        for test in &pair.losses {
            loss.sent += test.count.sent;
            loss.lost[0] += test.by_direction[outbound];
            loss.lost[1] += test.by_direction[1 - outbound];
            rounds
                .entry(test.at_ms)
                .and_modify(|round| *round = *round + test.count)
                .or_insert(test.count);
        }
    }
    let limits = &fabric.record.policy.thresholds;
    if let Some(count) = before_it_stopped(rounds.into_values(), loss.burst, limits) {
        return Flapping { of: "probes", count, drops: 1 }.cause(fabric, blame);
    }
    let severity = match () {
        () if loss.one_way().passes(limits.loss_fail_percent) => Severity::Fail,
        () if loss.round_trip().passes(limits.loss_warn_percent) => Severity::Warn,
        () => Severity::Info,
    };
    // A full queue drops packets on a sound cable.
    let is_congested = |(a, b): &(HostId, HostId)| {
        causes.on_path(fabric, *a, *b).any(|cause| cause.kind == Kind::Latency)
    };
    let congestion =
        blame.pairs.iter().all(is_congested).then_some(Rival::open(Explanation::Congestion));
    Cause::of_blame(loss, Kind::Loss, severity, fabric, blame).against(congestion)
}

/// The loss up to a round of retests that saw next to none of what was due, if there was such a round.
fn before_it_stopped(
    rounds: impl Iterator<Item = Count>,
    burst: f64,
    limits: &Thresholds,
) -> Option<Count> {
    let mut before = Count::default();
    for round in rounds {
        let earlier = before.in_bursts_of(burst);
        let due = earlier.bounds().start() * round.sent;
        if earlier.passes(limits.loss_warn_percent)
            && due / burst >= OVERDUE_LOSSES
            && 10.0 * round.lost <= due
        {
            return Some(before);
        }
        before = before + round;
    }
    None
}

impl Loss {
    fn round_trip(&self) -> Count {
        Count { sent: self.sent, lost: self.lost[0] + self.lost[1] }.in_bursts_of(self.burst)
    }

    /// In the worse direction.
    fn one_way(&self) -> Count {
        Count { sent: self.sent, lost: self.lost[0].max(self.lost[1]) }.in_bursts_of(self.burst)
    }

    pub fn percent(&self) -> f64 {
        (self.one_way().share() * 1000.0).round() / 10.0
    }

    /// More probes could still change its severity.
    pub fn is_borderline(&self, limits: &Thresholds) -> bool {
        self.round_trip().straddles(limits.loss_warn_percent)
            || self.one_way().straddles(limits.loss_fail_percent)
    }
}

impl Fault for Loss {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let [outbound, inbound] = self.lost;
        let has_a_side = !matches!(blame.part, Part::Switch(_) | Part::Network | Part::Pairs(_));
        let side = match has_a_side {
            true if outbound > 5.0 * inbound => Side::Outbound,
            true if inbound > 5.0 * outbound => Side::Inbound,
            _ => Side::Both,
        };
        let summary = format!(
            "{} of packets {} are lost on {} ({} probes)",
            percent(self.one_way().share()),
            Blame { side, ..blame.clone() }.traffic(fabric),
            fabric.label,
            thousands(self.sent as usize)
        );
        let advice = format!(
            "Check {}: error counters will point to the cable or optic to clean or replace",
            blame.suspect(fabric)
        );
        let bounds = self.one_way().bounds();
        Wording::new(summary, advice)
            .with("loss_percent", self.percent())
            .with(
                "loss_percent_bounds",
                [bounds.start(), bounds.end()].map(|it| (it * 1000.0).round() / 10.0),
            )
            .with("probes", self.sent as usize)
    }
}
