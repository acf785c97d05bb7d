//! `name-resolution` between the nodes and Slurm's controllers, without which
//! no job starts or ends.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netcheck_core::faults::ControllerName;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HostId, Kind, Lookup, Record, Severity};

use super::causes::leads_to;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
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
        let fault = ControllerName {
            controller,
            by_controller,
            address: wrong.first()?.addresses.first().copied(),
        };
        let severity =
            if record.controller == Some(controller) { Severity::Fail } else { Severity::Warn };
        let hosts: BTreeSet<HostId> =
            wrong.iter().map(|it| if by_controller { it.of } else { it.by }).collect();
        Some(Observed::of_hosts(fault, Kind::NameResolution, severity, hosts))
    };
    by_controller.into_iter().filter_map(cause).collect()
}

/// Without an agent a controller's addresses are unknown, and may differ from rack to rack.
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
