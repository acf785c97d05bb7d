//! Which probes each check of a watch runs.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use netcheck_check::job::{Job, Probe};
use netcheck_core::model::{Severity, Verdict};
use netcheck_report::{Finding, Report};
use tokio::time::Instant;

/// The nodes look names up this seldom, to spare the name servers.
const NAMES_EVERY: Duration = Duration::from_secs(60);
pub const BURSTS_EVERY: Duration = Duration::from_secs(15 * 60);
/// Above this many nodes a full check costs seconds of CPU, so light ones run in between.
const LARGE: usize = 2000;
const FULL_EVERY: Duration = Duration::from_secs(5 * 60);
/// A link that keeps flapping must not put off the check of all else for good.
const MOST_YIELDS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    Full,
    /// Inventories and latency, without the nodes of standing faults. It only says whether a full check is due.
    Light,
}

pub struct Rota {
    /// The user named the probes, so each check runs them all.
    is_fixed: bool,
    names_due: Instant,
    bursts_due: Instant,
    full_due: Instant,
    yields: u32,
}

impl Rota {
    pub fn new(is_fixed: bool) -> Self {
        let now = Instant::now();
        Self { is_fixed, names_due: now, bursts_due: now, full_due: now, yields: 0 }
    }

    pub fn next(&self, whole: &Job, troubled: &BTreeSet<String>, now: Instant) -> (Job, Depth) {
        let mut job = Job { looks_up_names: now >= self.names_due, ..whole.clone() };
        if self.is_fixed || now >= self.bursts_due {
            return (job, Depth::Full);
        }
        job.probes.retain(|probe| *probe != Probe::ArpBurst);
        if job.hosts.len() <= LARGE || now >= self.full_due {
            return (job, Depth::Full);
        }
        (job.probes, job.looks_up_names) = (vec![Probe::Latency], false);
        job.leave_out(
            &job.hosts.keys().filter(|host| troubled.contains(&job.hosts[*host].name)).collect(),
        );
        (job, Depth::Light)
    }

    /// Whether a check may be given up for a change in the mesh. One that broadcasts must stay to see what that did.
    pub fn may_yield(&self, job: &Job) -> bool {
        job.is_light() && !job.runs(Probe::ArpBurst) && self.yields < MOST_YIELDS
    }

    pub fn on_yield(&mut self) {
        self.yields += 1;
    }

    pub fn on_change(&mut self) {
        self.full_due = self.full_due.min(Instant::now());
    }

    pub fn on_done(&mut self, job: &Job, depth: Depth, started: Instant) {
        self.yields = 0;
        if job.looks_up_names {
            self.names_due = started + NAMES_EVERY;
        }
        if job.runs(Probe::ArpBurst) {
            self.bursts_due = started + BURSTS_EVERY;
        }
        if depth == Depth::Full {
            self.full_due = started + FULL_EVERY;
        }
    }
}

/// Whether a light check shows what the last full one did not.
pub fn has_news(light: &Report, full: &Report) -> bool {
    let known: HashSet<_> = full.findings.iter().map(Finding::place).collect();
    let is_new = |it: &Finding| it.severity > Severity::Info && !known.contains(&it.place());
    light.verdict == Verdict::Incomplete
        || full.verdict == Verdict::Incomplete
        || light.findings.iter().any(is_new)
}

#[cfg(test)]
mod tests {
    use netcheck_core::model::Host;

    use super::*;

    #[test]
    fn only_a_large_cluster_gets_light_checks_and_a_change_ends_them() {
        let depths = |nodes: usize, is_fixed| {
            let whole = Job::new((0..nodes).map(|n| Host::node(&format!("n{n}"))).collect());
            let (mut rota, troubled) = (Rota::new(is_fixed), ["n1".to_owned()].into());
            [false, false, true].map(|has_changed| {
                if has_changed {
                    rota.on_change();
                }
                let (job, depth) = rota.next(&whole, &troubled, Instant::now());
                rota.on_done(&job, depth, Instant::now());
                (depth, nodes - job.hosts.len())
            })
        };
        let full = (Depth::Full, 0);
        assert_eq!(depths(LARGE + 1, false), [full, (Depth::Light, 1), full]);
        assert_eq!([depths(LARGE, false), depths(LARGE + 1, true)], [[full; 3]; 2]);
    }
}
