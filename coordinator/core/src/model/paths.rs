//! Measurements of the paths that Slurm's and other programs' traffic would take.

use netcheck_proto::calls::{PortState, Routing};
use serde::{Deserialize, Serialize};

use super::ids::{HostId, NetId};

/// A connection that a launch needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TcpPath {
    pub to: Service,
    pub port: u16,
    pub from: HostId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    Slurmd(HostId),
    Slurmctld(HostId),
    /// A listener on the coordinator's host, standing in for srun.
    Srun,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slurmd(_) => "slurmd",
            Self::Slurmctld(_) => "slurmctld",
            Self::Srun => "srun",
        }
    }

    pub fn host(self) -> Option<HostId> {
        match self {
            Self::Slurmd(host) | Self::Slurmctld(host) => Some(host),
            Self::Srun => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Try {
    pub path: TcpPath,
    pub state: PortState,
    pub at_ms: u32,
}

/// What a host's kernel says of its traffic with a peer that it cannot reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteAnswer {
    pub net: NetId,
    pub host: HostId,
    pub peer: HostId,
    pub routing: Option<Routing>,
}

/// What one host found of its servers and daemons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceLook {
    pub host: HostId,
    pub at_ms: u32,
    pub found: netcheck_proto::calls::Services,
}
