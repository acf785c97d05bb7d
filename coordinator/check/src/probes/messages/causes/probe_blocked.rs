//! `probe-blocked`: the host answers, but netcheck's own port is filtered.
//! That is our failure, not the node's.

use std::collections::BTreeSet;

use netcheck_core::faults::ProbePortFiltered;
use netcheck_core::infer::blame::{Blame, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Kind, Severity};

use crate::probes::{latency, messages};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut blames = latency::read::follow(evidence, causes, Symptom::Filtered);
    blames.extend(messages::read::follow(evidence, causes, Symptom::ProbePort));
    let pairs = blames.iter().flat_map(|(_, blame)| blame.pairs.iter().copied());
    let (senders, targets): (BTreeSet<HostId>, BTreeSet<HostId>) = pairs.unzip();
    // If a single node fails towards several peers, the filter is on that node.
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
    let cause = Observed::of_hosts(ProbePortFiltered, Kind::ProbeBlocked, Severity::Warn, hosts)
        .on(nets)
        .during(blames.iter().map(|blame| blame.seen).fold(Span::NEVER, Span::join));
    vec![Observed {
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
