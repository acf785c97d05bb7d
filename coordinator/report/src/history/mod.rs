//! What the history says: runs, incidents, and what enforcing does or would do.

mod recurring;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use netcheck_core::model::{Severity, Verdict};
pub use recurring::{Place, Recurring, recurring};
use serde::{Deserialize, Serialize};
pub use text::{headlines, local_time, text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// Empty once the report has been pruned, and for a job that was not checked.
    #[serde(default)]
    pub file: String,
    #[serde(with = "humantime_serde")]
    pub started: SystemTime,
    pub job: Option<String>,
    pub hostlist: String,
    pub verdict: Verdict,
    pub summary: String,
    /// How long the hook kept the job waiting.
    #[serde(default)]
    pub delay_ms: Option<u32>,
    #[serde(default)]
    pub action: Option<Action>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub step: Step,
    pub nodes: Vec<String>,
    /// False where the hook only observed.
    pub is_enforced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Drain,
    Steer,
    Resume,
}

/// One fault, from when it was first seen until it was seen to be gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Incident {
    /// Text, as it may be a kind that only a later release knows.
    pub kind: String,
    pub severity: Severity,
    pub network: Option<String>,
    pub nodes: Vec<String>,
    pub switches: Vec<String>,
    pub summary: String,
    pub pairs: Vec<[String; 2]>,
    /// The switch and port of each node, where known.
    pub cables: BTreeMap<String, String>,
    #[serde(with = "humantime_serde")]
    pub start: SystemTime,
    #[serde(with = "humantime_serde")]
    pub end: Option<SystemTime>,
    #[serde(with = "humantime_serde")]
    pub last_seen: SystemTime,
    pub jobs: BTreeSet<String>,
    /// The runs without a job that showed it, and the most drops of its link that one counted.
    pub other_runs: usize,
    pub drops: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub jobs: usize,
    pub unchecked: usize,
    pub unchecked_because: BTreeMap<String, usize>,
    pub median_delay_ms: Option<u32>,
    pub longest_delay_ms: Option<u32>,
    pub would_stop: usize,
    pub would_steer: usize,
    pub would_drain: BTreeSet<String>,
    pub stopped: usize,
    pub steered: usize,
    pub drained: BTreeSet<String>,
    /// How each job ended that enforcing would have stopped or steered, if Slurm knows.
    pub outcomes: BTreeMap<String, Option<String>>,
    /// For how long a watch was running.
    pub watched_seconds: u64,
}

/// The answer to one query.
#[derive(Debug, Default, Serialize)]
pub struct Past {
    /// The latest runs, the oldest first.
    pub runs: Vec<Run>,
    pub runs_total: usize,
    pub runs_not_passed: usize,
    pub incidents: Vec<Incident>,
    pub summary: Summary,
    pub notes: Vec<String>,
    /// A watch is on record, and the times of the job that was asked for are not.
    #[serde(skip)]
    pub may_be_watched: bool,
}

impl Incident {
    /// The nodes whose jobs it can touch.
    pub fn involved(&self) -> impl Iterator<Item = &String> + Clone {
        self.nodes.iter().chain(self.pairs.iter().flatten())
    }

    pub fn overlaps(&self, since: Option<SystemTime>, until: Option<SystemTime>) -> bool {
        until.is_none_or(|until| self.start <= until)
            && self.end.zip(since).is_none_or(|(end, since)| end >= since)
    }
}

/// Tells whether a job on some nodes meets a fault. One between two nodes takes both of them.
pub fn meets<'a>(nodes: &'a [String], pairs: &'a [[String; 2]]) -> impl Fn(&[String]) -> bool + 'a {
    let nodes: BTreeSet<&String> = nodes.iter().collect();
    move |job| {
        nodes.is_empty() && pairs.is_empty()
            || job.iter().any(|node| nodes.contains(node))
            || pairs.iter().any(|ends| ends.iter().all(|end| job.contains(end)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_job_meets_a_cut_pair_only_with_both_its_ends() {
        let pairs = [["a", "b"].map(String::from)];
        let meets = super::meets(&[], &pairs);
        assert!(meets(&pairs[0]) && !meets(&["a", "c"].map(String::from)));
    }
}
