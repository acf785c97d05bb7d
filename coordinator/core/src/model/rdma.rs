//! The RDMA ports of a host that are to be judged.

use netcheck_proto::inventory::RdmaPort;

use super::ids::HostId;
use super::patterns::matches_any;
use super::record::Record;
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
