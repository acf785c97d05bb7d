//! What a simulated host says about itself.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use netcheck_proto::inventory::{
    Conntrack, Interface, InterfaceKind, Inventory, Mac, NeighbourTable, RdmaPort,
};

use super::addresses::{SECOND_ADDRESS, with_last_byte};
use super::cluster::{Cluster, Medium, Subnets};
use super::faults::What;
use super::timing::Moment;
use super::world::World;

/// Interface indexes of a bond's members and of docker0, beyond those of the networks.
const MEMBERS: [u32; 2] = [50, 51];
const DOCKER: u32 = 60;

impl Cluster {
    pub fn index(&self, net: usize) -> u32 {
        let own = self.nets[net];
        2 + if matches!(own.medium, Medium::SecondSubnet | Medium::Ipv6) { own.fabric } else { net }
            as u32
    }

    /// A VLAN has the MAC of the interface below it.
    pub fn mac(&self, host: usize, net: usize) -> Mac {
        let own = self.nets[net];
        let mut bytes = vec![2, 0, 0, own.fabric as u8, (host >> 8) as u8, host as u8];
        bytes.resize(if own.medium == Medium::Infiniband { 20 } else { 6 }, 0);
        Mac(bytes)
    }
}

impl World {
    /// `readings` counts the inventories taken before: error counters rise with it.
    pub fn inventory(&self, host: usize, readings: u64, now: Moment) -> Inventory {
        let cluster = &self.cluster;
        let mut inventory = Inventory {
            neighbours_v4: Some(self.neighbour_table(host)),
            neighbours_v6: Some(neighbour_table(cluster.table_size)),
            conntrack: Some(Conntrack {
                entries: if self.suffers(host, What::FullConntrack) { 255_000 } else { 900 },
                max: 262_144,
            }),
            ..Default::default()
        };
        let is_there = |net: &usize| {
            cluster.has(host, *net) && !self.suffers_on(host, *net, What::AbsentInterface)
        };
        for net in (0..cluster.nets.len()).filter(is_there) {
            let interface = self.interface(host, net, now);
            match cluster.nets[net].medium {
                Medium::SecondSubnet | Medium::Ipv6 => {
                    inventory.interfaces[0].addresses.extend(interface.addresses);
                    inventory.interfaces[0].routes.extend(interface.routes);
                    continue;
                }
                Medium::Infiniband => {
                    inventory.rdma_ports.push(self.rdma_port(host, net, &interface, readings))
                }
                _ => {}
            }
            inventory.interfaces.push(interface);
        }
        if cluster.nets[0].medium == Medium::Bond {
            let bond = inventory.interfaces[0].clone();
            inventory.interfaces.extend(MEMBERS.map(|index| Interface {
                index,
                name: format!("eno{index}"),
                mac: bond.mac.clone(),
                up: true,
                carrier: bond.carrier
                    && !(index == MEMBERS[1] && self.suffers(host, What::BondMemberDown)),
                carrier_changes: bond.carrier_changes,
                master: Some(bond.index),
                ..Default::default()
            }));
        }
        inventory.interfaces.extend(cluster.has_docker.then(docker));
        inventory.interfaces.extend(self.side_interfaces(host));
        inventory.rdma_ports.extend(self.side_rdma_ports(host));
        self.describe(host, &mut inventory);
        inventory
    }

    pub fn neighbour_table(&self, host: usize) -> NeighbourTable {
        let size = match self.suffers(host, What::SmallNeighbourTable) {
            true => self.cluster.neighbours(host) as u32 / 2,
            false => self.cluster.table_size,
        };
        neighbour_table(size)
    }

