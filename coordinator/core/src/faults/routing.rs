//! Faults of netmasks, routes and neighbour entries.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use netcheck_proto::inventory::Mac;

use crate::model::{HostId, NetId, WrongEntry};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WrongNetmask {
    pub own: u8,
    pub usual: u8,
    /// The netmask excludes a peer or the controller.
    pub is_cut: bool,
}

#[derive(Clone, Debug)]
pub struct NoRoute(pub IpNet);

/// The nodes that Slurm reaches over each network.
#[derive(Clone, Debug)]
pub struct SplitControl(pub BTreeMap<NetId, Vec<HostId>>);

#[derive(Clone, Debug)]
pub struct WrongNeighbour {
    pub first: WrongEntry,
    /// The address and real MAC of the first entry's peer.
    pub address: IpAddr,
    pub true_mac: Mac,
    pub peers: BTreeSet<HostId>,
}

impl WrongNeighbour {
    pub fn sort(&self) -> &'static str {
        if self.first.permanent { "static" } else { "stale" }
    }
}
