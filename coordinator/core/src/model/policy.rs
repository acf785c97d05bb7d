//! The limits that measurements are judged against.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::groups::Group;
use super::kind::Kind;
use super::thresholds::Thresholds;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub thresholds: Thresholds,
    pub slurm: SlurmLimits,
    pub silences: Vec<Silence>,
    pub groups: Vec<Group>,
    /// Patterns of the RDMA devices and ports that are not judged.
    pub ignored_rdma_ports: Vec<String>,
    /// The variables that jobs already have, of those that netcheck may advise.
    pub environment: Environment,
}

/// What the site's slurm.conf says; the defaults are Slurm's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlurmLimits {
    #[serde(with = "humantime_serde")]
    pub message_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub tcp_timeout: Duration,
    pub tree_width: usize,
    pub srun_ports: Option<(u16, u16)>,
    pub slurmd_port: u16,
    /// How long a job's credential lasts, and with auth/slurm a message's token. Absent in reports of 0.1.0.
    #[serde(with = "humantime_serde")]
    pub credential_life: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub token_life: Option<Duration>,
    /// Slurm authenticates through munged, at its usual socket.
    pub uses_munge: bool,
}

impl Default for SlurmLimits {
    fn default() -> Self {
        Self {
            message_timeout: Duration::from_secs(10),
            tcp_timeout: Duration::from_secs(2),
            tree_width: 16,
            srun_ports: None,
            slurmd_port: 6818,
            credential_life: None,
            token_life: None,
            uses_munge: false,
        }
    }
}

/// A known finding, to be reported as `info` for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub kind: Kind,
    /// The silence applies only if all of the finding's nodes are among these.
    pub nodes: Option<Vec<String>>,
    pub network: Option<String>,
    /// The last day on which it applies, as YYYY-MM-DD, or the last second; in UTC.
    pub until: String,
    pub reason: String,
}

impl Silence {
    pub fn holds_at(&self, time: SystemTime) -> bool {
        let now = humantime::format_rfc3339_seconds(time).to_string();
        now[..self.until.len().min(now.len())] <= *self.until
    }
}

pub type Environment = std::collections::BTreeMap<String, String>;