    fn interface(&self, host: usize, net: usize, now: Moment) -> Interface {
        let (cluster, own) = (&self.cluster, self.cluster.nets[net]);
        let port_suffers = |what| self.suffers_on(host, own.fabric, what);
        let suffers = |what| self.suffers_on(host, net, what);
        let (name, kind) = match own.medium {
            Medium::Bond => ("bond", InterfaceKind::Bond),
            Medium::Infiniband => ("ib", InterfaceKind::Infiniband),
            Medium::Vlan => ("vlan", InterfaceKind::Vlan),
            Medium::Ethernet | Medium::SecondSubnet | Medium::Ipv6 => {
                ("eth", InterfaceKind::Ethernet)
            }
        };
        let prefix = match own.subnets {
            _ if own.medium == Medium::Ipv6 => 64,
            _ if suffers(What::Netmask) => 24,
            Subnets::Flat => 16,
            Subnets::PerRack => 24,
            Subnets::PerHost => 32,
            Subnets::Shared => 12,
        };
        let address = self.address_at(host, net, now);
        let mut addresses = vec![subnet(address, prefix)];
        let second = with_last_byte(address, |byte| byte + SECOND_ADDRESS);
        addresses.extend(cluster.has_second_addresses.then(|| subnet(second, prefix)));
        let mut routes = vec![addresses[0].trunc()];
        if own.subnets == Subnets::PerRack && !suffers(What::MissingRoute) {
            routes.push(subnet(address, prefix - 8).trunc());
        }
        routes.extend((own.subnets == Subnets::PerHost).then(|| subnet(address, 16).trunc()));
        let has_other_name = cluster.site.has_other_names && !cluster.is_gpu_node(host);
        let is_slower = [What::SlowerInterface, What::BondMemberDown, What::RdmaSlower]
            .into_iter()
            .any(port_suffers);
        Interface {
            index: cluster.index(net),
            name: format!(
                "{}{}{net}",
                if suffers(What::RenamedInterface) { "enp" } else { name },
                if has_other_name { "s" } else { "" }
            ),
            kind,
            mac: cluster.mac(host, net),
            mtu: if port_suffers(What::MtuSetting) { 1400 } else { own.mtu.into() },
            up: true,
            carrier: self.has_carrier(host, net, now),
            // Every host starts with some past carrier changes, which are no fault.
            carrier_changes: 1 + 2 * (host as u32 % 3) + self.carrier_changes(host, net, now),
            speed_mbit: Some(if is_slower { 50_000 } else { 100_000 }),
            lower: (own.medium == Medium::Vlan).then(|| cluster.index(own.fabric)),
            addresses,
            routes,
            ..Default::default()
        }
    }

    fn rdma_port(&self, host: usize, net: usize, interface: &Interface, readings: u64) -> RdmaPort {
        let suffers = |what| self.suffers_on(host, net, what);
        let (state, physical) =
            if interface.carrier { ("ACTIVE", "LinkUp") } else { ("DOWN", "Polling") };
        // Hosts start with some past errors, which are no fault.
        let errors = host as u64 % 5 + if suffers(What::RdmaErrors) { 9 * readings } else { 0 };
        RdmaPort {
            device: format!("mlx5_{net}"),
            port: 1,
            state: state.into(),
            physical_state: physical.into(),
            rate_mbit: interface.speed_mbit.unwrap_or(0),
            partitions: vec![if suffers(What::RdmaPartition) { 0x8002 } else { 0xffff }],
            interfaces: vec![interface.name.clone()],
            errors: vec![("symbol_error".into(), errors)],
            ..Default::default()
        }
    }
}

fn neighbour_table(size: u32) -> NeighbourTable {
    NeighbourTable { entries: 2, gc_thresh2: size, gc_thresh3: 2 * size }
}

pub(super) fn subnet(address: IpAddr, prefix: u8) -> IpNet {
    IpNet::new_assert(address, prefix)
}

fn docker() -> Interface {
    let address = subnet(Ipv4Addr::new(172, 17, 0, 1).into(), 16);
    Interface {
        index: DOCKER,
        name: "docker0".into(),
        kind: InterfaceKind::Bridge,
        mtu: 1500,
        up: true,
        addresses: vec![address],
        routes: vec![address.trunc()],
        ..Default::default()
    }
}
