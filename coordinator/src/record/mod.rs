//! Everything that a check measured, as plain data. It is saved in the JSON report, so a field
//! that is added must have a default.

mod check;
mod hosts;
mod network;
mod policy;
mod samples;
#[cfg(test)]
pub mod testing;

use std::collections::BTreeSet;
use std::time::SystemTime;

pub use hosts::*;
pub use network::*;
pub use policy::*;
pub use samples::*;
use serde::{Deserialize, Serialize};

/// An index into [`Record::hosts`].
pub type HostId = usize;
/// An index into [`Record::networks`].
pub type NetId = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "humantime_serde")]
    pub started: SystemTime,
    pub elapsed_ms: u64,
    /// The host name of the machine that led the check.
    pub coordinator: String,
    /// The id of the Slurm job whose nodes these are.
    pub slurm_job: Option<String>,
    pub policy: Policy,
    /// The job's nodes in order, then the controller if it is not one of them.
    pub hosts: Vec<Host>,
    pub controller: Option<HostId>,
    pub switches: Vec<Switch>,
    pub networks: Vec<Network>,
    pub samples: Vec<Sample>,
    pub knocks: Vec<PairKnock>,
    pub wrong_entries: Vec<WrongEntry>,
    pub messages: Vec<Message>,
    pub bursts: Vec<Burst>,
    pub ramps: Vec<Ramp>,
    pub lookups: Vec<Lookup>,
    /// What was left out, or done another way, and why.
    pub notes: Vec<String>,
    /// Something that was asked for could not be measured, so the check cannot pass.
    pub unfinished: bool,
}

impl Record {
    pub fn new(hosts: Vec<Host>, policy: Policy) -> Self {
        Self {
            started: SystemTime::UNIX_EPOCH,
            elapsed_ms: 0,
            coordinator: String::new(),
            slurm_job: None,
            policy,
            hosts,
            controller: None,
            switches: Vec::new(),
            networks: Vec::new(),
            samples: Vec::new(),
            knocks: Vec::new(),
            wrong_entries: Vec::new(),
            messages: Vec::new(),
            bursts: Vec::new(),
            ramps: Vec::new(),
            lookups: Vec::new(),
            notes: Vec::new(),
            unfinished: false,
        }
    }

    /// The job's nodes.
    pub fn nodes(&self) -> impl Iterator<Item = (HostId, &Host)> {
        self.hosts.iter().enumerate().filter(|(_, host)| host.in_job)
    }

    /// The job's nodes whose agents described them.
    pub fn agents(&self) -> impl Iterator<Item = (HostId, &Agent)> {
        self.nodes().filter_map(|(id, host)| Some((id, host.agent.as_ref()?)))
    }

    pub fn name(&self, host: HostId) -> &str {
        &self.hosts[host].name
    }

    /// Its agent is still taking part.
    pub fn is_present(&self, host: HostId) -> bool {
        self.hosts[host].contact == Contact::Reached
    }

    /// The hosts that answered late while serving other checks, whose load may be to blame.
    pub fn crowded(&self) -> BTreeSet<HostId> {
        let limit = self.policy.thresholds.slow_host.as_micros();
        let is_late = |it: &&Sample| it.crowded && u128::from(it.dwell_us.max_us) > limit;
        self.samples.iter().filter(is_late).map(|sample| sample.to).collect()
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes something that was asked for and not done.
    pub fn left_undone(&mut self, note: String) {
        self.unfinished = true;
        self.note(note);
    }
}
