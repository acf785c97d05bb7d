//! `bad-path`: some flows always fail while others pass, as with a dead ECMP or LAG member.

use netcheck_core::faults::DeadFlows;
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Kind, Severity};
use netcheck_proto::limits::FLOWS;

use crate::probes::latency::read::follow;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let tests = blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b)?.deep);
        let fault = DeadFlows {
            dead: tests.map(|deep| deep.dead_flows).sum(),
            flows: blame.pairs.len() * usize::from(FLOWS),
        };
        Observed::of_blame(fault, Kind::BadPath, Severity::Fail, fabric, blame)
    };
    follow(evidence, causes, Symptom::DeadFlows).into_iter().map(cause).collect()
}
