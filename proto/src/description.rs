//! What a host knows of itself beyond its inventory: its hardware, and what each interface is for.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The DMI product name.
    pub product: Option<String>,
    /// sysfs did not answer in time, so hardware, speeds and RDMA ports are unknown rather than absent.
    pub sysfs_stalled: bool,
    /// The interfaces of which there is more to say than the inventory does.
    pub links: Vec<Link>,
    pub rdma_ports: Vec<RdmaDetail>,
    /// The range of ephemeral TCP ports, if none of them is free.
    pub ports_used_up: Option<(u16, u16)>,
    pub last_hour: Vec<Mishaps>,
    pub cables: Vec<Cable>,
}

/// What the far end of a port last said of itself by LLDP. It is a stranger's word.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cable {
    pub interface: String,
    pub chassis: String,
    /// Empty if it gave no name.
    pub switch: String,
    pub port: String,
    /// The frame has outlived the time that it gave itself.
    pub is_stale: bool,
}

/// What one port has counted in the last hour, as far as its agent has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mishaps {
    /// An interface, or an RDMA port as `mlx5_0:1`.
    pub port: String,
    /// An error counter; `None` for drops of the carrier.
    pub counter: Option<String>,
    pub count: u64,
    /// When the last was seen.
    pub seconds_ago: u32,
}

impl Description {
    pub fn link(&self, index: u32) -> Option<&Link> {
        self.links.iter().find(|link| link.index == index)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// That of its interface.
    pub index: u32,
    pub role: LinkRole,
    /// The interfaces by which a loopback's traffic leaves.
    pub uplinks: Vec<u32>,
    pub adapter: Adapter,
    /// The error counters that are not zero, by name.
    pub errors: Vec<(String, u64)>,
    pub static_neighbours: Vec<StaticRange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkRole {
    /// A cable, or something that rides on cables: a bond, a VLAN, a bridge.
    #[default]
    Wired,
    /// It holds the host's address, and other interfaces carry its traffic.
    Loopback,
    Tunnel,
    /// On a server, the link to its BMC.
    Usb,
    /// It ends inside the host.
    Internal,
    Vrf,
}

/// The card behind an interface or an RDMA port. What sysfs does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adapter {
    /// Its PCI address.
    pub slot: String,
    /// Its board id, or else its PCI id.
    pub model: String,
    pub firmware: String,
    pub pcie: Option<Pcie>,
}

/// What a PCIe link has trained to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pcie {
    pub lanes: u32,
    /// A second, on each lane.
    pub megatransfers: u32,
}

/// Addresses of which `entries` have a static neighbour entry, the first and the last among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaticRange {
    pub first: IpAddr,
    pub last: IpAddr,
    pub entries: u32,
}

/// More about one of the inventory's RDMA ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaDetail {
    pub device: String,
    pub port: u32,
    pub link_layer: Option<LinkLayer>,
    pub guid: String,
    pub adapter: Adapter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LinkLayer {
    Infiniband,
    Ethernet,
}
