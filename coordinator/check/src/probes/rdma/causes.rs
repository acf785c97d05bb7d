//! `rdma-path`: RDMA traffic fails or is lost between active ports.

use netcheck_core::faults::RdmaPath;
use netcheck_core::infer::blame::{Blame, Explanation, Observation, Rival};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::localise::localise;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::{HostId, Kind, Severity};
use netcheck_proto::calls::Written;

use super::read::{self, Pairs};

/// Each RDMA symptom, and the IP symptom that the localiser treats it as.
const SYMPTOMS: [(Symptom, Symptom); 3] = [
    (Symptom::RdmaSilence, Symptom::NoEcho),
    (Symptom::RdmaLoss, Symptom::Loss),
    (Symptom::RdmaWrite, Symptom::Oversize),
];

pub fn find(evidence: &Evidence, known: &Causes) -> Vec<Cause> {
    let (record, mut found) = (evidence.record, Causes::default());
    for rail in &record.rdma.rails {
        let (fabric, pairs) = (evidence.fabric(rail.net), read::pairs(record, rail.net));
        for (symptom, weighed_as) in SYMPTOMS {
            let is_explained = |it: &Observation| {
                [known, &found].iter().any(|causes| causes.explain(fabric, symptom, it.from, it.to))
            };
            let is_open = |it: &Observation| {
                !it.is_bad() || !is_explained(it) && ip_passed_beside(fabric, it)
            };
            let observations: Vec<_> = pairs
                .iter()
                .filter_map(|(ends, pair)| pair.observe(*ends, symptom))
                .filter(is_open)
                .collect();
            found.0.extend(
                localise(fabric, weighed_as, &observations)
                    .into_iter()
                    .map(|blame| cause(fabric, &pairs, Blame { symptom, ..blame })),
            );
        }
    }
    found.0
}

/// Whether IP passed during the RDMA failure, so that the link was up.
/// True on a network without IP, which cannot show it.
fn ip_passed_beside(fabric: &Fabric, seen: &Observation) -> bool {
    let controls = fabric.pair(seen.from, seen.to).into_iter().flat_map(|pair| pair.controls());
    let since: Vec<_> = controls.filter(|it| it.at_ms > seen.seen.first_ms).collect();
    fabric.pairs.is_empty() || !since.is_empty() && since.iter().all(|it| it.passed_throughout)
}

fn cause(fabric: &Fabric, pairs: &Pairs, blame: Blame) -> Cause {
    // Orders each pair so that the end inside the part comes first.
    let outward = |&(a, b): &(HostId, HostId)| {
        (if blame.part.holds(&fabric.layout, a) { [a, b] } else { [b, a] }, &pairs[&(a, b)])
    };
    let has_a_side = !matches!(blame.part, Part::Switch(_) | Part::Network | Part::Pairs(_));
    let side = |out: bool, into: bool| match (out, into) {
        (true, false) if has_a_side => Side::Outbound,
        (false, true) if has_a_side => Side::Inbound,
        _ => Side::Both,
    };
    let (fault, severity) = match blame.symptom {
        Symptom::RdmaSilence => {
            let [out, into] = [0, 1].map(|end| {
                !blame.pairs.iter().map(outward).any(|(ends, pair)| pair.arrives_from(ends[end]))
            });
            // Many cards offer RDMA on a network that was never meant to carry it.
            let is_unused = !pairs.values().any(read::Pair::has_echo)
                && fabric.record.rdma.batches.iter().any(|it| it.echoed > 0);
            (
                RdmaPath::Silent(side(out, into)),
                if is_unused { Severity::Warn } else { Severity::Fail },
            )
        }
        Symptom::RdmaLoss => {
            let through = pairs.iter().filter(|((a, b), pair)| {
                blame.part.covers(&fabric.layout, *a, *b) && pair.has_echo()
            });
            let [out, into] = [0, 1].map(|end| {
                through
                    .clone()
                    .map(|(ends, _)| outward(ends))
                    .map(|(ends, pair)| pair.loss_from(ends[end]))
                    .sum::<Count>()
            });
            let (worse, limits) =
                (if out.lost > into.lost { out } else { into }, &fabric.record.policy.thresholds);
            let severity = match () {
                () if worse.passes(limits.loss_fail_percent) => Severity::Fail,
                () if (Count { lost: out.lost + into.lost, ..worse })
                    .passes(limits.loss_warn_percent) =>
                {
                    Severity::Warn
                }
                () => Severity::Info,
            };
            (
                RdmaPath::Lossy(
                    side(5.0 * out.lost >= into.lost, 5.0 * into.lost >= out.lost),
                    worse,
                ),
                severity,
            )
        }
        _ => {
            let is_corrupt = blame
                .pairs
                .iter()
                .flat_map(|ends| pairs[ends].failed_writes())
                .any(|it| it.outcome == Written::Corrupt);
            (RdmaPath::NoWrite { is_corrupt }, Severity::Fail)
        }
    };
    // Outside the lossless queue, a job can make a sound port drop datagrams.
    let congestion =
        (blame.symptom == Symptom::RdmaLoss).then_some(Rival::open(Explanation::Congestion));
    Cause::of_blame(fault, Kind::RdmaPath, severity, fabric, blame).against(congestion)
}
