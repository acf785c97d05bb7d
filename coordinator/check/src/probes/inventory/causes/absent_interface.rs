//! `config-drift`: a node lacks a network that other nodes of its class have.

use std::collections::BTreeMap;

use netcheck_core::faults::{Lack, MissingInterface};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::thresholds::are_odd;
use netcheck_core::model::{HardwareClass, HostId, Kind, Severity, grouped};
use netcheck_proto::inventory::Interface;

use super::changes::{named, unchanged};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut lacks = BTreeMap::<HostId, Vec<MissingInterface>>::new();
    for class in &evidence.classes.groups {
        for fabric in &evidence.fabrics {
            let absences = absences(evidence, fabric, class).into_iter();
            for (host, absent) in absences.filter(|(host, _)| !causes.troubles(fabric, *host)) {
                lacks.entry(host).or_default().push(absent);
            }
        }
    }
    let groups = grouped(lacks.into_iter().map(|(host, lacks)| (lacks, host)));
    groups.into_iter().map(|(lacks, hosts)| cause(evidence, &lacks, hosts)).collect()
}

fn absences(
    evidence: &Evidence,
    fabric: &Fabric,
    class: &HardwareClass,
) -> Vec<(HostId, MissingInterface)> {
    let (having, mut lacking): (Vec<HostId>, Vec<HostId>) =
        class.hosts.iter().partition(|host| fabric.end(**host).is_some());
    // Count nodes without an agent as lacking it: they may have been built without it too.
    let (some, all) = (lacking.len() + class.unasked, class.hosts.len() + class.unasked);
    let is_rare = 4 * some < all || class.is_known() && are_odd(some, all);
    let is_wrong =
        !lacking.is_empty() && (is_rare || class.is_known()) && class.are_exceptions(some, all);
    let Some((interface, others)) = is_wrong.then(|| fabric.usual_among(&having)).flatten() else {
        return Vec::new();
    };
    // A node with as many networks as the others may have its rack's own network instead.
    let networks =
        |host: HostId| evidence.fabrics.iter().filter(|it| it.end(host).is_some()).count();
    lacking.retain(|host| is_rare || networks(*host) < networks(having[0]));
    let absent = |host: HostId| {
        let lack = match lack(evidence, interface, host) {
            Lack::Hardware if may_be_renamed(evidence, fabric, host, having[0]) => Lack::Name,
            other => other,
        };
        (
            host,
            MissingInterface {
                net: fabric.net,
                lack,
                interface: interface.into(),
                others,
                is_rare,
            },
        )
    };
    lacking.into_iter().map(absent).collect()
}

fn lack(evidence: &Evidence, name: &str, host: HostId) -> Lack {
    let agent = evidence.record.hosts[host].agent.as_ref();
    // A renamed interface is known by the other networks that it serves.
    let namesakes = evidence.fabrics.iter().filter(|it| it.network.interface == name);
    let renamed = || namesakes.filter_map(|it| it.interface(host)).next();
    let Some(interface) = agent.and_then(|agent| named(&agent.inventory, name)).or_else(renamed)
    else {
        return Lack::Hardware;
    };
    match interface {
        _ if serves_a_network(evidence, host, interface) => Lack::ExtraAddress,
        _ if !interface.is_live() => Lack::Link,
        _ if interface.addresses.is_empty() => Lack::Address,
        _ => Lack::RightAddress,
    }
}

fn serves_a_network(evidence: &Evidence, host: HostId, interface: &Interface) -> bool {
    evidence.fabrics.iter().any(|it| it.end(host).is_some_and(|end| end.index == interface.index))
}

/// Whether an interface of `host` that is in no network leads where `peer`'s on this one does.
fn may_be_renamed(evidence: &Evidence, fabric: &Fabric, host: HostId, peer: HostId) -> bool {
    let (Some(end), Some(theirs)) = (fabric.end(peer), fabric.interface(peer)) else {
        return false;
    };
    let inward = theirs.routes.iter().filter(|route| route.contains(&end.address.addr()));
    evidence.record.hosts[host].agent.iter().flat_map(|it| &it.inventory.interfaces).any(|own| {
        own.is_live()
            && !serves_a_network(evidence, host, own)
            && inward.clone().any(|route| own.routes.contains(route))
    })
}

fn cause(evidence: &Evidence, lacks: &[MissingInterface], hosts: Vec<HostId>) -> Observed {
    let is_known = evidence.classes.class(hosts[0]).is_some_and(HardwareClass::is_known);
    // Where the hardware is unknown, a node without several whole adapters is more likely
    // another model than broken.
    let is_another_model =
        !is_known && lacks.iter().filter(|it| it.lack == Lack::Hardware).count() > 1;
    let is_slight =
        |it: &MissingInterface| matches!(it.lack, Lack::ExtraAddress | Lack::Name) || !it.is_rare;
    let is_harmless = is_another_model || lacks.iter().all(is_slight);
    let severity = if is_harmless { Severity::Warn } else { Severity::Fail };
    let nets = lacks.iter().map(|it| it.net);
    let seen = unchanged(evidence.record, &hosts, |_, inventory| {
        named(inventory, &lacks[0].interface).map(Interface::without_counters)
    });
    Observed::of_hosts(lacks[0].clone(), Kind::ConfigDrift, severity, hosts)
        .on(nets.clone())
        .claiming(nets)
        .during(seen)
}
