//! The RDMA ports of a host that are to be judged.

use netcheck_proto::description::{Adapter, LinkLayer, RdmaDetail};
use netcheck_proto::inventory::RdmaPort;

use super::ids::HostId;
use super::patterns::matches_any;
use super::record::Record;
use super::{NetId, Network, Rail};

#[derive(Clone, Copy)]
pub struct Rdma<'a> {
    pub port: &'a RdmaPort,
    /// An older agent gives none.
    pub detail: Option<&'a RdmaDetail>,
}

impl<'a> Rdma<'a> {
    pub fn layer(self) -> Option<LinkLayer> {
        self.detail?.link_layer
    }

    pub fn may_be_infiniband(self) -> bool {
        self.layer() != Some(LinkLayer::Ethernet)
    }

    pub fn adapter(self) -> Option<&'a Adapter> {
        self.detail.map(|detail| &detail.adapter)
    }

    /// A pattern may name the device, as `mlx5_0` does, or one port of it, as `mlx5_0:1` does.
    pub fn matches(self, patterns: &[String]) -> bool {
        matches_any(patterns, &self.port.device) || matches_any(patterns, &self.port.label())
    }
}

impl Record {
    pub(crate) fn all_rdma_ports(&self, host: HostId) -> impl Iterator<Item = Rdma<'_>> + Clone {
        self.hosts[host].agent.iter().flat_map(|agent| {
            agent.inventory.rdma_ports.iter().map(|port| {
                let mut details = agent.description.rdma_ports.iter();
                Rdma {
                    port,
                    detail: details.find(|it| it.port == port.port && it.device == port.device),
                }
            })
        })
    }

    /// Less those that the config ignores.
    pub(crate) fn rdma_ports(&self, host: HostId) -> impl Iterator<Item = Rdma<'_>> + Clone {
        self.all_rdma_ports(host).filter(|it| !it.matches(&self.policy.ignored_rdma_ports))
    }

    pub(crate) fn active_rdma_ports(&self, host: HostId) -> impl Iterator<Item = Rdma<'_>> + Clone {
        self.rdma_ports(host).filter(|it| it.port.is_active())
    }
}

impl Record {
    /// An IP network, or one that has only RDMA.
    pub fn network(&self, net: NetId) -> &Network {
        self.networks.get(net).unwrap_or_else(|| &self.rdma.networks[net - self.networks.len()])
    }

    pub(crate) fn all_networks(&self) -> impl Iterator<Item = &Network> {
        self.networks.iter().chain(&self.rdma.networks)
    }

    pub(crate) fn rail(&self, net: NetId) -> Option<&Rail> {
        self.rdma.rails.iter().find(|rail| rail.net == net)
    }
}
