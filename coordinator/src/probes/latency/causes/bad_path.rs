//! `bad-path`: some flows always fail while others pass, as with a dead ECMP or LAG member.

use std::net::SocketAddr;

use netcheck_proto::limits::FLOWS;

use crate::infer::blame::Blame;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::pair::DEEP_REPEATS;
use crate::infer::symptom::Symptom;
use crate::model::{Kind, Purpose, Severity, pair_key};
use crate::probes::latency::read::follow;
use crate::words::{Wording, percent};

const EXAMPLES: usize = 4;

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
            "{} of connections {} always fail on {} while the others pass: one of several \
             parallel links is dead",
            percent(share),
            blame.traffic(fabric),
            fabric.label
        );
        let advice = format!(
            "Find and shut the LAG or ECMP member that is up but passes nothing, at {}",
            blame.suspect(fabric)
        );
        let wording =
            Wording::new(summary, advice).with("dead_flows", self.dead).with("flows", self.flows);
        let Some([failing, passing]) = examples(fabric, blame) else { return wording };
        let advice = format!(
            "{}. For its hash: UDP {} fails, and {} passes",
            wording.advice, failing[0], passing[0]
        );
        Wording { advice, ..wording }.with("failing_flows", failing).with("passing_flows", passing)
    }
}

/// Flows of one pair that lost every probe, and flows that lost none. Either way round may be the one that fails.
fn examples(fabric: &Fabric, blame: &Blame) -> Option<[Vec<String>; 2]> {
    let (record, (a, b)) = (fabric.record, blame.pairs[0]);
    let test = record.samples.iter().rfind(|it| {
        it.net == fabric.net
            && it.purpose == Purpose::Deep
            && pair_key(it.from, it.to) == pair_key(a, b)
            && !it.void
    })?;
    let ports =
        &record.flow_ports.iter().find(|it| (it.net, it.host) == (fabric.net, test.from))?.ports;
    let source = fabric.end(test.from)?.address.addr();
    let target = SocketAddr::new(
        fabric.end(test.to)?.address.addr(),
        record.hosts[test.to].agent.as_ref()?.greeting.probe_port,
    );
    let losing = |count: u16| -> Vec<String> {
        let flows = ports.iter().zip(0..).filter(|(_, flow)| {
            test.lost.iter().filter(|it| *it % u16::from(FLOWS) == *flow).count()
                == usize::from(count)
        });
        flows
            .take(EXAMPLES)
            .map(|(port, _)| format!("{} <-> {target}", SocketAddr::new(source, *port)))
            .collect()
    };
    Some([losing(DEEP_REPEATS), losing(0)])
        .filter(|both| both.iter().all(|flows| !flows.is_empty()))
}
