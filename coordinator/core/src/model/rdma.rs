//! The RDMA ports of a host that are to be judged.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_proto::inventory::RdmaPort;

use super::ids::HostId;
use super::patterns::matches_any;
use super::record::Record;
use super::statistics::commonest;
use super::{NetId, Network, Rail};

/// A pattern may name the device, as `mlx5_0` does, or one port of it, as `mlx5_0:1` does.
pub fn matches_port(patterns: &[String], port: &RdmaPort) -> bool {
    matches_any(patterns, &port.device) || matches_any(patterns, &port.label())
}

impl Record {
    pub fn all_rdma_ports(&self, host: HostId) -> impl Iterator<Item = &RdmaPort> + Clone {
        self.hosts[host].agent.iter().flat_map(|agent| &agent.inventory.rdma_ports)
    }

    /// The host's RDMA ports, less those that the config ignores.
    pub fn rdma_ports(&self, host: HostId) -> impl Iterator<Item = &RdmaPort> + Clone {
        self.all_rdma_ports(host).filter(|it| !matches_port(&self.policy.ignored_rdma_ports, it))
    }

    pub fn active_rdma_ports(&self, host: HostId) -> impl Iterator<Item = &RdmaPort> + Clone {
        self.rdma_ports(host).filter(|it| it.is_active())
    }

    /// The active ports that count as hardware. A host's virtual functions come and go with its guests.
    pub fn active_adapters(&self, host: HostId) -> impl Iterator<Item = &RdmaPort> + Clone {
        let has_physical = self.rdma_ports(host).any(|it| !it.is_virtual);
        self.active_rdma_ports(host).filter(move |it| !(has_physical && it.is_virtual))
    }
}

impl Record {
    /// An IP network, or one that has only RDMA.
    pub fn network(&self, net: NetId) -> &Network {
        self.networks.get(net).unwrap_or_else(|| &self.rdma.networks[net.0 - self.networks.len()])
    }

    pub fn all_networks(&self) -> impl Iterator<Item = &Network> {
        self.networks.iter().chain(&self.rdma.networks)
    }

    pub fn rail(&self, net: NetId) -> Option<&Rail> {
        self.rdma.rails.iter().find(|rail| rail.net == net)
    }
}

/// Tells which RDMA ports of a class's nodes correspond. A spare card shifts the devices' names,
/// so the PCI slot counts first; in a cloud each guest has slots of its own, and the name counts.
pub struct PortPlaces<'a> {
    record: &'a Record,
    /// For each slot and port that several nodes have, its usual label.
    labels: BTreeMap<(&'a str, u32), String>,
}

impl<'a> PortPlaces<'a> {
    pub fn of(record: &'a Record, hosts: &[HostId]) -> Self {
        let ports = hosts
            .iter()
            .flat_map(|host| record.rdma_ports(*host))
            .filter(|it| !it.adapter.slot.is_empty());
        let mut all = BTreeMap::<_, Vec<String>>::new();
        ports.for_each(|it| {
            all.entry((it.adapter.slot.as_str(), it.port)).or_default().push(it.label())
        });
        let shared = all.into_iter().filter(|(_, labels)| labels.len() > 1);
        let mut labels: BTreeMap<_, String> =
            shared.filter_map(|(slot, labels)| Some((slot, commonest(labels)?.0))).collect();
        // Slots that share a usual name are of different models, or say nothing.
        let mut taken = BTreeSet::new();
        if !labels.values().all(|label| taken.insert(label.clone())) {
            labels.clear();
        }
        Self { record, labels }
    }

    /// The label that the port has on most nodes.
    pub fn label(&self, host: HostId, port: &RdmaPort) -> String {
        let usual = |it: &RdmaPort| self.labels.get(&(it.adapter.slot.as_str(), it.port)).cloned();
        usual(port).unwrap_or_else(|| {
            let is_taken =
                self.record.rdma_ports(host).any(|other| usual(other) == Some(port.label()));
            if is_taken { format!("{} (extra)", port.label()) } else { port.label() }
        })
    }
}
