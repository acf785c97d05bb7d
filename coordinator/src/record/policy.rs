//! The limits that measurements are judged against.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnose::Kind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub thresholds: Thresholds,
    pub slurm: SlurmLimits,
    pub silences: Vec<Silence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub loss_warn_percent: f64,
    pub loss_fail_percent: f64,
    /// A round trip below this is never slow.
    #[serde(with = "humantime_serde")]
    pub latency_floor: Duration,
    /// A round trip above this is always slow.
    #[serde(with = "humantime_serde")]
    pub latency_ceiling: Duration,
    /// Between the two, slow means this many times the network's quicker pairs.
    pub latency_factor: f64,
    #[serde(with = "humantime_serde")]
    pub slow_host: Duration,
    /// The share of MessageTimeout or TCPTimeout that is worth a warning.
    pub timeout_warn_percent: f64,
    /// How long munge credentials live, which is the clock skew that it tolerates.
    #[serde(with = "humantime_serde")]
    pub munge_ttl: Duration,
    pub table_full_percent: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            loss_warn_percent: 1.0,
            loss_fail_percent: 3.0,
            latency_floor: Duration::from_millis(3),
            latency_ceiling: Duration::from_millis(10),
            latency_factor: 5.0,
            slow_host: Duration::from_millis(15),
            timeout_warn_percent: 50.0,
            munge_ttl: Duration::from_secs(300),
            table_full_percent: 90.0,
        }
    }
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
}

impl Default for SlurmLimits {
    fn default() -> Self {
        Self {
            message_timeout: Duration::from_secs(10),
            tcp_timeout: Duration::from_secs(2),
            tree_width: 16,
            srun_ports: None,
        }
    }
}

/// A known finding, to be reported as `info` for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub kind: Kind,
    /// It applies only if all of the finding's nodes are among these.
    pub nodes: Option<Vec<String>>,
    pub network: Option<String>,
    /// The last day on which it applies, as YYYY-MM-DD in UTC.
    pub until: String,
    pub reason: String,
}
