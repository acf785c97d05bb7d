//! A network while it is being assembled from addresses.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use super::addresses::Address;
use crate::model::{Endpoint, HostId, statistics};

/// Addresses that belong together, at most one for each host.
pub struct Group<'a> {
    pub name: Option<String>,
    pub interface: &'a str,
    pub members: BTreeMap<HostId, Address<'a>>,
    pub subnets: BTreeSet<IpNet>,
}

impl<'a> Group<'a> {
    /// Where a host has several of `addresses`, the one on the usual interface stands for it.
    pub fn new(name: Option<String>, addresses: Vec<Address<'a>>) -> Option<Self> {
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

    pub fn is_ipv6(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.addr().is_ipv6())
    }

    /// The groups share no host, and so could be two parts of one network.
    pub fn is_apart_from(&self, other: &Group) -> bool {
        self.is_ipv6() == other.is_ipv6()
            && !other.members.keys().any(|host| self.members.contains_key(host))
    }

    pub fn shares_a_slot_with(&self, other: &Group) -> bool {
        let [own, other] = [self, other]
            .map(|it| it.members.values().next().and_then(|it| it.slot().map(str::to_owned)));
        own.is_some() && own == other
    }

    pub fn absorb(&mut self, other: Self) {
        self.members.extend(other.members);
        self.subnets.extend(other.subnets);
    }

    pub fn ends(&self) -> Vec<Endpoint> {
        let mut links = HashMap::<IpNet, Vec<IpAddr>>::new();
        self.members
            .values()
            .for_each(|it| links.entry(it.subnet).or_default().push(it.own.addr()));
        links.values_mut().for_each(|addresses| addresses.sort_unstable());
        let end = |address: &Address| {
            let peers = &links[&address.subnet];
            let covered = address.interface.static_neighbours.iter().map(|range| {
                let within = peers
                    .partition_point(|peer| *peer <= range.last)
                    .saturating_sub(peers.partition_point(|peer| *peer < range.first));
                let own = usize::from((range.first..=range.last).contains(&address.own.addr()));
                (within - own).min(range.entries as usize)
            });
            Endpoint { static_peers: covered.sum(), ..address.end() }
        };
        self.members.values().map(end).collect()
    }
}
