//! What changed between two readings of a host:
//! `flapping` for a carrier, `config-drift` for an address.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netcheck_core::faults::{AddressChanged, CarrierDropped};
use netcheck_core::infer::blame::Span;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::pair::Pair;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Agent, HostId, Kind, Record, Severity, grouped};
use netcheck_proto::inventory::{Interface, Inventory};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let read_again: Vec<_> = record.agents().filter(|(_, agent)| agent.later.is_some()).collect();
    let mut causes = Vec::new();
    for fabric in &evidence.fabrics {
        let on_fabric = |cause: Observed| {
            let read_ms = cause
                .hosts
                .iter()
                .filter_map(|host| Some(record.hosts[*host].agent.as_ref()?.later.as_ref()?.at_ms));
            let seen = Span::of(read_ms);
            cause.on([fabric.net]).claiming([fabric.net]).during(seen)
        };
        let drops = read_again.iter().filter_map(|(host, _)| {
            Some((*host, drops(fabric.interface(*host)?, fabric.latest_interface(*host)?)?))
        });
        let drops: BTreeMap<HostId, u32> = drops.collect();
        let cut = if drops.is_empty() { BTreeSet::new() } else { still_down(fabric) };
        let back = drops.iter().filter(|(host, _)| !cut.contains(host));
        let dropped = grouped(back.map(|(host, drops)| (*drops, *host)));
        let others = read_again.iter().filter(|(host, _)| !drops.contains_key(host));
        let moved = grouped(
            others.filter_map(|(host, agent)| Some((address_change(fabric, *host, agent)?, *host))),
        );
        let dropped = dropped.into_iter().map(|(drops, hosts)| {
            Observed::of_hosts(CarrierDropped { drops }, Kind::Flapping, Severity::Warn, hosts)
        });
        let moved = moved.into_iter().map(|(fault, hosts)| {
            let severity = if fault.after.is_some() { Severity::Warn } else { Severity::Fail };
            Observed::of_hosts(fault, Kind::ConfigDrift, severity, hosts)
        });
        causes.extend(dropped.chain(moved).map(on_fabric));
    }
    causes
}

/// The hosts whose link is down now, however often it came back before.
fn still_down(fabric: &Fabric) -> BTreeSet<HostId> {
    let is_cut =
        |(ends, pair): &(_, &Pair)| fabric.shows(Symptom::NoEcho, *ends, pair) == Some(true);
    let ends = fabric.all_pairs().filter(is_cut).flat_map(|((a, b), _)| [a, b]);
    ends.filter(|host| fabric.is_link_down(*host)).collect()
}

/// How often the link was down, if it has come back at least once.
fn drops(first: &Interface, later: &Interface) -> Option<u32> {
    let changes = later.carrier_changes.saturating_sub(first.carrier_changes);
    let has_come_back = changes >= 2 || !first.is_live() && later.is_live();
    has_come_back.then(|| changes.saturating_add(u32::from(!first.is_live())).div_ceil(2).max(1))
}

fn address_change(fabric: &Fabric, host: HostId, agent: &Agent) -> Option<AddressChanged> {
    let interface = named(agent.latest_inventory(), fabric.interface_of(host))?;
    let is_here =
        |address: &IpAddr| fabric.network.subnets.iter().any(|subnet| subnet.contains(address));
    let mut addresses = interface.addresses.iter().map(|own| own.addr());
    let before = fabric.end(host).map(|end| end.address.addr());
    let after =
        addresses.clone().find(|own| Some(*own) == before).or_else(|| addresses.find(is_here));
    let was_there = after
        .is_some_and(|address| before.is_none() && agent.inventory.holder_of(address).is_some());
    // A link that is down may have lost its address for that reason alone.
    (interface.is_live() && before != after && !was_there)
        .then_some(AddressChanged { before, after })
}

pub fn named<'a>(inventory: &'a Inventory, interface: &str) -> Option<&'a Interface> {
    inventory.interfaces.iter().find(|it| it.name == interface)
}

/// For how long all of `hosts` are known to have kept the same `part` of their inventories.
pub fn unchanged<T: PartialEq>(
    record: &Record,
    hosts: &[HostId],
    part: impl Fn(HostId, &Inventory) -> T,
) -> Span {
    let until = |host: &HostId| {
        let agent = record.hosts[*host].agent.as_ref()?;
        let later = agent.later.as_ref()?;
        (part(*host, &agent.inventory) == part(*host, &later.inventory)).then_some(later.at_ms)
    };
    Span::of([record.connected_ms].into_iter().chain(hosts.iter().map(until).min().flatten()))
}

/// Like [`unchanged`], for the hosts' interfaces on one network.
pub fn unchanged_on(fabric: &Fabric, hosts: &[HostId]) -> Span {
    unchanged(fabric.record, hosts, |host, inventory| {
        named(inventory, fabric.interface_of(host)).map(Interface::without_counters)
    })
}
