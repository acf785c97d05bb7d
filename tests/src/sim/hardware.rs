//! A simulated host's hardware, and the interfaces and RDMA ports that are on no network.

use netcheck_proto::inventory::{
    Adapter, Interface, Inventory, LinkLayer, LinkRole, Mac, Pcie, RdmaPort, StaticRange,
};

use super::cluster::Subnets;
use super::faults::What;
use super::inventory::subnet;
use super::site::{ADAPTERS, Arp};
use super::world::World;

const TUNNEL: u32 = 61;
const BMC_LINK: u32 = 62;
const SPARE_NIC: u32 = 63;
const ROCE_DEVICE: &str = "irdma0";

impl World {
    /// A tunnel, a link to the BMC and a spare NIC. None reaches a peer, and their names do not
    /// give them away.
    pub(super) fn side_interfaces(&self, host: usize) -> impl Iterator<Item = Interface> {
        let (site, [high, low]) = (self.cluster.site, (host as u16 + 1).to_be_bytes());
        let present = [
            (TUNNEL, site.has_tunnels && host % 8 != 7),
            (BMC_LINK, site.has_bmc_links),
            (SPARE_NIC, site.spare_nic == Some(host)),
        ];
        present.into_iter().filter(|(_, is_there)| *is_there).map(move |(index, _)| {
            let address = subnet([100, index as u8 + 10, high, low].into(), 16);
            Interface {
                index,
                name: format!("net{index}"),
                mac: Mac(vec![2, 1, 0, index as u8, high, low]),
                mtu: 1450,
                up: true,
                carrier: index != SPARE_NIC,
                addresses: vec![address],
                routes: vec![address.trunc()],
                ..Default::default()
            }
        })
    }

    pub(super) fn side_rdma_ports(&self, host: usize) -> Vec<RdmaPort> {
        let port = |device: String, is_active: bool| RdmaPort {
            device,
            port: 1,
            state: if is_active { "ACTIVE" } else { "DOWN" }.into(),
            physical_state: if is_active { "LinkUp" } else { "Polling" }.into(),
            rate_mbit: if is_active { 400_000 } else { 10_000 },
            partitions: vec![0xffff],
            ..Default::default()
        };
        let is_gpu_node = self.cluster.is_gpu_node(host);
        let adapters = if is_gpu_node {
            ADAPTERS - usize::from(self.suffers(host, What::MissingAdapter))
        } else {
            0
        };
        let spare =
            self.cluster.site.has_spare_ports.then(|| {
                port(if is_gpu_node { "mlx5_20" } else { ROCE_DEVICE }.into(), !is_gpu_node)
            });
        (0..adapters)
            .map(|number| port(format!("mlx5_{}", 10 + number), true))
            .chain(spare)
            .collect()
    }

    /// Fills in the hardware, and what each interface is for.
    pub(super) fn describe(&self, host: usize, inventory: &mut Inventory) {
        let cluster = &self.cluster;
        for port in &mut inventory.rdma_ports {
            let suffers = |what| port.device == "mlx5_10" && self.suffers(host, what);
            let pcie = Pcie {
                lanes: if suffers(What::NarrowPcie) { 8 } else { 16 },
                megatransfers: 16_000,
            };
            let firmware = if suffers(What::OtherFirmware) { "28.36.1010" } else { "28.39.1002" };
            port.link_layer = Some(if port.device == ROCE_DEVICE {
                LinkLayer::Ethernet
            } else {
                LinkLayer::Infiniband
            });
            port.adapter =
                Adapter { firmware: firmware.into(), pcie: Some(pcie), ..Default::default() };
        }
        for interface in &mut inventory.interfaces {
            let nets = (0..cluster.nets.len()).filter(|net| cluster.index(*net) == interface.index);
            let role = match interface.index {
                TUNNEL => LinkRole::Tunnel,
                BMC_LINK => LinkRole::Usb,
                _ if nets.clone().any(|net| cluster.nets[net].subnets == Subnets::PerHost) => {
                    LinkRole::Loopback
                }
                _ => LinkRole::Wired,
            };
            let range = |net: usize| {
                let link = cluster.link(host, net);
                StaticRange {
                    first: cluster.address(link.start, net),
                    last: cluster.address(link.end - 1, net),
                    entries: link.len() as u32,
                }
            };
            let static_neighbours =
                nets.filter(|_| cluster.site.arp == Arp::Static).map(range).collect();
            (interface.role, interface.static_neighbours) = (role, static_neighbours);
        }
        let product = if cluster.is_gpu_node(host) { "GPU server" } else { "CPU server" };
        inventory.product = cluster.site.gpu_nodes.map(|_| product.into());
    }
}
