//! `config-drift`: a working interface whose name or speed differs from its hardware class.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{Fault, Renamed, SlowerLink};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::are_odd;
use netcheck_core::model::{Endpoint, HardwareClass, HostId, Kind, Severity, grouped};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    // These causes already explain a slower link.
    let reasons = causes
        .0
        .iter()
        .filter(|it| it.kind == Kind::RdmaPort || matches!(it.fault, Fault::DeadMember(_)));
    let explained: BTreeSet<HostId> =
        reasons.flat_map(|cause| cause.hosts.iter().copied()).collect();
    let mut found = Vec::new();
    for fabric in &evidence.fabrics {
        found.extend(
            evidence.classes.groups.iter().flat_map(|class| slower(fabric, class, &explained)),
        );
    }
    found.extend(evidence.fabrics.iter().flat_map(|fabric| renamed(evidence, fabric)));
    found
}

/// Only a rare name warns: other models, generations and racks have other names by design.
fn renamed(evidence: &Evidence, fabric: &Fabric) -> Vec<Observed> {
    let ends = &fabric.network.ends;
    if ends.iter().all(|end| end.interface == fabric.network.interface) {
        return Vec::new();
    }
    let whole_racks = in_racks_of_one_name(fabric);
    let mut odd = Vec::new();
    for class in &evidence.classes.groups {
        let Some((usual, all)) = fabric.usual_among(&class.hosts) else { continue };
        let own = class.hosts.iter().filter_map(|host| fabric.end(*host));
        let is_stray = |end: &Endpoint| end.interface != usual && !whole_racks.contains(&end.host);
        let are_rare = are_odd(own.clone().filter(|end| is_stray(end)).count(), all);
        odd.extend(own.filter_map(|end| {
            match are_rare && is_stray(end) {
                true => Some(((Severity::Warn, usual), end.host)),
                false => (end.interface != fabric.network.interface)
                    .then_some(((Severity::Info, &fabric.network.interface), end.host)),
            }
        }));
    }
    odd.sort_unstable();
    let cause = |((severity, usual), hosts): ((Severity, &str), Vec<HostId>)| {
        let others = grouped(hosts.iter().map(|host| (fabric.interface_of(*host).into(), *host)));
        Observed::of_hosts(
            Renamed { usual: usual.into(), others },
            Kind::ConfigDrift,
            severity,
            hosts,
        )
        .on([fabric.net])
    };
    grouped(odd).into_iter().map(cause).collect()
}

/// On a routed network, the nodes whose whole subnet or leaf uses one interface name.
fn in_racks_of_one_name(fabric: &Fabric) -> BTreeSet<HostId> {
    let ends = fabric.network.ends.iter().filter(|_| fabric.network.subnets.len() > 1);
    let subnets = grouped(ends.clone().map(|end| (end.subnet, end.host))).into_values();
    let leaves = grouped(ends.filter_map(|end| Some((fabric.layout.leaf(end.host)?, end.host))))
        .into_values();
    let agrees = |rack: &Vec<HostId>| {
        rack.len() >= 2
            && rack.iter().all(|host| fabric.interface_of(*host) == fabric.interface_of(rack[0]))
    };
    subnets.chain(leaves).filter(agrees).flatten().collect()
}

fn slower(fabric: &Fabric, class: &HardwareClass, explained: &BTreeSet<HostId>) -> Vec<Observed> {
    let mut by_card = BTreeMap::<Option<&str>, Vec<(HostId, u32)>>::new();
    for &host in &class.hosts {
        let live = fabric.interface(host).filter(|it| it.is_live());
        if let Some((interface, speed)) = live.and_then(|it| Some((it, it.speed_mbit?))) {
            let card = fabric.record.hosts[host]
                .agent
                .as_ref()
                .map(|agent| &agent.port_of(interface).adapter);
            by_card
                .entry(card.map(|it| it.model.as_str()).filter(|model| !model.is_empty()))
                .or_default()
                .push((host, speed));
        }
    }
    let cause = |speeds: Vec<(HostId, u32)>| {
        let all = || speeds.iter().map(|(_, speed)| *speed);
        let standard = class.standard(all().collect());
        let usual = standard.or_else(|| Some(commonest(all())?.0))?;
        let slow = speeds
            .iter()
            .copied()
            .filter(|(host, speed)| *speed < usual && !explained.contains(host));
        let (hosts, slow): (Vec<HostId>, Vec<u32>) = slow.unzip();
        let is_wrong = standard.is_some() || are_odd(hosts.len(), speeds.len());
        let severity = if is_wrong { Severity::Warn } else { Severity::Info };
        let fault = SlowerLink { slowest: slow.into_iter().min()?, usual };
        Some(Observed::of_hosts(fault, Kind::ConfigDrift, severity, hosts).on([fabric.net]))
    };
    by_card.into_values().filter_map(cause).collect()
}
