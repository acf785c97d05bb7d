//! What a host knows about its own networking.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The deepest stack of interfaces that the kernel allows.
const STACKED_INTERFACES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub interfaces: Vec<Interface>,
    pub neighbours_v4: Option<NeighbourTable>,
    pub neighbours_v6: Option<NeighbourTable>,
    pub conntrack: Option<Conntrack>,
    pub rdma_ports: Vec<RdmaPort>,
    /// How many more RDMA devices the host has than an inventory lists.
    pub unread_rdma_devices: u32,
    /// The DMI product name.
    pub product: Option<String>,
    /// sysfs did not answer in time, so hardware, speeds and RDMA ports are unknown, not absent.
    pub sysfs_stalled: bool,
    /// The range of ephemeral TCP ports, if none of them is free.
    pub ports_used_up: Option<(u16, u16)>,
    pub last_hour: Vec<PortEvents>,
    pub cables: Vec<Cable>,
    /// Who has sent a burst in the last minutes, and whether it was heard after the time in which
    /// a switch would shut its port.
    pub burst_senders: Vec<(IpAddr, bool)>,
}

impl Inventory {
    /// A hash of the lists that make up most of an inventory, and that seldom change.
    pub fn digest(&self) -> u64 {
        let bytes = crate::codec::encode(&(&self.interfaces, &self.rdma_ports, &self.cables));
        BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes.ok())
    }

    /// This inventory with those lists taken from another.
    pub fn with_lists_of(self, other: Self) -> Self {
        Self {
            interfaces: other.interfaces,
            rdma_ports: other.rdma_ports,
            cables: other.cables,
            ..self
        }
    }

    pub fn interface(&self, index: u32) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.index == index)
    }

    pub fn neighbours(&self, ipv6: bool) -> Option<NeighbourTable> {
        if ipv6 { self.neighbours_v6 } else { self.neighbours_v4 }
    }

    /// The interface that the cable plugs into, below any VLANs and bridges. A bond counts as one.
    pub fn port_of<'a>(&'a self, interface: &'a Interface) -> &'a Interface {
        let below = |upper: &&'a Interface| match upper.kind {
            InterfaceKind::Bridge => self
                .interfaces
                .iter()
                .filter(|it| it.master == Some(upper.index))
                .min_by_key(|it| (it.role != LinkRole::Wired, it.index)),
            _ => self.interface(upper.lower?),
        };
        std::iter::successors(Some(interface), below)
            .take(STACKED_INTERFACES)
            .last()
            .unwrap_or(interface)
    }

    /// The interface on which ARP would ask for `peer`, if any.
    pub fn arp_link_to(&self, peer: IpAddr) -> Option<&Interface> {
        let is_on = |it: &&Interface| {
            it.mac.ethernet().is_some() && it.addresses.iter().any(|own| own.contains(&peer))
        };
        self.interfaces
            .iter()
            .find(is_on)
            .filter(|_| peer.is_ipv4() && self.holder_of(peer).is_none())
    }

    /// The interface that holds `address`.
    pub fn holder_of(&self, address: IpAddr) -> Option<&Interface> {
        self.interfaces.iter().find(|it| it.addresses.iter().any(|own| own.addr() == address))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub kind: InterfaceKind,
    pub mac: Mac,
    pub mtu: u32,
    /// Administratively up.
    pub up: bool,
    pub carrier: bool,
    /// How often the carrier has come or gone since the interface was made.
    pub carrier_changes: u32,
    pub speed_mbit: Option<u32>,
    /// The interface that a VLAN, a macvlan or an IPoIB child rides on.
    pub lower: Option<u32>,
    /// The bond or bridge that this is a member of.
    pub master: Option<u32>,
    /// Addresses with their prefix lengths, the preferred one first.
    pub addresses: Vec<IpNet>,
    /// Destinations routed through this interface, in any table.
    pub routes: Vec<IpNet>,
    pub role: LinkRole,
    /// The interfaces by which a loopback's traffic leaves.
    pub uplinks: Vec<u32>,
    pub adapter: Adapter,
    /// The error counters that are not zero, by name.
    pub errors: Vec<(String, u64)>,
    pub static_neighbours: Vec<StaticRange>,
    /// Set once a switch has shut a port of this network for a burst. It holds the addresses on
    /// such ports that have not been seen working since.
    pub burst_hold: Option<Vec<IpAddr>>,
}

impl Interface {
    pub fn is_live(&self) -> bool {
        self.up && self.carrier
    }

