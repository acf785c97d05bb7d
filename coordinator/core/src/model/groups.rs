//! The config's `[[group]]` tables:
//! hardware classes that the site defines, and what they must have.

use netcheck_proto::inventory::LinkLayer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    /// A hostlist.
    pub nodes: Option<String>,
    /// Nodes with this DMI product belong too, unless another group lists them.
    pub product: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rdma: Vec<ExpectedPorts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interface: Vec<ExpectedInterface>,
}

/// At least `count` active RDMA ports, which are at least this fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedPorts {
    pub count: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_layer: Option<LinkLayer>,
    /// Patterns of the devices that count; with none, all do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    pub rate_gbit: Option<f64>,
    pub pcie_lanes: Option<u32>,
    /// Gigatransfers a second.
    pub pcie_speed: Option<f64>,
    pub firmware: Option<String>,
}

/// At least `count` interfaces whose names match, each with a link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedInterface {
    pub name: String,
    pub count: Option<usize>,
    pub mtu: Option<u32>,
    pub speed_gbit: Option<f64>,
}
