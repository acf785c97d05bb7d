//! The cluster on paper: names, addresses and the files that describe them.

use std::fmt::Write;
use std::iter;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::CTL;

/// Ethernet. The IPv4 networks lie in the range that RFC 2544 reserves for tests.
pub const ETH: Network = Network { iface: "eth0", subnet: "198.18.0.0/16", mtu: 1500 };
/// A stand-in for IPoIB in datagram mode; its frames are Ethernet all the same.
pub const IB: Network = Network { iface: "ib0", subnet: "198.19.0.0/16", mtu: 4092 };
/// [`IB`] on IPv6.
pub const IB6: Network = Network { subnet: "fd00:1b::/64", ..IB };

/// One spine, a leaf per rack, and an interface on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    pub iface: &'static str,
    pub subnet: &'static str,
    pub mtu: u32,
}

impl Network {
    /// The same switches and subnet, through another interface.
    pub const fn via(self, iface: &'static str) -> Self {
        Self { iface, ..self }
    }

    pub(super) fn prefix(self) -> IpNet {
        self.subnet.parse().expect("a subnet such as 198.18.0.0/16")
    }

    pub(super) fn is_ipv6(self) -> bool {
        self.prefix().addr().is_ipv6()
    }
}

pub(super) struct Rack {
    pub name: String,
    pub nodes: Vec<String>,
}

/// Where a host is plugged in: the spine, or the leaf of the rack with this index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Spine,
    Leaf(usize),
}

pub(super) struct Layout {
    pub racks: Vec<Rack>,
    pub networks: Vec<Network>,
    pub routed: bool,
}

impl Layout {
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.racks.iter().flat_map(|rack| &rack.nodes).map(String::as_str)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        iter::once(CTL).chain(self.nodes())
    }

    pub fn rack_index(&self, name: &str) -> usize {
        let index = self.racks.iter().position(|rack| rack.name == name);
        index.unwrap_or_else(|| panic!("the lab has no rack {name}"))
    }

    /// The place of a host, and its number among the hosts there.
    pub fn seat(&self, host: &str) -> (Place, usize) {
        let seat = self.racks.iter().enumerate().find_map(|(index, rack)| {
            Some((Place::Leaf(index), rack.nodes.iter().position(|node| node == host)?))
        });
        assert!(seat.is_some() || host == CTL, "{host} is not in the cluster");
        seat.unwrap_or((Place::Spine, 0))
    }

    pub fn bridge(&self, place: Place, net: Network) -> String {
        match place {
            Place::Spine => format!("spine{}", self.network_index(net)),
            Place::Leaf(rack) => format!("leaf{}-{rack}", self.network_index(net)),
        }
    }

    /// The two ends of the cable that leads up from a switch: its own, then the far one.
    pub fn uplink(&self, place: Place, net: Network) -> (String, String) {
        let bridge = self.bridge(place, net);
        (format!("up-{bridge}"), format!("to-{bridge}"))
    }

    pub fn router(&self, net: Network) -> String {
        format!("router{}", self.network_index(net))
    }

    /// The subnet on the link at `place`.
    pub fn link_subnet(&self, place: Place, net: Network) -> IpNet {
        if self.routed { block(place, net) } else { net.prefix() }
    }

    pub fn address(&self, host: &str, net: Network) -> IpAddr {
        let (place, number) = self.seat(host);
        assert!(number < FIRST_SPARE - 1, "a rack holds fewer than {FIRST_SPARE} nodes");
        nth(block(place, net), number + 1)
    }

    /// An address at `place` that no host of the cluster has.
    pub fn spare_address(&self, place: Place, net: Network, number: usize) -> IpAddr {
        assert!(FIRST_SPARE + number < GATEWAY, "out of spare addresses");
        nth(block(place, net), FIRST_SPARE + number)
    }

    pub fn gateway(&self, place: Place, net: Network) -> IpAddr {
        nth(block(place, net), GATEWAY)
    }

    /// `NAME` is a host's address on the first network, `NAME-IFACE` on any.
    pub fn hosts_file(&self) -> String {
        let mut text = String::from("127.0.0.1 localhost\n");
        for host in self.hosts() {
            writeln!(text, "{} {host}", self.address(host, self.networks[0])).unwrap();
            for &net in &self.networks {
                writeln!(text, "{} {host}-{}", self.address(host, net), net.iface).unwrap();
            }
        }
        text
    }

    pub fn topology_conf(&self) -> String {
        let mut text = String::new();
        for Rack { name, nodes } in &self.racks {
            writeln!(text, "SwitchName={name} Nodes={}", nodes.join(",")).unwrap();
        }
        let leaves: Vec<_> = self.racks.iter().map(|rack| rack.name.as_str()).collect();
        text + &format!("SwitchName=spine Switches={}\n", leaves.join(","))
    }

    /// Entries in one address family's neighbour table once every host has met every other.
    pub fn neighbour_entries(&self, ipv6: bool) -> usize {
        let mesh = |hosts: usize| hosts * (hosts - 1);
        let per_network = if self.routed {
            self.racks.iter().map(|rack| mesh(rack.nodes.len() + 1)).sum::<usize>() + mesh(2)
        } else {
            mesh(self.hosts().count())
        };
        per_network * self.networks.iter().filter(|net| net.is_ipv6() == ipv6).count()
    }

    fn network_index(&self, net: Network) -> usize {
        let index = self.networks.iter().position(|known| known.subnet == net.subnet);
        index.unwrap_or_else(|| panic!("the lab has no network {}", net.subnet))
    }
}

const FIRST_SPARE: usize = 200;
const GATEWAY: usize = 254;

/// Each place numbers its hosts in its own 256th of the network, routed or not.
fn block(place: Place, net: Network) -> IpNet {
    let index = match place {
        Place::Spine => 0,
        Place::Leaf(rack) => rack + 1,
    };
    let whole = net.prefix();
    assert!(whole.prefix_len() + 16 <= whole.max_prefix_len(), "{whole} is too small for a lab");
    let block = whole.subnets(whole.prefix_len() + 8).ok().and_then(|mut all| all.nth(index));
    block.expect("at most 255 racks")
}

fn nth(block: IpNet, number: usize) -> IpAddr {
    match block.network() {
        IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits() + number as u32).into(),
        IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits() + number as u128).into(),
    }
}
