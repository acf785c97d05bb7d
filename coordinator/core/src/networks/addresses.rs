//! Which addresses can be part of a network, and which subnet each belongs in.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;
use netcheck_proto::inventory::{Interface, LinkRole};

use super::left_out::{is_host_private, why_left_out};
use super::naming::Naming;
use crate::model::{Agent, Endpoint, HostId, LeftOut, Record, Why};

#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub host: HostId,
    pub agent: &'a Agent,
    pub interface: &'a Interface,
    pub own: IpNet,
    pub subnet: IpNet,
    pub pinned: bool,
    /// The host's name leads to this interface.
    pub is_dialled: bool,
}

impl Address<'_> {
    pub fn end(&self) -> Endpoint {
        Endpoint {
            host: self.host,
            index: self.interface.index,
            interface: self.interface.name.clone(),
            address: self.own,
            subnet: self.subnet,
            mac: self.interface.mac.clone(),
            mtu: self.interface.mtu,
            live: self.interface.is_live(),
            pinned: self.pinned,
            static_peers: 0,
        }
    }

    /// The PCI address of its card, if that is known.
    pub fn slot(&self) -> Option<&str> {
        Some(self.interface.adapter.slot.as_str()).filter(|slot| !slot.is_empty())
    }
}

fn is_dialled(record: &Record, host: HostId, interface: &Interface) -> bool {
    interface.addresses.iter().any(|own| Some(own.addr()) == record.hosts[host].address())
}

/// All of a host's addresses, each in the subnet that the host gave it.
fn all_of(record: &Record, host: HostId) -> impl Iterator<Item = Address<'_>> {
    record.hosts[host].agent.iter().flat_map(move |agent| {
        agent.inventory.interfaces.iter().flat_map(move |interface| {
            let is_dialled = is_dialled(record, host, interface);
            let address = move |own: &IpNet| Address {
                host,
                agent,
                interface,
                own: *own,
                subnet: own.trunc(),
                pinned: false,
                is_dialled,
            };
            interface.addresses.iter().map(address)
        })
    })
}

/// The host's addresses on interfaces that are not left out.
pub fn of_host<'a>(
    record: &'a Record,
    host: HostId,
    naming: &'a Naming,
) -> impl Iterator<Item = Address<'a>> {
    all_of(record, host)
        .filter(|it| why_left_out(naming, it.agent, it.interface, it.is_dialled).is_none())
}

/// The nodes' addresses that lead to other hosts, each in the subnet that most of its
/// peers would put it in.
pub fn usable<'a>(record: &'a Record, naming: &'a Naming) -> Vec<Address<'a>> {
    let mut all: Vec<_> =
        record.agents().flat_map(|(host, _)| of_host(record, host, naming)).collect();
    let repeated = repeated_subnets(&all);
    all.retain(|address| !repeated.contains(&address.subnet));

    let mut holders = HashMap::<IpNet, BTreeSet<HostId>>::new();
    for address in &all {
        holders.entry(address.subnet).or_default().insert(address.host);
    }
    let lengths: BTreeSet<u8> = holders.keys().map(IpNet::prefix_len).collect();
    for address in all.iter_mut().filter(|it| it.interface.role != LinkRole::Loopback) {
        // A host in both of two nested subnets is there by design.
        // Otherwise the odd one out has a wrong netmask.
        let around = lengths
            .iter()
            .filter_map(|length| Some(IpNet::new(address.own.addr(), *length).ok()?.trunc()));
        let candidates = around.filter_map(|subnet| Some((subnet, holders.get(&subnet)?)));
        let candidates = candidates
            .filter(|(subnet, hosts)| *subnet == address.subnet || !hosts.contains(&address.host));
        if let Some((subnet, _)) = candidates.rev().max_by_key(|(_, hosts)| hosts.len()) {
            address.subnet = subnet;
        }
    }

    let mut interfaces = HashMap::<(HostId, IpNet), BTreeSet<u32>>::new();
    all.retain(|it| interfaces.entry((it.host, it.subnet)).or_default().insert(it.interface.index));
    for address in &mut all {
        address.pinned = interfaces[&(address.host, address.subnet)].len() > 1;
    }
    all
}

/// Subnets in which every address is on several hosts: a private bridge, or a link to a BMC.
fn repeated_subnets(addresses: &[Address]) -> BTreeSet<IpNet> {
    let mut all: Vec<_> = addresses.iter().map(|it| (it.subnet, it.own.addr(), it.host)).collect();
    all.sort_unstable();
    all.dedup();
    let subnets = all.chunk_by(|a, b| a.0 == b.0);
    let repeated =
        subnets.filter(|own| own.chunk_by(|a, b| a.1 == b.1).all(|hosts| hosts.len() >= 2));
    repeated.map(|own| own[0].0).collect()
}

fn repeated_in(record: &Record) -> BTreeSet<IpNet> {
    let all = record.agents().flat_map(|(host, _)| all_of(record, host));
    repeated_subnets(&all.filter(|it| !is_host_private(it.interface)).collect::<Vec<_>>())
}

/// The interfaces with an address that are on none of the record's networks.
pub fn unused(record: &Record, naming: &Naming) -> Vec<LeftOut> {
    let repeated = repeated_in(record);
    let mut all = BTreeMap::<(Why, &str), Vec<HostId>>::new();
    for (host, agent) in record.agents() {
        let is_used = |interface: &Interface| {
            record
                .networks
                .iter()
                .any(|it| it.end(host).is_some_and(|end| end.index == interface.index))
        };
        for interface in
            agent.inventory.interfaces.iter().filter(|it| !it.addresses.is_empty() && !is_used(it))
        {
            let is_repeated = interface.addresses.iter().any(|own| repeated.contains(&own.trunc()));
            let why = why_left_out(naming, agent, interface, is_dialled(record, host, interface))
                .unwrap_or(if is_repeated { Why::Repeated } else { Why::Unshared });
            all.entry((why, &interface.name)).or_default().push(host);
        }
    }
    all.into_iter()
        .map(|((why, name), hosts)| LeftOut { interface: name.into(), why, hosts })
        .collect()
}
