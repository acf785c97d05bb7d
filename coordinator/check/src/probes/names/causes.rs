//! `name-resolution`: names that lead nowhere, to the wrong node, or to different
//! places on different hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netcheck_core::faults::{Fault, NameAtCoordinator, NamesDisagree, OwnName, ResolverHangs};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::{
    Contact, Host, HostId, Kind, Lookup, Record, Resolution, Service, Severity, grouped,
};
use netcheck_proto::calls::PortState;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let mut causes = at_coordinator(evidence);
    let reported: BTreeSet<HostId> = causes.iter().flat_map(|cause| cause.hosts.clone()).collect();
    causes.extend(hanging_resolvers(evidence.record));
    causes.extend(own_names(evidence.record, &reported));
    causes.extend(disagreements(evidence.record, &reported));
    causes
}

fn warning(fault: impl Into<Fault>, hosts: impl IntoIterator<Item = HostId>) -> Observed {
    Observed::of_hosts(fault, Kind::NameResolution, Severity::Warn, hosts)
}

fn at_coordinator(evidence: &Evidence) -> Vec<Observed> {
    let record = evidence.record;
    let unresolved = record.nodes().filter(|(_, host)| {
        host.address().is_none() && matches!(host.contact, Contact::Silent | Contact::Reached)
    });
    let unresolved =
        grouped(unresolved.map(|(id, host)| (host.resolution == Resolution::NoAnswer, id)));
    let fault = |hangs| if hangs { NameAtCoordinator::Hangs } else { NameAtCoordinator::Unknown };
    let mut causes: Vec<_> =
        unresolved.into_iter().map(|(hangs, hosts)| warning(fault(hangs), hosts)).collect();
    let misdirected =
        record.nodes().filter_map(|(id, host)| Some((id, misdirection(evidence, id, host)?)));
    let (hosts, faults): (Vec<_>, Vec<_>) = misdirected.unzip();
    let severity = if stops_launches(record, &hosts) { Severity::Fail } else { Severity::Warn };
    causes.extend(
        faults.into_iter().next().map(|first| Observed { severity, ..warning(first, hosts) }),
    );
    causes
}

/// Whether slurmd cannot be reached at a node's old address, and no peer knows a better one.
fn stops_launches(record: &Record, hosts: &[HostId]) -> bool {
    let mut moved: BTreeSet<HostId> =
        hosts.iter().copied().filter(|host| record.hosts[*host].has_moved()).collect();
    for lookup in record.lookups.iter().filter(|it| it.by != it.of) {
        if moved.contains(&lookup.of) && leads_to(&record.hosts[lookup.of], &lookup.addresses) {
            moved.remove(&lookup.of);
        }
    }
    let tries = record.tries.iter().filter_map(|it| match it.path.to {
        Service::Slurmd(to) if moved.contains(&to) && it.path.from != to => Some((to, it.state)),
        _ => None,
    });
    grouped(tries).values().any(|states| states.iter().all(|it| *it == PortState::Blocked))
}

fn misdirection(evidence: &Evidence, id: HostId, host: &Host) -> Option<NameAtCoordinator> {
    let address = host.address()?;
    if let Some(other) = &host.answered_by {
        return Some(NameAtCoordinator::OtherNode(address, other.clone()));
    }
    let agent = host.agent.as_ref().filter(|_| host.has_moved())?;
    // Another rule reports a node that lacks the network altogether.
    let home = evidence
        .fabrics
        .iter()
        .find(|fabric| fabric.network.subnets.iter().any(|subnet| subnet.contains(&address)));
    let actual = match home {
        Some(fabric) => fabric.end(id)?.address.addr(),
        None => agent.address,
    };
    Some(NameAtCoordinator::OtherAddress(address, actual))
}

fn hanging_resolvers(record: &Record) -> Option<Observed> {
    let hosts: BTreeSet<HostId> =
        record.lookups.iter().filter(|lookup| lookup.timed_out).map(|lookup| lookup.by).collect();
    (!hosts.is_empty()).then(|| warning(ResolverHangs, hosts))
}

