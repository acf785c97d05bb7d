//! Faults of name resolution.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{HostId, Lookup};

/// On the host that leads the check.
#[derive(Clone, Debug)]
pub enum NameAtCoordinator {
    Hangs,
    Unknown,
    /// The first such name leads to another node's agent.
    OtherNode(IpAddr, String),
    /// It leads to the first address, and the node has the second.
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
    /// The controller looked the nodes up, and not they it.
    pub by_controller: bool,
    /// What the first wrong lookup gave.
    pub address: Option<IpAddr>,
}
