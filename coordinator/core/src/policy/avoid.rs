//! The fewest nodes to leave out so that the rest do not fail, whoever is to blame.

use std::collections::BTreeSet;

use super::verdict::Ruling;
use crate::infer::cause::Cause;
use crate::infer::evidence::Evidence;
use crate::infer::part::Part;
use crate::model::statistics::commonest;
use crate::model::{HostId, Severity};

pub fn nodes(evidence: &Evidence, rulings: &[Ruling]) -> Vec<HostId> {
    let failures = rulings.iter().filter(|it| it.severity() == Severity::Fail).map(|it| &it.cause);
    let mut avoid: BTreeSet<HostId> =
        failures.clone().flat_map(|cause| of_hosts(evidence, cause)).collect();
    let is_own = |host: &HostId| {
        evidence.record.hosts.get(*host).is_some_and(|it| it.in_job && !it.borrowed)
    };
    let mut pairs: Vec<_> = failures
        .flat_map(|cause| cause.lone_pairs())
        .filter(|(a, b)| is_own(a) && is_own(b))
        .collect();
    loop {
        pairs.retain(|(a, b)| !avoid.contains(a) && !avoid.contains(b));
        match commonest(pairs.iter().flat_map(|(a, b)| [*a, *b])) {
            Some((host, _)) => avoid.insert(host),
            None => return avoid.into_iter().filter(is_own).collect(),
        };
    }
}

fn of_hosts(evidence: &Evidence, cause: &Cause) -> Vec<HostId> {
    let Some(blame) = cause.blames.first() else { return cause.hosts.clone() };
    let fabric = evidence.fabric(blame.net);
    let own = fabric.network.hosts().filter(|host| !evidence.record.hosts[*host].borrowed);
    let (inside, outside): (Vec<_>, Vec<_>) =
        own.partition(|host| blame.part.holds(&fabric.layout, *host));
    match blame.part {
        Part::Network => Vec::new(),
        // Either side of a cut works by itself, unless the controller is on the other.
        Part::Uplink(_) | Part::HiddenUplink(_)
            if evidence.slurm_net != Some(blame.net) && !inside.is_empty() =>
        {
            std::cmp::min_by_key(inside, outside, Vec::len)
        }
        Part::Uplink(_) if cause.switches.len() > 1 => {
            std::cmp::min_by_key(inside, outside, Vec::len)
        }
        _ => cause.hosts.clone(),
    }
}
