//! `loss`: packets go missing at random.

use netcheck_core::faults::{Loss, Proof};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::pair::{Pair, burst_length};
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::{HostId, Kind, Severity};

use crate::probes::latency::read::follow;

type Tested<'a> = ((HostId, HostId), &'a Pair);

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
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
            found.push(cause(fabric, blame.clone(), measure(fabric, &blame.part, &own, &shared)));
        }
    }
    found
}

fn cause(fabric: &Fabric, blame: Blame, loss: Loss) -> Observed {
    let limits = &fabric.record.policy.thresholds;
    let severity = match () {
        () if loss.one_way().passes(limits.loss_fail_percent) => Severity::Fail,
        () if loss.round_trip().passes(limits.loss_warn_percent) => Severity::Warn,
        () => Severity::Info,
    };
    Observed::of_blame(loss, Kind::Loss, severity, fabric, blame)
}

/// `shared` are the pairs that pass another lossy part too.
fn measure(fabric: &Fabric, part: &Part, own: &[Tested], shared: &[Tested]) -> Loss {
    let pairs = if own.is_empty() { shared } else { own };
    let burst = burst_length(pairs.iter().map(|(_, pair)| *pair));
    let count = |((a, _), pair): &Tested, side: usize| -> Count {
        let dir = usize::from(!part.holds(&fabric.layout, *a)) ^ side;
        pair.losses.iter().map(|test| Count { lost: test.by_direction[dir], ..test.count }).sum()
    };
    let [outbound, inbound] =
        [0, 1].map(|side| pairs.iter().map(|it| count(it, side)).sum::<Count>());
    let worse =
        |pair: &Tested| count(pair, usize::from(inbound.lost > outbound.lost)).in_bursts_of(burst);
    // Use pairs inside the leaf, which cross no uplink. Drop the worst, whose far end may be lossy.
    let are_mates = |((a, b), _): &Tested| fabric.layout.are_mates(*a, *b);
    let has_mates = own.iter().any(are_mates)
        || matches!(part, Part::Port(host) if fabric.layout.leaf(*host).is_some());
    let mut nearest: Vec<Tested> =
        own.iter().copied().filter(|it| !has_mates || are_mates(it)).collect();
    nearest.sort_by(|a, b| worse(a).share().total_cmp(&worse(b).share()));
    nearest.truncate(nearest.len().max(2) - 1);
    // A pair that also crosses another lossy part must lose at least as much.
    let proof = |pairs: &[Tested]| Proof {
        pairs: pairs.iter().map(|(ends, _)| *ends).collect(),
        count: pairs.iter().map(worse).sum(),
    };
    let line = fabric.record.policy.thresholds.loss_fail_percent;
    let proofs = shared.chunks(1).chain([&nearest[..]]).map(proof);
    let proof = proofs.min_by(|a, b| a.count.odds_above(line).total_cmp(&b.count.odds_above(line)));
    Loss {
        sent: outbound.sent,
        lost: [outbound.lost, inbound.lost],
        burst,
        proof: proof.unwrap_or_default(),
    }
}
