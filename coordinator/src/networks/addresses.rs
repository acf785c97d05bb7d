//! Which addresses can be part of a network, and which subnet each belongs in.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;
use netcheck_proto::inventory::{Interface, InterfaceKind, Inventory};

use super::naming::{Naming, matches_any};
use crate::model::{Endpoint, HostId, Record};

/// What container and VM managers call the interfaces that they make.
const PRIVATE_NAMES: [&str; 12] = [
    "docker*",
    "br-????????????",
    "virbr*",
    "podman*",
    "cni*",
    "lxcbr*",
    "lxdbr*",
    "incusbr*",
    "flannel*",
    "kube-*",
    "cilium_*",
    "vboxnet*",
];

impl Naming {
    pub fn ignores(&self, interface: &Interface) -> bool {
        matches_any(&self.ignored, &interface.name) || is_host_private(interface)
    }
}

#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub host: HostId,
    pub interface: &'a Interface,
    pub own: IpNet,
    pub subnet: IpNet,
    pub pinned: bool,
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
        }
    }
}

pub fn is_host_private(interface: &Interface) -> bool {
    matches_any(&PRIVATE_NAMES, &interface.name)
}

/// A host's addresses on interfaces that count, each in the subnet that the host gave it.
pub fn of_host<'a>(
    host: HostId,
    inventory: &'a Inventory,
    naming: &'a Naming,
) -> impl Iterator<Item = Address<'a>> {
    let interfaces =
        inventory.interfaces.iter().filter(|it| !it.addresses.is_empty() && !naming.ignores(it));
    interfaces.flat_map(move |interface| {
        interface.addresses.iter().map(move |own| Address {
            host,
            interface,
            own: *own,
            subnet: own.trunc(),
            pinned: false,
        })
    })
}

/// The nodes' addresses that lead to other hosts, each in the subnet that most of its peers would put it in.
pub fn usable<'a>(record: &'a Record, naming: &'a Naming) -> Vec<Address<'a>> {
    let mut all: Vec<_> =
        record.agents().flat_map(|(host, agent)| of_host(host, &agent.inventory, naming)).collect();
    let repeated = repeated_subnets(&all);
    all.retain(|address| !repeated.contains(&address.subnet));

    let mut holders = HashMap::<IpNet, BTreeSet<HostId>>::new();
    for address in &all {
        holders.entry(address.subnet).or_default().insert(address.host);
    }
    let lengths: BTreeSet<u8> = holders.keys().map(IpNet::prefix_len).collect();
    for address in &mut all {
        // A host that is in both of two nested subnets means to be; otherwise the odd one out has a wrong netmask.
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

/// Subnets in which no host has an address of its own: a private bridge, or a link to a BMC.
fn repeated_subnets(addresses: &[Address]) -> BTreeSet<IpNet> {
    let mut subnets = HashMap::<IpNet, HashMap<IpAddr, BTreeSet<HostId>>>::new();
    for address in addresses {
        subnets
            .entry(address.subnet)
            .or_default()
            .entry(address.own.addr())
            .or_default()
            .insert(address.host);
    }
    let is_repeated = |holders: &HashMap<IpAddr, BTreeSet<HostId>>| {
        holders.values().all(|hosts| hosts.len() >= 2)
    };
    subnets
        .into_iter()
        .filter(|(_, holders)| is_repeated(holders))
        .map(|(subnet, _)| subnet)
        .collect()
}

/// The bridges that lead nowhere but that MPI may still pick, by name, with the nodes that have them.
pub fn private_bridges(record: &Record) -> BTreeMap<&str, Vec<HostId>> {
    let naming = Naming::default();
    let all: Vec<_> = record
        .agents()
        .flat_map(|(host, agent)| of_host(host, &agent.inventory, &naming))
        .collect();
    let repeated = repeated_subnets(&all);
    let mut bridges = BTreeMap::<&str, Vec<HostId>>::new();
    for (host, agent) in record.agents() {
        for interface in
            agent.inventory.interfaces.iter().filter(|it| it.up && !it.addresses.is_empty())
        {
            let same_everywhere =
                interface.addresses.iter().any(|own| repeated.contains(&own.trunc()));
            if is_host_private(interface)
                || same_everywhere && interface.kind != InterfaceKind::Other
            {
                bridges.entry(&interface.name).or_default().push(host);
            }
        }
    }
    bridges
}
