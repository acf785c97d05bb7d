//! `name-resolution`: names that lead nowhere, to the wrong node, or to different places on different hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::grouped;
use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::networks::commonest;
use crate::record::{Contact, Host, HostId, Lookup, Record, Resolution};
use crate::words::{self, agree};

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let mut causes = at_coordinator(case);
    let reported: BTreeSet<HostId> = causes.iter().flat_map(|cause| cause.hosts.clone()).collect();
    causes.extend(hanging_resolvers(case.record));
    causes.extend(own_names(case.record, &reported));
    causes.extend(disagreements(case.record, &reported));
    causes
}

fn warning(summary: String, advice: &str, hosts: impl IntoIterator<Item = HostId>) -> Cause {
    Cause::of_hosts(Finding::new(Kind::NameResolution, Severity::Warn, summary, advice), hosts)
}

fn at_coordinator(case: &Case) -> Vec<Cause> {
    let record = case.record;
    let unresolved = record.nodes().filter(|(_, host)| {
        host.address().is_none() && matches!(host.contact, Contact::Silent | Contact::Reached)
    });
    let mut causes = Vec::new();
    for (hangs, hosts) in
        grouped(unresolved.map(|(id, host)| (host.resolution == Resolution::NoAnswer, id)))
    {
        let who = words::nodes(hosts.iter().map(|host| &record.hosts[*host].dial));
        let (summary, advice) = match hangs {
            true => (
                format!("The resolver gave no answer in time for {who}"),
                "Check the name servers in /etc/resolv.conf on this host",
            ),
            false => (
                format!("{who} {} not resolve on this host", agree(hosts.len(), "does", "do")),
                "Check the spelling, then /etc/hosts, DNS or NodeAddr in slurm.conf",
            ),
        };
        causes.push(warning(summary, advice, hosts));
    }
    let misdirected: Vec<_> =
        record.nodes().filter_map(|(id, host)| Some((id, misdirection(case, id, host)?))).collect();
    if let Some((_, first)) = misdirected.first() {
        let hosts = misdirected.iter().map(|(id, _)| *id);
        let others = if misdirected.len() > 1 {
            format!("; likewise {}", names(record, hosts.clone().skip(1)))
        } else {
            String::new()
        };
        causes.push(warning(
            format!("{first}{others}"),
            "Correct /etc/hosts, DNS or NodeAddr in slurm.conf: \
             Slurm would talk to the wrong place",
            hosts,
        ));
    }
    causes
}

fn misdirection(case: &Case, id: HostId, host: &Host) -> Option<String> {
    let address = host.address()?;
    if let Some(other) = &host.answered_by {
        return Some(format!("{} resolves to {address}, where {other} answers", host.dial));
    }
    let agent = host
        .agent
        .as_ref()
        .filter(|agent| agent.via.is_some() && agent.inventory.holder_of(address).is_none())?;
    // A node that lacks the network altogether is another rule's business.
    let home = case
        .views
        .iter()
        .find(|view| view.network.subnets.iter().any(|subnet| subnet.contains(&address)));
    let actual = match home {
        Some(view) => view.end(id)?.address.addr(),
        None => agent.address,
    };
    Some(format!("{} resolves to {address}, but the node has {actual}", host.dial))
}

fn hanging_resolvers(record: &Record) -> Option<Cause> {
    let hosts: BTreeSet<HostId> =
        record.lookups.iter().filter(|lookup| lookup.timed_out).map(|lookup| lookup.by).collect();
    let summary =
        format!("On {}, looking up a node's name hangs", names(record, hosts.iter().copied()));
    let advice =
        "Check the name servers in /etc/resolv.conf there, or list the nodes in /etc/hosts";
    (!hosts.is_empty()).then(|| warning(summary, advice, hosts))
}

fn own_names(record: &Record, reported: &BTreeSet<HostId>) -> Vec<Cause> {
    let own = record.lookups.iter().filter(|lookup| {
        lookup.by == lookup.of && !lookup.timed_out && !reported.contains(&lookup.of)
    });
    let faults = own.filter_map(|lookup| {
        let host = &record.hosts[lookup.of];
        let fault = match lookup.addresses.first() {
            // Sites that give Slurm plain addresses need no names.
            None if host.dial.parse::<IpAddr>().is_ok() => return None,
            None => "does not resolve",
            // Slurm nodes that all live on one host may well use loopback.
            Some(first) if first.is_loopback() => {
                record.agents().nth(1).map(|_| "resolves to a loopback address")?
            }
            Some(_) if leads_to(host, &lookup.addresses) => return None,
            Some(_) => "resolves to an address that the node does not have",
        };
        Some((fault, lookup.of))
    });
    let advice = "Give the name its cluster address in that node's /etc/hosts: MPI \
        and srun tell peers whatever it resolves to";
    let causes = grouped(faults).into_iter().map(|(fault, hosts)| {
        warning(
            format!("On {} the node's own name {fault}", names(record, hosts.iter().copied())),
            advice,
            hosts,
        )
    });
    causes.collect()
}

fn leads_to(host: &Host, addresses: &[IpAddr]) -> bool {
    let is_own = |address: &IpAddr| {
        host.agent.as_ref().is_some_and(|agent| {
            agent.address == *address || agent.inventory.holder_of(*address).is_some()
        })
    };
    addresses.iter().any(is_own)
}

/// Hosts that resolve a peer's name wrongly, or to another of its networks than the others do.
fn disagreements(record: &Record, reported: &BTreeSet<HostId>) -> Vec<Cause> {
    let mut by_subject = BTreeMap::<HostId, Vec<&Lookup>>::new();
    for lookup in record.lookups.iter().filter(|lookup| {
        lookup.by != lookup.of && !lookup.timed_out && !reported.contains(&lookup.of)
    }) {
        by_subject.entry(lookup.of).or_default().push(lookup);
    }
    let mut wrong = Vec::<(&Lookup, IpAddr)>::new();
    for (subject, lookups) in by_subject {
        let host = &record.hosts[subject];
        let is_right = |address: &IpAddr| leads_to(host, &[*address]) && !address.is_loopback();
        let given =
            lookups.iter().flat_map(|lookup| lookup.addresses.iter().copied()).filter(is_right);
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
    let given = example.addresses.first().map_or("nothing".into(), IpAddr::to_string);
    let mut summary = format!(
        "On {}, {} resolves to {given} instead of {agreed}",
        record.name(example.by),
        record.hosts[example.of].dial
    );
    if wrong.len() > 1 {
        summary += &format!(
            "; in all, {} misresolve {}",
            names(record, viewers.iter().copied()),
            names(record, subjects.iter().copied())
        );
    }
    // Where every host gets one name wrong, the fault is that name's and not theirs.
    let hosts = if subjects.len() < viewers.len() && 2 * viewers.len() > record.agents().count() {
        subjects
    } else {
        viewers
    };
    vec![warning(
        summary,
        "Make /etc/hosts and DNS agree on every node: slurmd forwards messages by these names",
        hosts,
    )]
}
