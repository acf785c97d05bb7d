//! Calls about neighbour entries, and about what a switch port may send.
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Source;
use crate::arp::{ArpCost, EntryState};
use crate::inventory::Mac;

/// Compares the neighbour cache, as the run found it, with the peers' true MACs. Nothing is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckNeighbours {
    pub links: Vec<(Source, Vec<Neighbour>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    pub address: IpAddr,
    pub mac: Mac,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Neighbours {
    pub wrong_entries: Vec<CacheEntry>,
    /// One for each peer, link by link.
    pub states: Vec<EntryState>,
}

/// An entry of the kernel's neighbour cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CacheEntry {
    pub interface: u32,
    pub address: IpAddr,
    pub mac: Mac,
    pub permanent: bool,
    pub is_stale: bool,
}

/// Books the ARP frames that traffic with some peers will cause. The reply says which fit the budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BookArp {
    /// An interface, a peer on its link, the cost, and the frames a second to leave for others.
    pub wanted: Vec<(u32, IpAddr, ArpCost, u32)>,
    /// Slurm's controller talks to all nodes at once anyway. Only an operator may say so.
    pub is_exempt: bool,
}

/// Sets an interface's [`burst_hold`](crate::inventory::Interface::burst_hold).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldBursts {
    pub interface: u32,
    pub shut: Option<Vec<IpAddr>>,
}
