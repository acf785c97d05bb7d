//! Finds which RDMA ports are to reach each other, and by which addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::are_odd;
use netcheck_core::model::{
    Endpoint, HardwareClass, HardwareClasses, HostId, NetId, Network, PortPlaces, Rail, RailEnd,
    RdmaAddress, Record, grouped,
};
use netcheck_proto::calls::PortTables;
use netcheck_proto::inventory::{LinkLayer, RdmaPort, RdmaTransport};

/// The bit of a partition key that makes a port a full member. Two limited members cannot talk.
pub const FULL_MEMBER: u16 = 0x8000;
/// No real site has more fabrics without IP.
const NETWORKS: usize = 32;

pub type Tables = BTreeMap<HostId, Vec<PortTables>>;

#[derive(Clone, Copy)]
struct Port<'a> {
    host: HostId,
    rdma: &'a RdmaPort,
    tables: &'a PortTables,
}

#[derive(Default)]
pub struct Survey {
    pub rails: Vec<Rail>,
    /// The networks that have no IP.
    pub networks: Vec<Network>,
    /// Hosts with an InfiniBand port that shares no partition with a full member.
    pub without_partition: BTreeSet<HostId>,
    /// Ports that lead only to their own host's NVSwitch.
    pub in_chassis: BTreeSet<(HostId, String)>,
}

/// Puts each port on one rail. Of several addresses, it takes the one that NCCL and UCX would:
/// RoCE v2, IPv4 before IPv6, and then the lowest index.
pub fn survey(record: &Record, tables: &Tables) -> Survey {
    let mut free: BTreeMap<HostId, Vec<Port>> =
        tables.iter().map(|(host, own)| (*host, ports(record, *host, own))).collect();
    let mut survey = Survey::default();
    let mut order: Vec<_> = record.networks.iter_enumerated().collect();
    order.sort_by_cached_key(|(_, network)| {
        let indexes = network.ends.iter().flat_map(|end| {
            free.get(&end.host).into_iter().flatten().filter_map(|port| port.gid_index(end))
        });
        (network.is_ipv6(), commonest(indexes).map(|(index, _)| index))
    });
    for (net, network) in order {
        let take = |end: &Endpoint| {
            let own = free.get_mut(&end.host)?;
            let place = own.iter().position(|port| port.carries(record, end))?;
            Some((own.remove(place), end.clone()))
        };
        let ports: Vec<_> = network.ends.iter().filter_map(take).collect();
        let (infiniband, ethernet): (Vec<_>, Vec<_>) =
            ports.into_iter().partition(|(port, _)| port.is_infiniband());
        let (iwarp, roce): (Vec<_>, Vec<_>) =
            ethernet.into_iter().partition(|(port, _)| port.is_iwarp());
        let over_roce = |(port, end): &(Port, Endpoint)| {
            Some(port.end(RdmaAddress::Roce {
                gid: gid_of(end.address.addr()),
                gid_index: port.gid_index(end)?,
            }))
        };
        let ends: Vec<_> = if infiniband.len() > roce.len().max(iwarp.len()) {
            survey.in_partition(&infiniband.into_iter().map(|(port, _)| port).collect::<Vec<_>>())
        } else if iwarp.len() > roce.len() {
            iwarp
                .iter()
                .map(|(port, end)| port.end(RdmaAddress::Iwarp { address: end.address.addr() }))
                .collect()
        } else {
            roce.iter().filter_map(over_roce).collect()
        };
        survey.rails.extend((ends.len() >= 2).then_some(Rail { net, ends }));
    }
    for ports in survey.fabrics(record, &free).into_iter().take(NETWORKS) {
        let ends = survey.in_partition(&ports);
        if ends.len() >= 2 {
            survey.add_network(record, &ports, ends);
        }
    }
    survey.rails.sort_by_key(|rail| rail.net);
    survey
}

fn ports<'a>(record: &'a Record, host: HostId, tables: &'a [PortTables]) -> Vec<Port<'a>> {
    let listed = record
        .active_rdma_ports(host)
        .filter(|it| matches!(it.transport, RdmaTransport::Verbs | RdmaTransport::Iwarp))
        .filter_map(|rdma| {
            let tables = tables
                .iter()
                .find(|it| it.device == rdma.device && u32::from(it.port) == rdma.port)?;
            Some(Port { host, rdma, tables })
        });
    listed.collect()
}

pub fn gid_of(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}

