//! Calls that open and close a run, and ask a host about itself.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    /// The node that the agent claims to be. A per-node certificate proves it.
    pub name: String,
    pub hostname: String,
    pub version: String,
    /// A random number drawn when the agent starts, so that two names for one agent are recognised.
    pub instance: u64,

    pub probe_port: u16,
    /// The agent has CAP_NET_RAW.
    pub raw_sockets: bool,
    pub arp_per_second: u32,
    pub broadcasts_per_second: u32,
    /// How long ago the host booted, and the agent started.
    #[serde(default)]
    pub uptime_ms: Option<u64>,
    #[serde(default)]
    pub running_ms: Option<u64>,
}

/// Starts or joins a run, which lasts until [`EndRun`], another run's `Begin` or the end of
/// the connection. The run of the standing mesh outlasts the first two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Begin {
    /// Carried by every probe of the run; responders answer no other.
    pub token: u64,
    /// The run's hostlist. Only a node identity must give it, and must be in it.
    pub nodes: String,
    /// The ports that the run's TCP listener may use (SrunPortRange). `None` is an ephemeral port.
    pub listen_ports: Option<(u16, u16)>,
    /// The [`Inventory::digest`] of what the coordinator has kept from an earlier run.
    pub known_digest: Option<u64>,
}

impl Begin {
    /// What to send of an inventory, and whether its lists were left out.
    pub fn abridge(&self, inventory: Inventory) -> (Inventory, bool) {
        match self.known_digest.is_some_and(|known| known == inventory.digest()) {
            true => (inventory.with_lists_of(Inventory::default()), true),
            false => (inventory, false),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Begun {
    pub inventory: Inventory,
    pub is_abridged: bool,
    /// The host's clock, in milliseconds since the Unix epoch.
    pub clock_ms: u64,
    pub listener_port: Option<u16>,
    pub job_ports: JobPorts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndRun;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakeInventory;

/// Asks how a host resolves names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolve {
    /// Names to look up with the system's resolver.
    pub names: Vec<String>,
    /// A hostlist whose entries in /etc/hosts are hashed, which puts no load on a name server.
    pub digest_of: String,
    pub wait_ms: u32,
}

/// Name number `i` of [`Resolve::digest_of`] goes into digest `i % DIGESTS`.
pub const DIGESTS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolved {
    /// For each name its addresses, or `None` if the resolver did not answer in time.
    pub addresses: Vec<Option<Vec<IpAddr>>>,
    pub digests: Vec<u32>,
}

/// Asks what these interfaces have counted, with the RDMA ports that share their cables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadCounters(pub Vec<u32>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Bytes received and sent by the kernel, and then by RDMA ports.
    pub bytes: [u64; 4],
    /// Frames that arrived damaged.
    pub errors: u64,
}

/// Where a run listens as a job's programs would. They pass over a port that is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobPorts {
    /// The first free port from 1024, as Open MPI takes it.
    pub low: Option<u16>,
    /// Only where srun has a range of its own.
    pub ephemeral: Option<u16>,
}