    /// A copy to compare with another reading: error counters rise without anything having changed.
    pub fn without_counters(&self) -> Self {
        Self { errors: Vec::new(), ..self.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceKind {
    #[default]
    Ethernet,
    Infiniband,
    Bridge,
    Bond,
    Vlan,
    Other,
}

/// A link-layer address: 6 bytes on Ethernet, 20 on IPoIB, none on a tunnel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mac(pub Vec<u8>);

impl Mac {
    pub fn ethernet(&self) -> Option<[u8; 6]> {
        self.0.as_slice().try_into().ok()
    }

    pub fn is_ipoib(&self) -> bool {
        self.0.len() == 20
    }

    /// IPoIB keeps mode flags in the first byte, which may differ for one port.
    pub fn is_same_port(&self, other: &Mac) -> bool {
        let flags = usize::from(self.is_ipoib());
        self.0.get(flags..) == other.0.get(flags..)
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, byte) in self.0.iter().enumerate() {
            write!(f, "{}{byte:02x}", if index == 0 { "" } else { ":" })?;
        }
        Ok(())
    }
}

impl std::str::FromStr for Mac {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.split_terminator(':').map(|byte| u8::from_str_radix(byte, 16));
        bytes.collect::<Result<_, _>>().map(Mac)
    }
}

impl Serialize for Mac {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Mac {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Vec::deserialize(deserializer).map(Mac);
        }
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NeighbourTable {
    pub entries: u32,
    pub gc_thresh2: u32,
    pub gc_thresh3: u32,
}

impl NeighbourTable {
    /// Entries that fit before the kernel starts to evict.
    pub fn room(&self) -> u32 {
        self.gc_thresh2.saturating_sub(self.entries)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conntrack {
    pub entries: u32,
    pub max: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaPort {
    pub device: String,
    pub port: u32,
    /// `ACTIVE`, `INIT`, `DOWN` and so on, as the kernel spells them.
    pub state: String,
    pub physical_state: String,
    pub rate_mbit: u32,
    /// Partition keys, with their membership bit.
    pub partitions: Vec<u16>,
    /// The IP interfaces on this port.
    pub interfaces: Vec<String>,
    /// Error counters by name.
    pub errors: Vec<(String, u64)>,
    pub link_layer: Option<LinkLayer>,
    pub guid: String,
    pub adapter: Adapter,
    pub transport: RdmaTransport,
    /// The port is of an SR-IOV virtual function.
    pub is_virtual: bool,
    /// By its LIDs, the port seems to lead only to the host's own NVSwitch.
    pub may_end_in_chassis: bool,
    /// Retries, timeouts, sequence errors, pauses and ECN marks that are not zero. Load raises them too.
    pub hw_counters: Vec<(String, u64)>,
}

impl RdmaPort {
    /// Whether two hosts' ports sit in the same place. A spare card can shift the devices' names.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.adapter.slot, &other.adapter.slot);
        self.port == other.port
            && if own.is_empty() || theirs.is_empty() {
                self.device == other.device
            } else {
                own == theirs
            }
    }

    pub fn may_be_infiniband(&self) -> bool {
        self.link_layer != Some(LinkLayer::Ethernet) && self.transport == RdmaTransport::Verbs
    }

    pub fn label(&self) -> String {
        format!("{}:{}", self.device, self.port)
    }

    pub fn is_active(&self) -> bool {
        self.state.starts_with("ACTIVE")
    }
}

/// What the far end of a cable last said of itself by LLDP. None of it is authenticated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cable {
    pub interface: String,
    pub chassis: String,
    /// Empty if the switch gave no name.
    pub switch: String,
    pub port: String,
    /// The last LLDP frame is older than its time to live.
    pub is_stale: bool,
}

/// What one port has counted lately, as far as its agent has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortEvents {
    /// An interface, or an RDMA port as `mlx5_0:1`.
    pub port: String,
    /// An error counter; `None` for drops of the carrier.
    pub counter: Option<String>,
    /// In the last hour.
    pub count: u64,
    #[serde(default)]
    pub in_a_day: u64,
    /// How long ago the latest event was seen.
    pub seconds_ago: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkRole {
    /// A cable, or something that rides on cables: a bond, a VLAN, a bridge.
    #[default]
    Wired,
    /// The interface holds the host's address, and other interfaces carry its traffic.
    Loopback,
    Tunnel,
    /// On a server, the link to its BMC.
    Usb,
    /// The interface leads nowhere outside the host.
    Internal,
    Vrf,
}

/// The card behind an interface or an RDMA port. What sysfs does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    /// The card's PCI address.
    pub slot: String,
    /// The card's board id, or else its PCI id.
    pub model: String,
    pub firmware: String,
    pub pcie: Option<Pcie>,
}

/// What a PCIe link has trained to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pcie {
    pub lanes: u32,
    /// Megatransfers a second, on each lane.
    pub megatransfers: u32,
}

/// A range in which `entries` addresses have a static neighbour entry, both ends included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaticRange {
    pub first: IpAddr,
    pub last: IpAddr,
    pub entries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkLayer {
    Infiniband,
    Ethernet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RdmaTransport {
    /// InfiniBand or RoCE.
    #[default]
    Verbs,
    Iwarp,
    Efa,
    Slingshot,
}
