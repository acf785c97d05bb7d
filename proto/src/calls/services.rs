//! The call about what jobs need besides the network: servers, daemons and settings.
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::PortState;

/// The variables that can cure a job's choice of interface or port.
pub const JOB_SETTINGS: [&str; 5] = [
    "OMPI_MCA_btl",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
    "OMPI_MCA_btl_tcp_port_min_v4",
    "NCCL_SOCKET_IFNAME",
];

/// Tries the host's file servers, resolvers and daemons, and some `named` services.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TryServices {
    /// Each as HOST:PORT. For a node identity, the agent takes those of its own config instead.
    pub named: Vec<String>,
    /// SlurmctldAddr, as HOST:PORT. For a node identity it must lie within the cluster.
    pub slurmctld: Option<String>,
    /// Where the host's slurmd should listen, if it is a Slurm node.
    pub slurmd: Option<SocketAddr>,
    pub wait_ms: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Services {
    pub servers: Vec<(Server, PortState)>,
    /// Empty for a host that is no Slurm node.
    pub daemons: Vec<(Daemon, DaemonState)>,
    /// No TCP connection can be made on the loopback, which PMIx uses.
    pub lacks_loopback: bool,
    /// Those of [`JOB_SETTINGS`] that the libraries' own config files set.
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Server {
    pub role: ServerRole,
    /// Each as HOST:PORT. Any one of them will do.
    pub endpoints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerRole {
    Nfs,
    Lustre,
    Beegfs,
    Ceph,
    Resolver,
    Slurmctld,
    Named,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Daemon {
    Slurmd,
    Munged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DaemonState {
    Answers,
    Dead,
    Frozen,
    /// munged has no socket, but may not be used, or be out of the agent's sight.
    Absent,
}
