//! `tcp-blocked`: connections are made, and then a long stream stalls, crawls or arrives changed.
use netcheck_core::faults::BrokenStream;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Side;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Kind, Port, Severity};
use netcheck_proto::calls::Outcome;

use crate::probes::messages::read::{follow, latest};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut found = Vec::<Observed>::new();
    for (fabric, blame) in follow(evidence, causes, Symptom::Stream) {
        // Both directions of one part are one fault.
        if let Some(known) = found
            .iter_mut()
            .find(|it| it.blames[0].net == blame.net && it.blames[0].part == blame.part)
        {
            known.blames[0].side = Side::Both;
            known.blames[0].pairs.extend(blame.pairs);
            known.blames[0].pairs.sort_unstable();
            continue;
        }
        let streams = latest(fabric);
        let is_corrupt = blame
            .pairs
            .iter()
            .filter_map(|(from, to)| streams.get(&(*from, *to, Port::Stream)))
            .any(|it| it.result.outcome == Outcome::Corrupt);
        found.push(Observed::of_blame(
            BrokenStream { is_corrupt },
            Kind::TcpBlocked,
            Severity::Fail,
            fabric,
            blame,
        ));
    }
    found
}
