//! Finds the networks in the inventories.

mod addresses;
mod naming;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use addresses::private_bridges;
use addresses::{Address, usable};
use ipnet::IpNet;
use naming::matches_any;
pub use naming::{Named, Naming};
use netcheck_proto::inventory::Interface;

use crate::model::statistics;
use crate::model::{Endpoint, HostId, Network, Record};
pub use crate::released::networks::*;

/// No real node has more; an inventory that claims more cannot make the check explode.
const NETWORKS: usize = 64;

impl Named {
    fn holds(&self, address: &Address) -> bool {
        (self.subnets.is_empty()
            || self.subnets.iter().any(|subnet| subnet.contains(&address.own.addr())))
            && (self.interfaces.is_empty()
                || matches_any(&self.interfaces, &address.interface.name))
    }
}

/// Addresses that belong together, at most one for each host.
struct Group<'a> {
    name: Option<String>,
    interface: &'a str,
    members: BTreeMap<HostId, Address<'a>>,
    subnets: BTreeSet<IpNet>,
}

impl<'a> Group<'a> {
    /// Where a host has several of `addresses`, the one on the usual interface stands for it.
    fn new(name: Option<String>, addresses: Vec<Address<'a>>) -> Option<Self> {
        let (interface, _) =
            statistics::commonest(addresses.iter().map(|address| address.interface.name.as_str()))?;
        let rank =
            |address: &Address| (address.interface.name == interface, address.interface.is_live());
        let mut members = BTreeMap::<HostId, Address>::new();
        for address in addresses {
            if members.get(&address.host).is_none_or(|held| rank(&address) > rank(held)) {
                members.insert(address.host, address);
            }
        }
        let subnets = members.values().map(|address| address.subnet).collect();
        Some(Self { name, interface, members, subnets })
    }

    fn is_ipv6(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.addr().is_ipv6())
    }

    /// Most of its hosts have a route to `other` through their interface in this group.
    fn routes_to(&self, other: &Group) -> bool {
        let Some(target) = other.members.values().next() else { return false };
        let asked = self.members.values().take(9);
        2 * asked.clone().filter(|address| routes(address.interface, target.own.addr())).count()
            > asked.count()
    }

    /// On a routed fabric each rack or host has its own subnet, on interfaces of the same name.
    fn continues(&self, other: &Group) -> bool {
        self.interface == other.interface
            && self.is_ipv6() == other.is_ipv6()
            && !other.members.keys().any(|host| self.members.contains_key(host))
            && (self.routes_to(other) || other.routes_to(self))
    }
}

pub fn routes(interface: &Interface, address: std::net::IpAddr) -> bool {
    interface.routes.iter().any(|route| route.contains(&address))
}

/// The networks that two or more of the record's nodes share.
pub fn find(record: &Record, naming: &Naming) -> Vec<Network> {
    let mut rest = usable(record, naming);
    let mut groups = Vec::new();
    for named in &naming.named {
        let (held, others): (Vec<_>, _) =
            rest.into_iter().partition(|address| named.holds(address));
        rest = others;
        // One family to a network: any other is found by itself.
        let ipv6 = held.iter().all(|address| address.own.addr().is_ipv6());
        let (held, other_family): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|it| it.own.addr().is_ipv6() == ipv6);
        rest.extend(other_family);
        groups.extend(Group::new(Some(named.name.clone()), held));
    }
    groups.extend(join_routed(by_subnet(rest)));
    groups.retain(|group| group.members.len() >= 2 || record.agents().count() == 1);
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    groups.truncate(NETWORKS);
    groups.sort_by_key(|group| (group.subnets.first().copied(), group.interface));

    let mut networks = Vec::<Network>::new();
    for group in &groups {
        let mut id = id_of(group, &groups);
        if let Some(subnet) =
            group.subnets.first().filter(|_| networks.iter().any(|network| network.id == id))
        {
            id = format!("{id}:{subnet}");
        }
        networks.push(Network {
            id,
            interface: group.interface.into(),
            subnets: group.subnets.iter().copied().collect(),
            ends: group.members.values().map(Address::end).collect(),
            controller: controller_end(record, naming, group),
        });
    }
    networks
}

