//! Faults of ARP and broadcasts.

use std::net::IpAddr;

use netcheck_proto::inventory::Mac;

use crate::infer::part::Side;
use crate::model::{Burst, HostId};

#[derive(Clone, Debug)]
pub enum DuplicateAddress {
    HeldTwice(IpAddr),
    Squatter(IpAddr, Mac),
    Proxy(Mac),
}

#[derive(Clone, Debug)]
pub struct NoBroadcast;

#[derive(Clone, Debug)]
pub struct StormControl {
    pub reach: Reach,
    /// Whether the limit is on inbound or outbound broadcasts.
    pub side: Side,
    pub senders: Vec<HostId>,
    /// How many broadcasts pass in one burst, and how many a launch and MPI's wire-up need.
    pub passes: usize,
    pub launch: usize,
    pub peers: usize,
    pub worst: Option<Burst>,
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Everywhere,
    Leaf,
    Port,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub per_second: u32,
    /// Frames that pass at once after a pause.
    pub allowance: u32,
}

#[derive(Clone, Debug)]
pub struct ArpFlux {
    pub answered_by: String,
}

/// A port went down just after its host's broadcasts, in this check or an earlier one.
#[derive(Clone, Debug)]
pub struct ShutPort;

/// Frames sent to a MAC pass, and ARP requests get no reply.
#[derive(Clone, Debug)]
pub struct NoArpReply;
