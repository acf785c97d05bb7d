//! `tcp-blocked`: a firewall passes the probes but stops the ports that srun and MPI listen on.

use std::collections::BTreeSet;

use netcheck_core::faults::{HostFirewall, PathFirewall};
use netcheck_core::infer::blame::{Blame, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::thresholds::are_few;
use netcheck_core::model::{HostId, Kind, Severity};

use crate::probes::messages::read::follow;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let is_a_hosts = |(_, blame): &(&Fabric, Blame)| {
        blame.part.switch().is_none() && !matches!(blame.part, Part::Pairs(_))
    };
    let (on_hosts, between): (Vec<_>, Vec<_>) =
        follow(evidence, causes, Symptom::SrunPort).into_iter().partition(is_a_hosts);
    let firewalls = host_firewalls(evidence, on_hosts);
    // Where other faults leave few pairs to test, a host's firewall can look like a fault of pairs.
    let is_theirs =
        |(_, to): &(HostId, HostId)| firewalls.as_ref().is_some_and(|it| it.hosts.contains(to));
    let between = between.into_iter().filter(|(_, blame)| !blame.pairs.iter().all(is_theirs));
    let between: Vec<_> = between
        .map(|(fabric, blame)| {
            Observed::of_blame(PathFirewall, Kind::TcpBlocked, Severity::Warn, fabric, blame)
        })
        .collect();
    firewalls.into_iter().chain(between).collect()
}

/// One cause for all hosts: a firewall covers all of a host's networks, and hosts share an image.
fn host_firewalls(evidence: &Evidence, blames: Vec<(&Fabric, Blame)>) -> Option<Observed> {
    let hosts: BTreeSet<HostId> =
        blames.iter().flat_map(|(fabric, blame)| blame.part.hosts(fabric)).collect();
    let blames: Vec<Blame> = blames.into_iter().map(|(_, blame)| blame).collect();
    // The fault has lasted only as long as it has on every host.
    let best_case = |host: &HostId| {
        blames
            .iter()
            .filter(|it| it.part == Part::Port(*host))
            .max_by(|a, b| a.margin().total_cmp(&b.margin()))
    };
    let cases: Vec<Option<&Blame>> = hosts.iter().map(best_case).collect();
    let seen = cases
        .iter()
        .map(|case| case.map_or(Span::default(), |it| it.seen))
        .min_by_key(|span| span.length_ms())?;
    // If many nodes block the ports, the site intends it, and may have opened others instead.
    let all = evidence.record.agents().count();
    let severity = if are_few(hosts.len(), all) { Severity::Fail } else { Severity::Warn };
    let nets: BTreeSet<_> = blames.iter().map(|blame| blame.net).collect();
    let cause =
        Observed::of_hosts(HostFirewall, Kind::TcpBlocked, severity, hosts).on(nets).during(seen);
    Some(Observed {
        claims: blames.iter().map(|blame| (blame.net, blame.part.clone())).collect(),
        blames,
        ..cause
    })
}
