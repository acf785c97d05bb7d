//! What the config file and the command line say about networks.

use ipnet::IpNet;
use netcheck_proto::inventory::Interface;
use serde::{Deserialize, Serialize};

use crate::model::matches_any;

/// The user's settings for what counts as a network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Naming {
    /// Patterns of interface names.
    pub ignored: Vec<String>,
    pub named: Vec<Named>,
}

/// A network that the user defines, by its subnets, its interfaces' names, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
    #[serde(default)]
    pub subnets: Vec<IpNet>,
    #[serde(default)]
    pub interfaces: Vec<String>,
}

impl Named {
    pub(super) fn holds(&self, interface: &Interface, own: &IpNet) -> bool {
        (self.subnets.is_empty() || self.subnets.iter().any(|subnet| subnet.contains(&own.addr())))
            && (self.interfaces.is_empty() || matches_any(&self.interfaces, &interface.name))
    }
}
