//! Networks and switches, as far as the checked nodes are concerned.

use std::collections::HashMap;

use ipnet::IpNet;
use netcheck_proto::calls::Source;
use netcheck_proto::inventory::Mac;
use serde::{Deserialize, Serialize};

use super::ids::HostId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    /// The subnet, if that identifies the network; otherwise a name.
    pub id: String,
    /// What most nodes call their interface on it.
    pub interface: String,
    pub subnets: Vec<IpNet>,
    /// One for each node that has the network, by ascending host.
    pub ends: Vec<Endpoint>,
    /// The controller's end, if the controller is not a node.
    pub controller: Option<Endpoint>,
}

impl Network {
    pub fn end(&self, host: HostId) -> Option<&Endpoint> {
        let node = self
            .ends
            .binary_search_by_key(&host, |end| end.host)
            .ok()
            .map(|place| &self.ends[place]);
        node.or(self.controller.as_ref().filter(|end| end.host == host))
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.ends.iter().map(|end| end.host)
    }

    /// Each end, with the number of others that it reaches without a router.
    pub fn on_link_peers(&self) -> impl Iterator<Item = (&Endpoint, usize)> {
        let mut sizes = HashMap::new();
        self.ends.iter().for_each(|end| *sizes.entry(end.subnet).or_insert(0) += 1);
        self.ends.iter().map(move |end| (end, sizes[&end.subnet] - 1))
    }

    /// Like [`Self::on_link_peers`], less the peers that have static neighbour entries.
    pub fn peers_to_resolve(&self) -> impl Iterator<Item = (&Endpoint, usize)> {
        self.on_link_peers().map(|(end, peers)| (end, peers.saturating_sub(end.static_peers)))
    }

    pub fn is_ipv6(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.addr().is_ipv6())
    }
}

/// A host's interface and address on a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: HostId,
    pub index: u32,
    pub interface: String,
    /// The address with the prefix length that the host gave it.
    pub address: IpNet,
    /// The subnet that most peers use, which differs if the host's netmask is wrong.
    pub subnet: IpNet,
    pub mac: Mac,
    pub mtu: u32,
    /// Up, with a carrier.
    pub live: bool,
    /// The host has another interface in this subnet.
    pub pinned: bool,
    /// How many on-link peers have a static neighbour entry on this host.
    #[serde(default)]
    pub static_peers: usize,
}

/// An interface with an address that is on no network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub interface: String,
    pub why: Why,
    pub hosts: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Why {
    Ignored,
    Tunnel,
    Bmc,
    /// The link ends inside the host.
    Internal,
    /// A container or VM manager created the interface.
    Private,
    /// Other nodes have the same address.
    Repeated,
    /// No other checked node shares a subnet or routes with it.
    Unshared,
}

impl Endpoint {
    pub fn source(&self) -> Source {
        Source { interface: self.index, address: self.address.addr(), pinned: self.pinned }
    }

    /// Whether the two ends reach each other without a router.
    pub fn shares_link(&self, other: &Endpoint) -> bool {
        self.subnet == other.subnet
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub name: String,
    /// 0 for a leaf.
    pub level: u32,
    /// The checked nodes below it, ascending.
    pub members: Vec<HostId>,
    /// How many nodes the topology puts below it, checked or not.
    pub size: usize,
    /// The id or interface name of the network that the topology was tied to.
    pub network: Option<String>,
}
