//! Finds the networks in the inventories.

mod addresses;
mod group;
pub mod infiniband;
pub mod leaves;
mod left_out;
mod naming;
mod rails;
mod routed;

#[cfg(test)]
mod tests;

use addresses::{Address, usable};
use group::Group;
pub use naming::{Named, Naming};
use netcheck_proto::inventory::Interface;

use crate::model::{ByNet, Endpoint, Network, Record};

/// No real node has more. The cap keeps a false inventory from overloading the check.
const NETWORKS: usize = 64;

/// Fills in the record's networks, and what is left out of them.
pub fn survey(record: &mut Record, naming: &Naming) {
    record.networks = find(record, naming);
    record.left_out = addresses::unused(record, naming);
}

pub fn routes(interface: &Interface, address: std::net::IpAddr) -> bool {
    interface.routes.iter().any(|route| route.contains(&address))
}

/// The networks that two or more of the record's nodes share.
pub fn find(record: &Record, naming: &Naming) -> ByNet<Network> {
    let mut rest = usable(record, naming);
    let mut groups = Vec::new();
    for named in &naming.named {
        let (held, others): (Vec<_>, _) =
            rest.into_iter().partition(|address| named.holds(address.interface, &address.own));
        rest = others;
        // A network has one address family. Addresses of the other are grouped separately.
        let ipv6 = held.iter().all(|address| address.own.addr().is_ipv6());
        let (held, other_family): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|it| it.own.addr().is_ipv6() == ipv6);
        rest.extend(other_family);
        groups.extend(Group::new(Some(named.name.clone()), held));
    }
    groups.extend(routed::join(rails::by_subnet(rest)));
    // A node that is checked alone is judged on all that it has, whatever its
    // borrowed witnesses lack.
    let asked: Vec<_> = record
        .agents()
        .map(|(host, _)| host)
        .filter(|host| !record.hosts[*host].borrowed)
        .collect();
    groups.retain(|group| {
        group.members.len() >= 2 || matches!(&asked[..], [only] if group.members.contains_key(only))
    });
    groups.sort_by_key(|group| std::cmp::Reverse(group.members.len()));
    groups.truncate(NETWORKS);
    groups.sort_by_key(|group| (group.subnets.first().copied(), group.interface));

    let mut networks = ByNet::<Network>::new();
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
            ends: group.ends(),
            controller: controller_end(record, naming, group),
        });
    }
    networks
}

fn id_of(group: &Group, all: &[Group]) -> String {
    let is_unique = |subnet| all.iter().filter(|other| other.subnets.contains(subnet)).count() == 1;
    match (&group.name, group.subnets.first()) {
        (Some(name), _) => name.clone(),
        (None, Some(subnet)) if group.subnets.len() == 1 && is_unique(subnet) => subnet.to_string(),
        _ => group.interface.into(),
    }
}

/// The controller's address in one of the group's subnets or, failing that, one
/// with routes in both directions.
fn controller_end(record: &Record, naming: &Naming, group: &Group) -> Option<Endpoint> {
    let host = record.controller.filter(|host| !record.hosts[*host].in_job)?;
    let agent = record.hosts[host].agent.as_ref()?;
    let node = group.members.values().next()?;
    let own: Vec<Address> = addresses::of_host(record, host, naming).collect();
    let on_link = own.iter().filter_map(|address| {
        Some(Address {
            subnet: *group.subnets.iter().find(|subnet| subnet.contains(&address.own.addr()))?,
            ..*address
        })
    });
    let routed = own.iter().find(|address| {
        let dialled = address.own.addr() == agent.address
            && record.hosts[node.host].address() == Some(node.own.addr());
        // A default route leads anywhere, so it counts only on a path that was seen to work.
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
