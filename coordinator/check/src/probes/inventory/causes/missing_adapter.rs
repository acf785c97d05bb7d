//! `rdma-port`: an adapter that fell off the bus, and so leaves no port to be down.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use netcheck_core::faults::{Fault, Lack, MissingAdapters};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::are_odd;
use netcheck_core::model::{HardwareClass, HostId, Kind, Record, Severity, grouped};

use super::changes::unchanged;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    // Skip hosts where a down port or a missing interface already reports the fault.
    let says_why = |cause: &&Cause| match &cause.fault {
        Fault::BadRdmaPorts(it) => it.are_inactive(),
        Fault::MissingInterface(it) => it.lack == Lack::Hardware,
        _ => false,
    };
    let explained: BTreeSet<&HostId> =
        causes.0.iter().filter(says_why).flat_map(|it| &it.hosts).collect();
    let short =
        evidence.classes.groups.iter().flat_map(|class| short_of_ports(evidence.record, class));
    // On unknown hardware, a node that also lacks a whole network is taken to be another model.
    let is_another_model = |host: HostId| {
        evidence.classes.class(host).is_some_and(|class| !class.is_known())
            && evidence.fabrics.iter().any(|it| it.end(host).is_none())
    };
    let cause = |(fault, hosts): (MissingAdapters, Vec<HostId>)| {
        let severity = if fault.is_rare { Severity::Fail } else { Severity::Warn };
        let seen = unchanged(evidence.record, &hosts, |_, it| {
            it.rdma_ports.iter().filter(|port| port.is_active()).count()
        });
        Observed::of_hosts(fault, Kind::RdmaPort, severity, hosts).during(seen)
    };
    grouped(short.filter(|(_, host)| !explained.contains(host) && !is_another_model(*host)))
        .into_iter()
        .map(cause)
        .collect()
}

fn short_of_ports(record: &Record, class: &HardwareClass) -> Vec<(MissingAdapters, HostId)> {
    let active = |host: &HostId| record.active_adapters(*host).count();
    let Some((Reverse(usual), _)) = commonest(class.hosts.iter().map(|host| Reverse(active(host))))
    else {
        return Vec::new();
    };
    let short: Vec<HostId> =
        class.hosts.iter().copied().filter(|host| active(host) < usual).collect();
    let (some, all) = (short.len(), class.hosts.len());
    let Some(&whole) = class
        .hosts
        .iter()
        .find(|host| active(host) == usual)
        .filter(|_| some > 0 && class.are_exceptions(some, all))
    else {
        return Vec::new();
    };
    let fault = |host: HostId| {
        let missing = &cards(record, whole) - &cards(record, host);
        // Many management cards can do RoCE, so a missing RoCE port need not matter to jobs.
        let infiniband =
            |host| record.active_adapters(host).filter(|it| it.may_be_infiniband()).count();
        let is_needed =
            infiniband(host) < infiniband(whole) || infiniband(whole) == 0 && active(&host) > 0;
        let is_rare = class.is_known() && are_odd(some, all) && is_needed;
        (
            MissingAdapters {
                active: active(&host),
                usual,
                missing: missing.into_iter().collect(),
                is_rare,
            },
            host,
        )
    };
    short.into_iter().map(fault).collect()
}

/// Names cards by PCI address if known, because the devices after a missing one take its name.
fn cards(record: &Record, host: HostId) -> BTreeSet<String> {
    let cards = record.active_adapters(host).map(|rdma| match rdma.adapter.slot.as_str() {
        "" => rdma.device.clone(),
        slot => format!("the adapter at {slot}"),
    });
    cards.collect()
}
