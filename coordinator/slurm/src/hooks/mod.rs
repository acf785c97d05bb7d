//! What Slurm's hooks are told, whom they check, and what they decide.

pub mod decision;
pub mod environment;
pub mod health;
pub mod peers;
pub mod reason;
pub mod resumption;
pub mod steering;

use std::path::PathBuf;
use std::time::Duration;

use netcheck_core::model::Kind;
use serde::Deserialize;

/// Every reason that netcheck gives Slurm starts with this, and it returns only
/// nodes whose reason does.
pub const REASON_PREFIX: &str = "netcheck:";

/// The `[prolog]` table of the config file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub enforce: bool,
    /// Patterns of partitions in which the prolog enforces or only observes,
    /// whatever `enforce` says.
    pub enforce_partitions: Vec<String>,
    pub observe_partitions: Vec<String>,
    /// Tell the job's owner of a fault. By default, wherever the prolog enforces.
    pub tell_owner: Option<bool>,
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
    pub drain_kinds: Vec<Kind>,
    pub drains_per_hour: usize,
    /// How often a batch job may be requeued over a fault that no drain would cure.
    pub requeues: u32,
    pub kill_switch: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        use Kind::*;
        Self {
            enforce: false,
            enforce_partitions: Vec::new(),
            observe_partitions: Vec::new(),
            tell_owner: None,
            deadline: Duration::from_secs(5),
            drain_kinds: vec![
                NodeDown,
                Unreachable,
                BadPath,
                Loss,
                Mtu,
                RdmaPort,
                TcpBlocked,
                ClockSkew,
                KernelTable,
                ConfigDrift,
            ],
            drains_per_hour: 16,
            requeues: 3,
            kill_switch: "/etc/netcheck/disabled".into(),
        }
    }
}

impl Settings {
    pub fn enforces(&self, by_flag: bool, partition: Option<&str>) -> bool {
        let is_in = |patterns| {
            partition
                .is_some_and(|name| netcheck_core::model::matches_any::<String>(patterns, name))
        };
        (by_flag || self.enforce || is_in(&self.enforce_partitions))
            && !is_in(&self.observe_partitions)
    }
}

/// The job that is starting, as Slurm's environment describes it.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub job: String,
    pub nodes: Vec<String>,
    /// The node that this runs on, as Prolog; `None` as PrologSlurmctld.
    pub node: Option<String>,
    /// The job's restart count, which Slurm gives since 22.05.
    pub restarts: Option<u32>,
}
