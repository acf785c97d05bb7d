//! `bad-path`: some flows always fail while others pass, as with a dead ECMP or LAG member.

use netcheck_proto::limits::FLOWS;

use crate::infer::blame::Blame;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::symptom::Symptom;
use crate::model::{Kind, Severity};
use crate::probes::latency::read::follow;
use crate::words::{Wording, percent};

#[derive(Debug)]
struct DeadFlows {
    dead: usize,
    flows: usize,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let tests = blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b)?.deep);
        let fault = DeadFlows {
            dead: tests.map(|deep| deep.dead_flows).sum(),
            flows: blame.pairs.len() * usize::from(FLOWS),
        };
        Cause::of_blame(fault, Kind::BadPath, Severity::Fail, fabric, blame)
    };
    follow(evidence, causes, Symptom::DeadFlows).into_iter().map(cause).collect()
}

impl Fault for DeadFlows {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let share = self.dead as f64 / self.flows as f64;
        let summary = format!(
            "{} of connections {} always fail on {} while the others \
         pass: one of several parallel links is dead",
            percent(share),
            blame.traffic(fabric),
            fabric.label
        );
        let advice = format!(
            "Find and shut the LAG or ECMP member that is up but passes nothing, at {}",
            blame.suspect(fabric)
        );
        Wording::new(summary, advice).with("dead_flows", self.dead).with("flows", self.flows)
    }
}
