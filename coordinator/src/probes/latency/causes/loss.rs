//! `loss`: packets go missing at random.

use crate::infer::blame::{Blame, Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::pair::{Pair, burst_length};
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::statistics::Count;

use crate::model::thresholds::DRAIN_MARGIN;
use crate::model::{HostId, Kind, Severity, Thresholds};
use crate::probes::latency::read::follow;
use crate::words::{Wording, percent, thousands};

#[derive(Debug)]
pub struct Loss {
    pub sent: f64,
    /// Leaving the part, and entering it.
    lost: [f64; 2],
    burst: f64,
    /// In the worse direction, on the pairs that say most of the part alone: those inside a port's
    /// leaf, and without the worst, whose other end may lose some too.
    surest: Count,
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
            let is_shared = |ends| {
                of_fabric.iter().any(|(_, other)| {
                    other.part != blame.part
                        && covers(other, ends)
                        && !matches!(blame.part, Part::Pairs(_))
                })
            };
            // Clean pairs count towards the rate too.
            let (shared, own): (Vec<Tested>, Vec<_>) = tested
                .iter()
                .filter(|(ends, _)| covers(blame, *ends))
                .partition(|(ends, _)| is_shared(*ends));
            let mut loss =
                Loss::of(fabric, &blame.part, if own.is_empty() { &shared } else { &own });
            if own.is_empty() {
                loss.surest = Count::default();
            }
            found.push(cause(fabric, causes, blame.clone(), loss));
        }
    }
    found
}

fn cause(fabric: &Fabric, causes: &Causes, blame: Blame, loss: Loss) -> Cause {
    let limits = &fabric.record.policy.thresholds;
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
    let slighter = Rival {
        explanation: Explanation::SlighterLoss,
        margin: loss.surest.odds_above(limits.loss_fail_percent),
    };
    let rivals = congestion.into_iter().chain((severity == Severity::Fail).then_some(slighter));
    Cause::of_blame(loss, Kind::Loss, severity, fabric, blame).against(rivals)
}

impl Loss {
    fn of(fabric: &Fabric, part: &Part, pairs: &[Tested]) -> Self {
        let burst = burst_length(pairs.iter().map(|(_, pair)| *pair));
        let count = |((a, _), pair): &Tested, side: usize| -> Count {
            let way = usize::from(!part.holds(&fabric.layout, *a)) ^ side;
            pair.losses
                .iter()
                .map(|test| Count { lost: test.by_direction[way], ..test.count })
                .sum()
        };
        let [outbound, inbound] =
            [0, 1].map(|side| pairs.iter().map(|it| count(it, side)).sum::<Count>());
        let are_mates = |((a, b), _): &&Tested| fabric.layout.are_mates(*a, *b);
        let has_mates = pairs.iter().any(|it| are_mates(&it));
        let nearest = pairs.iter().filter(|it| !has_mates || are_mates(it));
        let mut surest: Vec<Count> =
            nearest.map(|it| count(it, usize::from(inbound.lost > outbound.lost))).collect();
        surest.sort_by(|a, b| a.share().total_cmp(&b.share()));
        surest.truncate((surest.len().max(2)) - 1);
        let surest = surest.into_iter().sum::<Count>().in_bursts_of(burst);
        Self { sent: outbound.sent, lost: [outbound.lost, inbound.lost], burst, surest }
    }

    /// It fails, and more probes could still prove that the port alone loses that much.
    pub fn lacks_proof(&self, limits: &Thresholds) -> bool {
        self.one_way().passes(limits.loss_fail_percent)
            && self.surest.odds_above(limits.loss_fail_percent) < DRAIN_MARGIN
            && 100.0 * self.surest.bounds().end() > limits.loss_fail_percent
    }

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
