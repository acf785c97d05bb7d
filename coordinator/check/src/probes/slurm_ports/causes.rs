//! `tcp-blocked`: a connection that a launch needs cannot be made.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::SlurmPortBlocked;
use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Kind, Record, Service, Severity, TcpPath};
use netcheck_proto::calls::PortState;

use super::read::{self, Finding};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut found = read::paths(evidence.record);
    found.retain(|path, finding| match finding {
        Finding::Open => true,
        Finding::Blocked(_) => !read::is_explained(evidence, causes, path),
        Finding::Doubtful | Finding::Untried => false,
    });
    if found.values().all(|finding| *finding == Finding::Open) {
        return Vec::new();
    }
    let mut by_service = BTreeMap::<Option<Service>, Vec<(TcpPath, Option<Span>)>>::new();
    for (path, finding) in found {
        let service = Some(path.to).filter(|to| !matches!(to, Service::Slurmd(_)));
        by_service
            .entry(service)
            .or_default()
            .push((path, if let Finding::Blocked(seen) = finding { Some(seen) } else { None }));
    }
    let mut all = Vec::new();
    for (service, paths) in by_service {
        match service {
            None => all.extend(to_slurmds(evidence, causes, &paths)),
            Some(service) => all.extend(to_one_host(evidence.record, service, &paths)),
        }
    }
    // Report each host's firewall only once.
    let firewalls =
        causes.0.iter().filter(|it| it.kind == Kind::TcpBlocked && it.severity == Severity::Fail);
    let mut named: BTreeSet<HostId> = firewalls.flat_map(|it| it.hosts.iter().copied()).collect();
    all.retain(|cause| {
        let is_new = cause.hosts.is_empty() || !cause.hosts.iter().all(|host| named.contains(host));
        named.extend(&cause.hosts);
        is_new
    });
    all
}

fn to_slurmds(
    evidence: &Evidence,
    causes: &Causes,
    paths: &[(TcpPath, Option<Span>)],
) -> Vec<Observed> {
    let Some(fabric) = evidence.slurm_net.map(|net| &evidence.fabrics[net]) else {
        return Vec::new();
    };
    let ends = |path: &TcpPath| (path.from, path.to.host().unwrap_or(path.from));
    // Of several slurmd on one host, one that is blocked is enough.
    let mut pairs = BTreeMap::<_, Option<Span>>::new();
    for (path, seen) in paths {
        let known = pairs.entry(ends(path)).or_default();
        *known = known.or(*seen);
    }
    let observations = pairs
        .into_iter()
        .map(|(ends, seen)| Observation::of(ends, seen.is_some(), seen.unwrap_or(Span::NEVER)));
    let blames = causes.locate(fabric, Symptom::SlurmdPort, observations.collect());
    let cause = |blame: Blame| {
        let pairs: BTreeSet<_> = blame.pairs.iter().copied().collect();
        let blocked =
            paths.iter().filter(|(path, seen)| seen.is_some() && pairs.contains(&ends(path)));
        let fault = SlurmPortBlocked {
            paths: blocked.map(|(path, _)| *path).collect(),
            is_total: blame.passing_pairs == 0,
        };
        fault.paths.first()?;
        let mut cause = Observed::of_blame(fault, Kind::TcpBlocked, Severity::Fail, fabric, blame);
        cause.hosts.retain(|host| evidence.record.hosts[*host].in_job);
        // Claim no traffic: only Slurm's port is blocked, and the network works.
        Some(Observed { claims: Vec::new(), ..cause })
    };
    blames.into_iter().filter_map(cause).collect()
}

/// If all nodes fail, the service's host has the firewall; otherwise the failing nodes do.
fn to_one_host(
    record: &Record,
    service: Service,
    paths: &[(TcpPath, Option<Span>)],
) -> Option<Observed> {
    let blocked: Vec<TcpPath> =
        paths.iter().filter(|(_, seen)| seen.is_some()).map(|(path, _)| *path).collect();
    let seen = paths.iter().filter_map(|(_, seen)| *seen).min_by_key(|span| span.length_ms())?;
    let hosts: BTreeSet<HostId> = blocked.iter().map(|path| path.from).collect();
    let tried = paths.iter().map(|(path, _)| path.from).collect::<BTreeSet<_>>().len();
    let mut others = record
        .tries
        .iter()
        .filter(|it| matches!(it.path.to, Service::Slurmctld(_)) && it.path.to != service);
    let another_serves = others.any(|it| it.state == PortState::Listening);
    let severity = match service.host().map(|host| {
        (record.controller == Some(host), hosts.len() == tried && !record.is_present(host))
    }) {
        // A backup takes over from a controller that is off, and may itself be kept off.
        Some((true, is_off)) if !(is_off && another_serves) => Severity::Fail,
        Some((false, true)) => Severity::Info,
        // Only a warning: jobs may never be started from this host.
        _ => Severity::Warn,
    };
    let is_total = hosts.len() == tried;
    let hosts = hosts.into_iter().filter(|_| !is_total);
    Some(
        Observed::of_hosts(
            SlurmPortBlocked { paths: blocked, is_total },
            Kind::TcpBlocked,
            severity,
            hosts,
        )
        .during(seen),
    )
}
