//! Faults of a host's clock, tables and set-up.

use netcheck_proto::inventory::{Conntrack, NeighbourTable};

use crate::model::{HostId, NetId, Why};

#[derive(Clone, Debug)]
pub struct ClockSkew {
    /// The offset of the worst clock.
    pub ahead_ms: i64,
    pub is_against_controller: bool,
    /// Slurm's own limit, where the skew has passed that and not munge's.
    pub slurm_limit_ms: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Intended(pub Vec<(Exception, Vec<HostId>)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exception {
    Interface(String, Why),
    /// Networks that a whole hardware class lacks.
    Networks(Vec<NetId>),
    /// RDMA ports that are down on a whole hardware class.
    SparePorts(Vec<String>),
    StaticNeighbours(NetId),
}

/// The worst table, and the entries that the job needs in it.
#[derive(Clone, Debug)]
pub struct NeighbourTableFull {
    pub ipv6: bool,
    pub table: NeighbourTable,
    pub needed: u32,
}

#[derive(Clone, Debug)]
pub struct ConntrackFull(pub Conntrack);

#[derive(Clone, Debug)]
pub struct NoFreePort(pub u16, pub u16);

impl NeighbourTableFull {
    /// The address family, as sysctl spells it.
    pub fn family(&self) -> &'static str {
        if self.ipv6 { "ipv6" } else { "ipv4" }
    }
}
