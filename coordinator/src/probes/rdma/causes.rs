//! `rdma-path`: RDMA traffic fails or is lost between active ports.

use netcheck_proto::calls::Written;

use super::read::{self, Pairs};
use crate::infer::blame::{Blame, Explanation, Observation, Rival};
use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::localise::localise;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::statistics::Count;
use crate::model::{HostId, Kind, RdmaAddress, Record, Severity};
use crate::words::{Wording, percent, thousands};

#[derive(Debug)]
enum RdmaPath {
    Silent(Side),
    /// In the worse direction.
    Lossy(Side, Count),
    NoWrite {
        is_corrupt: bool,
    },
}

/// Each symptom, and the one of IP that the localiser weighs it like.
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

/// Otherwise the link may have been down just then. A network without IP has nothing to show it by.
fn ip_passed_beside(fabric: &Fabric, seen: &Observation) -> bool {
    let controls = fabric.pair(seen.from, seen.to).into_iter().flat_map(|pair| pair.controls());
    let since: Vec<_> = controls.filter(|it| it.at_ms > seen.seen.first_ms).collect();
    fabric.pairs.is_empty() || !since.is_empty() && since.iter().all(|it| it.passed_throughout)
}

fn cause(fabric: &Fabric, pairs: &Pairs, blame: Blame) -> Cause {
    // Each pair with its end inside the part first.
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

impl Fault for RdmaPath {
    fn scope(&self) -> Scope {
        Scope::Network
    }

    fn could_show_in(&self, record: &Record) -> bool {
        !record.rdma.batches.is_empty() && record.rdma.unchecked.is_empty()
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, fabric, blame) = (evidence.record, cause.fabric(evidence), &cause.blames[0]);
        let rail = record.rail(fabric.net);
        let is_roce =
            rail.is_some_and(|rail| matches!(rail.ends[0].address, RdmaAddress::Roce { .. }));
        let traffic = |side: &Side| Blame { side: *side, ..blame.clone() }.traffic(fabric);
        let (what, look_for) = match self {
            Self::Silent(side) => (
                format!("No RDMA traffic gets through {}", traffic(side)),
                if is_roce {
                    "a rule that drops RoCE (UDP port 4791) or its traffic class"
                } else {
                    "a partition or a route that the subnet manager has wrong (`ibtracert`)"
                },
            ),
            Self::Lossy(side, count) => (
                format!(
                    "{} of {} RDMA datagrams {} are lost",
                    percent(count.share()),
                    thousands(count.sent as usize),
                    traffic(side)
                ),
                if is_roce {
                    "drops in this traffic class; `--traffic-class` probes the lossless one"
                } else {
                    "error counters that rise (`perfquery`)"
                },
            ),
            Self::NoWrite { is_corrupt: false } => (
                format!(
                    "Full-size RDMA writes {} fail, though small datagrams pass,",
                    traffic(&Side::Both)
                ),
                "an MTU below that of the ports (`ibv_devinfo`)",
            ),
            Self::NoWrite { is_corrupt: true } => (
                format!("RDMA writes {} come back changed", traffic(&Side::Both)),
                "a failing adapter, or failing memory",
            ),
        };
        let has_ip = !fabric.pairs.is_empty()
            && blame.pairs.iter().all(|(a, b)| fabric.works(*a) && fabric.works(*b));
        let summary =
            format!("{what} on {}{}", fabric.label, if has_ip { ", where IP works" } else { "" });
        let mut advice = format!("Check {}: look for {look_for}", blame.suspect(fabric));
        if matches!(self, Self::Silent(_))
            && blame.passing_pairs == 0
            && matches!(blame.part, Part::Network | Part::Switch(_))
        {
            advice += "; if no job uses RDMA there, list its ports in `ignore_rdma_ports`";
        }
        let wording = Wording::new(summary, advice);
        match self {
            Self::Lossy(_, count) => {
                wording.with("loss_percent", (count.share() * 1000.0).round() / 10.0)
            }
            _ => wording,
        }
    }
}