/// One group for each subnet or, where two or more hosts have several interfaces in it, for each rail.
fn by_subnet(addresses: Vec<Address<'_>>) -> Vec<Group<'_>> {
    let mut subnets = BTreeMap::<IpNet, Vec<Address>>::new();
    for address in addresses {
        subnets.entry(address.subnet).or_default().push(address);
    }
    let mut groups = Vec::new();
    for addresses in subnets.into_values() {
        let hosts = |addresses: &mut dyn Iterator<Item = &Address>| {
            addresses.map(|it| it.host).collect::<BTreeSet<_>>().len()
        };
        let railed = hosts(&mut addresses.iter().filter(|address| address.pinned));
        if railed < 2 {
            groups.extend(Group::new(None, addresses));
            continue;
        }
        let mut rails = BTreeMap::<&str, Vec<Address>>::new();
        for address in &addresses {
            rails.entry(&address.interface.name).or_default().push(*address);
        }
        // A host with one interface here, named like no rail, goes with the fullest rail that it is not on.
        let (strays, mut rails): (Vec<_>, Vec<_>) =
            rails.into_values().partition(|rail| hosts(&mut rail.iter()) < 2);
        rails.sort_by_key(|rail| std::cmp::Reverse(rail.len()));
        for stray in strays.into_iter().flatten() {
            if let Some(rail) =
                rails.iter_mut().find(|rail| rail.iter().all(|address| address.host != stray.host))
            {
                rail.push(stray);
            }
        }
        if rails.is_empty() {
            rails.push(addresses);
        }
        groups.extend(rails.into_iter().filter_map(|rail| Group::new(None, rail)));
    }
    groups
}

fn join_routed(mut groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    // In a rack of two with one renamed interface, only the other racks can tell which name is usual.
    let mut uses = BTreeMap::<&str, usize>::new();
    for address in groups.iter().flat_map(|group| group.members.values()) {
        *uses.entry(&address.interface.name).or_default() += 1;
    }
    for group in &mut groups {
        let names = group.members.values().map(|address| address.interface.name.as_str());
        let usual = statistics::commonest(names.map(|name| (std::cmp::Reverse(uses[name]), name)));
        group.interface = usual.map_or(group.interface, |((_, name), _)| name);
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    let mut joined = Vec::<Group>::new();
    for group in groups {
        match joined.iter_mut().take(4 * NETWORKS).find(|network| network.continues(&group)) {
            Some(network) => {
                network.members.extend(group.members);
                network.subnets.extend(group.subnets);
            }
            None => joined.push(group),
        }
    }
    joined
}

fn id_of(group: &Group, all: &[Group]) -> String {
    let is_unique = |subnet| all.iter().filter(|other| other.subnets.contains(subnet)).count() == 1;
    match (&group.name, group.subnets.first()) {
        (Some(name), _) => name.clone(),
        (None, Some(subnet)) if group.subnets.len() == 1 && is_unique(subnet) => subnet.to_string(),
        _ => group.interface.into(),
    }
}

/// The controller's address in one of the group's subnets or, failing that, one with routes both ways.
fn controller_end(record: &Record, naming: &Naming, group: &Group) -> Option<Endpoint> {
    let host = record.controller.filter(|host| !record.hosts[*host].in_job)?;
    let agent = record.hosts[host].agent.as_ref()?;
    let node = group.members.values().next()?;
    let own: Vec<Address> = addresses::of_host(host, &agent.inventory, naming).collect();
    let on_link = own.iter().filter_map(|address| {
        Some(Address {
            subnet: *group.subnets.iter().find(|subnet| subnet.contains(&address.own.addr()))?,
            ..*address
        })
    });
    let routed = own.iter().find(|address| {
        let dialled = address.own.addr() == agent.address
            && record.hosts[node.host].address() == Some(node.own.addr());
        // A default route leads anywhere, so it counts only on the way that was seen to work.
        let leads = |from: &Address, to: &Address| {
            from.interface
                .routes
                .iter()
                .any(|route| route.contains(&to.own.addr()) && (dialled || route.prefix_len() > 0))
        };
        (dialled || address.interface.name == group.interface)
            && leads(address, node)
            && leads(node, address)
    });
    on_link
        .min_by_key(|address| address.interface.name != group.interface)
        .or(routed.copied())
        .map(|address| address.end())
}
