//! Faults of a host's interfaces.

use std::collections::BTreeMap;
use std::net::IpAddr;

use netcheck_proto::inventory::PortEvents;

use crate::model::{HostId, NetId};

/// What a node lacks on the first of its missing networks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingInterface {
    pub net: NetId,
    pub lack: Lack,
    /// The interface's name on the other nodes of the class, and how many of them have it.
    pub interface: String,
    pub others: usize,
    /// Too few nodes lack the interface for that to be by design.
    pub is_rare: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Hardware,
    Link,
    Address,
    /// The interface has an address, but in no subnet that another node shares.
    RightAddress,
    /// The interface serves another network.
    ExtraAddress,
    /// An interface of another name has the same routes, so it may be this one renamed.
    Name,
}

#[derive(Clone, Debug)]
pub struct CarrierDropped {
    pub drops: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressChanged {
    pub before: Option<IpAddr>,
    pub after: Option<IpAddr>,
}

#[derive(Clone, Debug)]
pub struct NoCarrier;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeadMember {
    pub whole: String,
    pub is_bond: bool,
    pub member: String,
}

/// A link's drops or errors in the last hour, from the worst of the affected hosts.
#[derive(Clone, Debug)]
pub struct UnstableLink(pub PortEvents);

#[derive(Clone, Debug)]
pub struct Renamed {
    pub usual: String,
    /// The nodes that use each other name.
    pub others: BTreeMap<String, Vec<HostId>>,
}

#[derive(Clone, Debug)]
pub struct SlowerLink {
    pub slowest: u32,
    pub usual: u32,
}
