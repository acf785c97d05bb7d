//! `unreachable`: nothing gets through an interface, a switch, a group, a pair or one direction.

use netcheck_core::faults::{Fault, Unreachable};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Kind, Severity};

use super::node_down;
use crate::probes::latency::read::follow;

/// Silence that follows a node, a switch or a group.
pub fn find_shared(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut blames = follow(evidence, causes, Symptom::NoEcho);
    blames.retain(|(_, blame)| !matches!(blame.part, Part::Pairs(_)));
    let mut found = node_down::take(evidence, &mut blames);
    let shut = causes.0.iter().filter(|it| matches!(it.fault, Fault::ShutPort(_)));
    found.retain(|down| {
        !shut.clone().any(|it| down.hosts.iter().all(|host| it.hosts.contains(host)))
    });
    found.extend(blames.into_iter().map(cause));
    found
}

/// The silent pairs that no other cause explains.
pub fn find_pairs(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    follow(evidence, causes, Symptom::NoEcho).into_iter().map(cause).collect()
}

fn cause((fabric, blame): (&Fabric, Blame)) -> Observed {
    Observed::of_blame(Unreachable, Kind::Unreachable, Severity::Fail, fabric, blame)
}
