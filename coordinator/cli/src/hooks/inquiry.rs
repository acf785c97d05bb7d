//! The checks that one prolog makes: a first look and, before it acts, a wider one.

use std::time::Duration;

use anyhow::{Result, ensure};
use netcheck_check::job::{Job, Probe};
use netcheck_check::probes::broadcasts::bursts;
use netcheck_core::model::{Record, Severity, Verdict};
use netcheck_report::Report;
use netcheck_slurm::Site;
use netcheck_slurm::hooks::Start;
use netcheck_slurm::hooks::peers::{Leaves, WITNESSES};
use tokio::time::Instant;

use crate::commands::job_options::JobOptions;
use crate::config::Config;
use crate::measure::measure;

/// The most nodes that a node checks, to see how many are bad, before it drains itself.
const CENSUS: usize = 64;

pub struct Inquiry<'a> {
    pub options: JobOptions,
    pub config: &'a Config,
    pub site: &'a Site,
    pub start: &'a Start,
    /// A job is about to start, so its broadcasts and its path to the controller are rehearsed.
    pub is_launch: bool,
    pub until: Instant,
}

impl Inquiry<'_> {
    /// Checks the job or, as Prolog, this node.
    /// If more nodes would settle a fault, it checks against them before acting.
    pub fn check(&self, enforces: bool) -> Result<Report> {
        let topologies = self.options.topologies(self.config, self.site, &mut Vec::new())?;
        let spans = topologies.first().map(|(_, topology)| topology.spans()).unwrap_or_default();
        let (leaves, nodes) = (Leaves::new(&spans), &self.start.nodes);
        let circle = |node: &String, peers| -> Vec<String> {
            let witnesses = leaves.witnesses(node, nodes, peers);
            nodes.iter().filter(|name| *name == node || witnesses.contains(name)).cloned().collect()
        };
        let leads = self.is_launch && self.start.node.as_ref().is_none_or(|node| *node == nodes[0]);
        let launch = bursts::width(
            usize::MAX,
            self.site.limits(if leads { nodes.len() } else { 0 }).tree_width,
            true,
        )
        .max(WITNESSES);
        let mut checked = match &self.start.node {
            Some(node) => circle(node, if leads { launch } else { WITNESSES }),
            None => nodes.clone(),
        };
        let first = self.look_at(&checked, leads)?;
        if !enforces || first.verdict != Verdict::Fail {
            return Ok(first);
        }

        let before = checked.len();
        // Each node decides alone, so a bad one must see whether so many are bad
        // that it is the fabric.
        if let Some(node) = self.start.node.as_ref().filter(|node| first.drain.contains(node)) {
            checked = circle(node, CENSUS.max(before) - 1);
        }
        let cluster: Vec<String> = self
            .site
            .conf
            .nodes
            .iter()
            .filter(|node| !node.is_absent)
            .map(|node| node.host.name.clone())
            .collect();
        for suspect in self.suspects(&first) {
            let recruits = leaves.witnesses(suspect, &cluster, 3);
            checked.extend(
                recruits
                    .into_iter()
                    .filter(|name| !checked.contains(name))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
        }
        if checked.len() == before {
            return Ok(first);
        }
        let second = self.look_at(&checked, false).and_then(unless_blank);
        Ok(second.unwrap_or_else(|error| unconfirmed(first, &error)))
    }

    /// Nodes that may be at fault, where the job has too few nodes to tell.
    fn suspects<'a>(&'a self, report: &'a Report) -> Vec<&'a String> {
        let failures = report
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Fail && !finding.drain);
        let suspects = failures.flat_map(|finding| match self.start.nodes.len() {
            2 => &self.start.nodes[..],
            _ if finding.cause.as_ref().is_some_and(|cause| cause.needs_witnesses()) => {
                &finding.nodes
            }
            _ => &[],
        });
        suspects
            .filter(|name| self.start.node.as_ref().is_none_or(|own| own == *name))
            .take(4)
            .collect()
    }

    /// Only the check that `leads` rehearses the launch, so that a job causes one ARP burst and one
    /// call on the controller.
    fn look_at(&self, nodes: &[String], leads: bool) -> Result<Report> {
        let hosts = nodes.iter().map(|name| self.site.host(name)).collect();
        let mut job: Job = self.options.job_of(hosts, self.config, self.site, Vec::new())?;
        (job.prolog_grade, job.controller_required, job.slurm_job) =
            (true, false, Some(self.start.job.clone()).filter(|id| !id.is_empty()));
        // Without a job, do not ask Slurm:
        // one dead witness would cause a call from each of its peers.
        job.asks_slurm &= job.slurm_job.is_some();
        if !leads {
            job.probes.retain(|probe| *probe != Probe::ArpBurst);
            job.forget_controller();
        }
        let identity = self.options.identity(self.config, &mut job)?;
        let now = Instant::now();
        job.deadline = self.until.saturating_duration_since(now);
        // With too short a deadline, silence is no evidence.
        ensure!(job.deadline >= Duration::from_millis(500), "too little of the deadline was left");
        measure(identity, &job, self.site, now, &|_| {})
    }
}

/// A first look that needed a second is worth logging and keeping, but not acting on.
fn unconfirmed(report: Report, why: &anyhow::Error) -> Report {
    Report::new(Record { unconfirmed: Some(why.to_string()), ..report.record })
}

/// A second look that was cut short before it found anything would read as if no
/// fault had been seen.
fn unless_blank(second: Report) -> Result<Report> {
    let is_blank = second.findings.iter().all(|finding| finding.severity < Severity::Fail);
    ensure!(!(is_blank && second.record.unfinished), "a second look could not be finished");
    Ok(second)
}

#[cfg(test)]
mod tests {
    use netcheck_core::model::testing::Path::Clear;
    use netcheck_core::model::testing::{Check, Pairs, everyone, port};

    use super::*;

    #[test]
    fn a_second_look_that_is_cut_short_counts_only_if_it_found_a_fault() {
        let counts = |check: Check, unfinished| {
            unless_blank(Report::new(Record { unfinished, ..check.record })).is_ok()
        };
        let clean = Check::three_racks().sweep(everyone().are(Clear));
        assert!(counts(clean.clone(), false) && !counts(clean, true));
        assert!(counts(Check::three_racks().cut(port(5)), true));
    }
}
