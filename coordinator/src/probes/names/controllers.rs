//! `name-resolution` between the nodes and Slurm's controllers, without which no job starts or ends.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::causes::leads_to;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HostId, Kind, Lookup, Record, Severity};
use crate::probes::phrases::names;
use crate::words::{Wording, agree};

#[derive(Debug)]
struct Misresolved {
    controller: HostId,
    /// The controller looked the nodes up, and not they it.
    by_controller: bool,
    /// What the first wrong lookup gave.
    address: Option<IpAddr>,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let record = evidence.record;
    let misnamed: BTreeSet<&HostId> = causes
        .0
        .iter()
        .filter(|it| it.kind == Kind::NameResolution)
        .flat_map(|it| &it.hosts)
        .collect();
    let mut by_controller = BTreeMap::<(HostId, bool), Vec<&Lookup>>::new();
    for lookup in record.lookups.iter().filter(|it| !it.timed_out && it.by != it.of) {
        if record.hosts[lookup.of].slurmctld_ports.is_some() {
            by_controller.entry((lookup.of, false)).or_default().push(lookup);
        } else if !record.hosts[lookup.by].in_job && !misnamed.contains(&lookup.of) {
            by_controller.entry((lookup.by, true)).or_default().push(lookup);
        }
    }
    let cause = |((controller, by_controller), lookups): ((HostId, bool), Vec<&Lookup>)| {
        let wrong: Vec<_> = lookups.iter().filter(|it| !is_right(record, it)).collect();
        let fault = Misresolved {
            controller,
            by_controller,
            address: wrong.first()?.addresses.first().copied(),
        };
        let severity =
            if record.controller == Some(controller) { Severity::Fail } else { Severity::Warn };
        let hosts: BTreeSet<HostId> =
            wrong.iter().map(|it| if by_controller { it.of } else { it.by }).collect();
        Some(Cause::of_hosts(fault, Kind::NameResolution, severity, hosts))
    };
    by_controller.into_iter().filter_map(cause).collect()
}

/// A controller without an agent may have any address, and another for each rack.
fn is_right(record: &Record, lookup: &Lookup) -> bool {
    let host = &record.hosts[lookup.of];
    let is_one_machine =
        host.address().is_some_and(|it| it.is_loopback()) && record.agents().nth(1).is_none();
    let is_known = |address: &IpAddr| match host.agent {
        Some(_) => leads_to(host, &[*address]) || host.address() == Some(*address),
        None => true,
    };
    lookup
        .addresses
        .iter()
        .any(|address| is_known(address) && (is_one_machine || !address.is_loopback()))
}

impl Fault for Misresolved {
    fn subject(&self) -> &str {
        if self.by_controller { "nodes" } else { "controller" }
    }

    fn could_show_in(&self, record: &Record) -> bool {
        !record.lookups.is_empty()
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, controller) =
            (names(evidence.record, &cause.hosts), &evidence.record.hosts[self.controller].dial);
        let (place, name, count) = match self.by_controller {
            true => (format!("the controller {controller}"), nodes, cause.hosts.len()),
            false => (nodes, format!("the controller's name {controller}"), 1),
        };
        let outcome = match self.address {
            None => format!("{} not resolve", agree(count, "does", "do")),
            Some(address) if count == 1 => {
                format!("resolves to {address}, which is not that host's")
            }
            Some(_) => "do not resolve to those hosts".into(),
        };
        Wording::new(
            format!("On {place}, {name} {outcome}"),
            "Correct /etc/hosts or DNS there: jobs can neither start nor end without that name",
        )
    }
}
