//! `rdma-path`: RDMA traffic fails or is lost between active ports.

use std::collections::BTreeSet;

use netcheck_core::faults::RdmaPath;
use netcheck_core::infer::blame::{Blame, Observation};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::localise::localise;
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::{HostId, Kind, NetId, Rail, Severity};
use netcheck_proto::calls::Written;

use super::read::{self, Pairs};

pub fn find_silence(evidence: &Evidence, known: &Causes) -> Vec<Observed> {
    find(evidence, known, Symptom::RdmaSilence, Symptom::NoEcho)
}

pub fn find_loss(evidence: &Evidence, known: &Causes) -> Vec<Observed> {
    find(evidence, known, Symptom::RdmaLoss, Symptom::Loss)
}

pub fn find_failed_writes(evidence: &Evidence, known: &Causes) -> Vec<Observed> {
    find(evidence, known, Symptom::RdmaWrite, Symptom::Oversize)
}

/// The localiser treats the RDMA `symptom` as it does the IP symptom `weighed_as`.
fn find(
    evidence: &Evidence,
    known: &Causes,
    symptom: Symptom,
    weighed_as: Symptom,
) -> Vec<Observed> {
    let mut found = Vec::new();
    for rail in &evidence.record.rdma.rails {
        let (fabric, pairs) = (evidence.fabric(rail.net), read::pairs(evidence.record, rail.net));
        let is_open = |it: &Observation| {
            !it.is_bad()
                || !known.explain(fabric, symptom, it.from, it.to) && ip_passed_beside(fabric, it)
        };
        let observations: Vec<_> = pairs
            .iter()
            .filter_map(|(ends, pair)| pair.observe(*ends, symptom))
            .filter(is_open)
            .collect();
        let blames = localise(fabric, weighed_as, &observations).into_iter();
        found.extend(blames.map(|blame| cause(fabric, &pairs, Blame { symptom, ..blame })));
    }
    found
}

/// Whether IP passed during the RDMA failure, so that the link was up.
/// True on a network without IP, which cannot show it.
fn ip_passed_beside(fabric: &Fabric, seen: &Observation) -> bool {
    let controls = fabric.pair(seen.from, seen.to).into_iter().flat_map(|pair| pair.controls());
    let since: Vec<_> = controls.filter(|it| it.at_ms > seen.seen.first_ms).collect();
    fabric.pairs.is_empty() || !since.is_empty() && since.iter().all(|it| it.passed_throughout)
}

fn cause(fabric: &Fabric, pairs: &Pairs, blame: Blame) -> Observed {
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
            (RdmaPath::Silent(side(out, into)), severity_of_silence(fabric))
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
            (RdmaPath::NoWrite { is_corrupt }, severity_of_silence(fabric))
        }
    };
    Observed::of_blame(fault, Kind::RdmaPath, severity, fabric, blame)
}

/// Many Ethernet cards offer RoCE or iWARP on a network that was never meant to carry it, above
/// all on the management network. iWARP is on by default in many a mainboard's ports.
fn severity_of_silence(fabric: &Fabric) -> Severity {
    let record = fabric.record;
    let is_ethernet = |net: NetId| record.rail(net).is_some_and(|it| !it.is_infiniband());
    let working: BTreeSet<NetId> = record.rdma.working_paths().map(|(net, ..)| net).collect();
    let may_be_unused = is_ethernet(fabric.net) && record.slurm_net() == Some(fabric.net)
        || record.rail(fabric.net).is_some_and(Rail::is_iwarp);
    // More silent rails than working ones are the jobs' own, and no spare ports.
    let silent = record
        .rdma
        .rails
        .iter()
        .filter(|it| !working.contains(&it.net) && record.slurm_net() != Some(it.net));
    let is_spare = working.iter().any(|net| !is_ethernet(*net)) && silent.count() <= working.len();
    match () {
        () if working.contains(&fabric.net) || !is_ethernet(fabric.net) => Severity::Fail,
        () if working.is_empty() && may_be_unused => Severity::Warn,
        () if working.is_empty() => Severity::Fail,
        () if may_be_unused || is_spare => Severity::Info,
        () => Severity::Warn,
    }
}
