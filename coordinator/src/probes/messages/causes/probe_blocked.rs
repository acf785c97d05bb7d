//! `probe-blocked`: the host answers, but netcheck's own port is filtered. That is our failure, not the node's.

use std::collections::BTreeSet;

use crate::infer::blame::{Blame, Span};
use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::{HostId, Kind, Severity};
use crate::probes::phrases::{labels, names};
use crate::probes::{latency, messages};
use crate::words::{self, Wording};

#[derive(Debug)]
struct OwnPortFiltered;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let mut blames = latency::read::follow(evidence, causes, Symptom::Filtered);
    blames.extend(messages::read::follow(evidence, causes, Symptom::ProbePort));
    let pairs = blames.iter().flat_map(|(_, blame)| blame.pairs.iter().copied());
    let (senders, targets): (BTreeSet<HostId>, BTreeSet<HostId>) = pairs.unzip();
    // Where one node alone complains, and of several peers, it is the odd one.
    let hosts = if senders.len() == 1 && targets.len() > 1 {
        senders
    } else {
        blames.iter().flat_map(|(fabric, blame)| filtering_hosts(fabric, blame)).collect()
    };
    if hosts.is_empty() {
        return Vec::new();
    }
    let blames: Vec<Blame> = blames.into_iter().map(|(_, blame)| blame).collect();
    let nets: BTreeSet<_> = blames.iter().map(|blame| blame.net).collect();
    let cause = Cause::of_hosts(OwnPortFiltered, Kind::ProbeBlocked, Severity::Warn, hosts)
        .on(nets)
        .during(blames.iter().map(|blame| blame.seen).fold(Span::NEVER, Span::join));
    vec![Cause {
        claims: blames.iter().map(|blame| (blame.net, blame.part.clone())).collect(),
        blames,
        ..cause
    }]
}

fn filtering_hosts(fabric: &Fabric, blame: &Blame) -> Vec<HostId> {
    match blame.part {
        Part::Pairs(_) => blame.pairs.iter().map(|(_, to)| *to).collect(),
        _ => blame.part.hosts(fabric),
    }
}

impl Fault for OwnPortFiltered {
    fn scope(&self) -> Scope {
        Scope::Host
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let agent = evidence.record.hosts[cause.hosts[0]].agent.as_ref();
        let port = agent.map_or(netcheck_proto::PROBE_PORT, |agent| agent.greeting.probe_port);
        let protocol =
            |blame: &Blame| if blame.symptom == Symptom::Filtered { "UDP" } else { "TCP" };
        let summary = format!(
            "{} {} peers on {}, but netcheck's own port ({} {port}) is filtered",
            names(evidence.record, &cause.hosts),
            words::agree(cause.hosts.len(), "answers its", "answer their"),
            labels(evidence, &cause.nets),
            words::list(cause.blames.iter().map(protocol).collect::<BTreeSet<_>>()),
        );
        let advice = format!(
            "Open UDP and TCP {port} between the nodes; until then loss and latency there go \
             partly unchecked"
        );
        Wording::new(summary, advice)
    }
}
