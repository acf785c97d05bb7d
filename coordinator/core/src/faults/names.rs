//! Faults of name resolution.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{HostId, Lookup};

/// A node's name resolves wrongly on the coordinator's host.
#[derive(Clone, Debug)]
pub enum NameAtCoordinator {
    Hangs,
    Unknown,
    /// The name leads to another node's agent. Holds the first such case.
    OtherNode(IpAddr, String),
    /// The name resolves to the first address, but the node has the second.
    OtherAddress(IpAddr, IpAddr),
}

#[derive(Clone, Debug)]
pub struct ResolverHangs;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnName {
    Unknown,
    Loopback,
    Foreign,
}

#[derive(Clone, Debug)]
pub struct NamesDisagree {
    pub example: Lookup,
    pub agreed: IpAddr,
    pub viewers: BTreeSet<HostId>,
    pub subjects: BTreeSet<HostId>,
}

#[derive(Clone, Debug)]
pub struct ControllerName {
    pub controller: HostId,
    /// The controller's lookup of the nodes failed, rather than their lookup of the controller.
    pub by_controller: bool,
    /// What the first wrong lookup gave.
    pub address: Option<IpAddr>,
}

/// A name that a node gives itself or has in Slurm. Holds the first such case.
#[derive(Clone, Debug)]
pub enum PeerName {
    Unknown(crate::model::NameLookup),
    OnOtherNetwork(crate::model::NameLookup),
}