/// Ports in the same place on nodes of one product, which a job expects to meet. Slurm's features
/// often name racks, so they do not count here.
fn in_the_same_place<'a>(
    record: &Record,
    free: &BTreeMap<HostId, Vec<Port<'a>>>,
) -> Vec<(bool, Vec<Port<'a>>)> {
    let classes = HardwareClasses::of(record);
    let product = |class: &HardwareClass| {
        (class.group.map(|it| it.name.clone()), class.product.map(String::from))
    };
    let mut groups = Vec::new();
    for (product, hosts) in grouped(
        classes
            .groups
            .iter()
            .flat_map(|class| class.hosts.iter().map(|host| (product(class), *host))),
    ) {
        let places = PortPlaces::of(record, &hosts);
        let count = |host: HostId| {
            record
                .rdma_ports(host)
                .filter(|it| it.link_layer == Some(LinkLayer::Infiniband))
                .count()
        };
        let most = hosts.iter().map(|host| count(*host)).max().unwrap_or(0);
        let mut own = BTreeMap::<_, Vec<Port>>::new();
        for &host in &hosts {
            // Unknown hardware may be of several models, which the number of ports tells apart.
            let ports = if product == (None, None) { count(host) } else { most };
            for port in free.get(&host).into_iter().flatten().filter(|it| it.is_infiniband()) {
                own.entry((ports > 1).then(|| (ports, places.label(host, port.rdma))))
                    .or_default()
                    .push(*port);
            }
        }
        groups.extend(own.into_iter().map(|(place, ports)| (place.is_none(), ports)));
    }
    groups
}

/// Every chassis has a subnet of its own, and so hands out the same LIDs.
fn end_in_chassis(ports: &[Port]) -> bool {
    let is_alike = |it: &Port| it.tables.lid == ports[0].tables.lid;
    ports.iter().all(|it| it.rdma.may_end_in_chassis)
        || ports.len() > 1 && ports.iter().all(is_alike)
}

/// A site gives fabrics that are meant to be apart their own prefixes. These stay with the rest and
/// are probed: a few ports with another prefix, ports in a fabric that the rest have another rail
/// in, and any that merely have another subnet manager.
fn by_prefix<'a>(ports: Vec<Port<'a>>, free: &BTreeMap<HostId, Vec<Port>>) -> Vec<Vec<Port<'a>>> {
    let (all, prefix) = (ports.len(), |port: &Port| port.subnet().trunc());
    let mut parts: Vec<_> =
        grouped(ports.into_iter().map(|port| (prefix(&port), port))).into_values().collect();
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    let of_the_rest: BTreeSet<_> =
        free[&parts[0][0].host].iter().filter(|it| it.is_infiniband()).map(prefix).collect();
    let is_astray = |part: &mut Vec<Port>| {
        part.len() < 2 || are_odd(part.len(), all) || of_the_rest.contains(&prefix(&part[0]))
    };
    let astray: Vec<_> = parts.extract_if(1.., is_astray).flatten().collect();
    parts[0].extend(astray);
    parts
}

impl Port<'_> {
    fn is_infiniband(&self) -> bool {
        self.rdma.link_layer == Some(LinkLayer::Infiniband) && self.tables.lid != 0
    }

    fn is_iwarp(&self) -> bool {
        self.rdma.transport == RdmaTransport::Iwarp
    }

    fn gid_index(&self, end: &Endpoint) -> Option<u8> {
        let own = self.tables.gids.iter().find(|(_, gid)| *gid == gid_of(end.address.addr()));
        own.map(|(index, _)| *index).filter(|_| self.rdma.link_layer == Some(LinkLayer::Ethernet))
    }

    fn carries(&self, record: &Record, end: &Endpoint) -> bool {
        let below = || {
            let agent = record.hosts[self.host].agent.as_ref()?;
            let interface = agent.inventory.interface(end.index)?;
            let member = agent.members_of(interface).find(|it| it.is_live());
            Some(&member.unwrap_or(agent.port_of(interface)).name)
        };
        // An iWARP port's GID starts with its MAC.
        let has_its_mac = |(_, gid): &(u8, Ipv6Addr)| gid.octets()[..6] == end.mac.0;
        self.gid_index(end).is_some()
            || self.is_iwarp() && self.tables.gids.iter().any(has_its_mac)
            || (self.is_infiniband() || self.is_iwarp())
                && below().is_some_and(|name| self.rdma.interfaces.contains(name))
    }

    /// The port's GID, which starts with the fabric's prefix.
    fn subnet(&self) -> IpNet {
        IpNet::new_assert(
            self.tables.gids.first().map_or(Ipv6Addr::UNSPECIFIED, |(_, gid)| *gid).into(),
            64,
        )
    }

    fn end(&self, address: RdmaAddress) -> RailEnd {
        let PortTables { device, port, .. } = self.tables;
        RailEnd {
            host: self.host,
            device: device.clone(),
            port: *port,
            address,
            place: 0,
            queue_pair: 0,
            mtu: 0,
            gid: self.tables.gids.first().map(|(_, gid)| *gid).filter(|_| self.is_infiniband()),
            needs_grh: false,
            manager_lid: self.tables.manager_lid,
        }
    }
}