fn own_names(record: &Record, reported: &BTreeSet<HostId>) -> Vec<Observed> {
    let own = record.lookups.iter().filter(|lookup| {
        lookup.by == lookup.of && !lookup.timed_out && !reported.contains(&lookup.of)
    });
    let faults = own.filter_map(|lookup| {
        let host = &record.hosts[lookup.of];
        let fault = match lookup.addresses.first() {
            // Sites that give Slurm plain addresses need no names.
            None if host.dial.parse::<IpAddr>().is_ok() => return None,
            None => OwnName::Unknown,
            // Slurm nodes that all live on one host may well use loopback.
            Some(first) if first.is_loopback() => {
                record.agents().nth(1).map(|_| OwnName::Loopback)?
            }
            Some(_) if leads_to(host, &lookup.addresses) => return None,
            Some(_) => OwnName::Foreign,
        };
        Some((fault, lookup.of))
    });
    grouped(faults).into_iter().map(|(fault, hosts)| warning(fault, hosts)).collect()
}

pub(super) fn leads_to(host: &Host, addresses: &[IpAddr]) -> bool {
    let is_own = |address: &IpAddr| {
        host.agent.as_ref().is_some_and(|agent| {
            agent.address == *address || agent.inventory.holder_of(*address).is_some()
        })
    };
    addresses.iter().any(is_own)
}

/// Hosts that resolve a peer's name wrongly, or to a different network than the other hosts do.
fn disagreements(record: &Record, reported: &BTreeSet<HostId>) -> Vec<Observed> {
    let mut by_subject = BTreeMap::<HostId, Vec<&Lookup>>::new();
    for lookup in record.lookups.iter().filter(|lookup| {
        // A node's answer about itself counts only if it was asked the same name as its peers.
        let host = &record.hosts[lookup.of];
        let is_comparable = lookup.by != lookup.of
            || host.dial == host.name
                && host.hostname.is_none()
                && leads_to(host, &lookup.addresses)
                && !lookup.addresses.iter().any(IpAddr::is_loopback);
        let is_among_nodes = record.hosts[lookup.by].in_job && host.slurmctld_ports.is_none();
        is_comparable && is_among_nodes && !lookup.timed_out && !reported.contains(&lookup.of)
    }) {
        by_subject.entry(lookup.of).or_default().push(lookup);
    }
    let mut wrong = Vec::<(&Lookup, IpAddr)>::new();
    for (subject, lookups) in by_subject {
        let host = &record.hosts[subject];
        let is_right = |address: &IpAddr| leads_to(host, &[*address]) && !address.is_loopback();
        let given = lookups
            .iter()
            .filter(|lookup| lookup.by != subject)
            .flat_map(|lookup| lookup.addresses.iter().copied())
            .filter(is_right);
        // The coordinator may rightly know the nodes by another network than they know each other.
        let Some(agreed) =
            commonest(given).map(|(address, _)| address).or(host.address().filter(is_right))
        else {
            continue;
        };
        wrong.extend(
            lookups
                .into_iter()
                .filter(|lookup| !lookup.addresses.contains(&agreed))
                .map(|lookup| (lookup, agreed)),
        );
    }
    let Some((example, agreed)) = wrong.first() else { return Vec::new() };
    let viewers: BTreeSet<HostId> = wrong.iter().map(|(lookup, _)| lookup.by).collect();
    let subjects: BTreeSet<HostId> = wrong.iter().map(|(lookup, _)| lookup.of).collect();
    // Where every host gets one name wrong, the fault is that name's and not theirs.
    let hosts = if subjects.len() < viewers.len() && 2 * viewers.len() > record.agents().count() {
        subjects.clone()
    } else {
        viewers.clone()
    };
    vec![warning(
        NamesDisagree { example: (*example).clone(), agreed: *agreed, viewers, subjects },
        hosts,
    )]
}