impl Survey {
    /// Groups the InfiniBand ports that carry no IP.
    fn fabrics<'a>(
        &mut self,
        record: &Record,
        free: &BTreeMap<HostId, Vec<Port<'a>>>,
    ) -> Vec<Vec<Port<'a>>> {
        let mut fabrics = Vec::<(Option<_>, Vec<Port>)>::new();
        for (is_only_port, ports) in in_the_same_place(record, free) {
            if end_in_chassis(&ports) {
                self.in_chassis.extend(ports.iter().map(|it| (it.host, it.rdma.label())));
                continue;
            }
            for ports in by_prefix(ports, free) {
                // Classes with one port each meet if they have one manager, and no LID in common.
                let manager =
                    commonest(ports.iter().map(|it| (it.subnet().trunc(), it.tables.manager_lid)))
                        .map(|it| it.0)
                        .filter(|_| is_only_port);
                let lids: BTreeSet<u16> = ports.iter().map(|it| it.tables.lid).collect();
                let known = fabrics.iter_mut().find(|(other, known)| {
                    manager.is_some()
                        && *other == manager
                        && !known.iter().any(|it| lids.contains(&it.tables.lid))
                });
                match known {
                    Some((_, known)) => known.extend(ports),
                    None => fabrics.push((manager, ports)),
                }
            }
        }
        let mut fabrics: Vec<_> = fabrics.into_iter().map(|(_, ports)| ports).collect();
        fabrics.iter_mut().for_each(|ports| ports.sort_by_key(|it| it.host));
        fabrics.sort_by_key(|ports| ports[0].rdma.is_virtual);
        fabrics
    }

    /// The ends in the partition with the most full members; in a tie, that with the lowest index.
    fn in_partition(&mut self, ports: &[Port]) -> Vec<RailEnd> {
        let mut members = BTreeMap::<u16, (usize, usize)>::new();
        for (index, key) in ports
            .iter()
            .flat_map(|port| port.tables.partitions.iter().enumerate())
            .filter(|(_, key)| **key > FULL_MEMBER)
        {
            let (count, indexes) = members.entry(*key).or_default();
            (*count, *indexes) = (*count + 1, *indexes + index);
        }
        let best = members
            .into_iter()
            .max_by_key(|(_, (count, indexes))| (*count, std::cmp::Reverse(*indexes)))
            .map(|(key, _)| key);
        let end = |port: &Port| {
            let index = port.tables.partitions.iter().position(|key| Some(*key) == best);
            self.without_partition
                .extend(index.is_none().then_some(port.host).filter(|_| ports.len() > 1));
            Some(port.end(RdmaAddress::Infiniband {
                lid: port.tables.lid,
                partition: best?,
                partition_index: index? as u16,
            }))
        };
        ports.iter().filter_map(end).collect()
    }

    fn add_network(&mut self, record: &Record, ports: &[Port], ends: Vec<RailEnd>) {
        let endpoint = |port: &Port| Endpoint {
            host: port.host,
            index: 0,
            interface: port.rdma.label(),
            address: port.subnet(),
            subnet: port.subnet().trunc(),
            mac: Default::default(),
            mtu: 0,
            live: true,
            pinned: false,
            static_peers: 0,
        };
        let interface = commonest(ends.iter().map(RailEnd::label)).unwrap_or_default().0;
        let namesakes = self.networks.iter().filter(|other| other.interface == interface).count();
        self.rails.push(Rail { net: NetId(record.networks.len() + self.networks.len()), ends });
        self.networks.push(Network {
            id: if namesakes == 0 {
                interface.clone()
            } else {
                format!("{interface}#{}", namesakes + 1)
            },
            interface,
            subnets: commonest(ports.iter().map(|it| it.subnet().trunc()))
                .map(|it| it.0)
                .into_iter()
                .collect(),
            ends: ports.iter().map(endpoint).collect(),
            controller: None,
        });
    }
}
