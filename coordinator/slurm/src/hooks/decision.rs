//! Decides from a report what Slurm is told. Any doubt lets the job run.

use std::time::{Duration, SystemTime};

use netcheck_core::model::thresholds::most_at_fault;
use netcheck_core::model::{Severity, Verdict};
use netcheck_core::words;
use netcheck_report::{Finding, Report};

use serde::{Deserialize, Serialize};

use super::reason::{self, is_ours};
use super::{Settings, Start};
use crate::client::NodeState;

/// A job that has been requeued this often runs where it is, whatever is found.
const MOST_RESTARTS: u32 = 10;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Holds the reason, if there is a fault that might have been acted on.
    LetRun(Option<String>),
    Drain(Vec<Drain>),
    /// No drain is due, for the reason given, and the job should run elsewhere.
    Steer(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Drain {
    pub nodes: Vec<String>,
    pub reason: String,
}

pub fn decide(report: &Report, start: &Start, settings: &Settings) -> Decision {
    let let_run = |why: String| Decision::LetRun(Some(why));
    if report.verdict != Verdict::Fail {
        return Decision::LetRun(None);
    }
    // Witnesses from outside the job are never acted on.
    let in_job = |node: &&String| start.nodes.contains(node);
    let is_ours =
        |node: &&String| in_job(node) && start.node.as_ref().is_none_or(|own| own == *node);
    let may_drain =
        |finding: &&Finding| finding.drain && settings.drain_kinds.contains(&finding.kind);
    let drain = |finding: &Finding| Drain {
        nodes: finding.nodes.iter().filter(is_ours).cloned().collect(),
        reason: reason::write(finding, start),
    };
    let mut drains: Vec<Drain> = report.findings.iter().filter(may_drain).map(drain).collect();
    // The worst finding about a node gives its reason.
    let mut seen = std::collections::HashSet::new();
    drains.iter_mut().for_each(|drain| drain.nodes.retain(|node| seen.insert(node.clone())));
    drains.retain(|drain| !drain.nodes.is_empty());

    let bad = report.drain.iter().chain(&report.failing_witnesses).filter(in_job).count();
    let most = most_at_fault(report.record.nodes().count().min(start.nodes.len()));
    let concerns_job = |finding: &Finding| {
        finding.severity == Severity::Fail
            && (finding.nodes.is_empty() || finding.nodes.iter().any(|node| in_job(&node)))
    };
    let why = match start.restarts {
        _ if !report.findings.iter().any(concerns_job) => {
            return let_run("the fault is in a witness from outside the job".into());
        }
        Some(restarts @ MOST_RESTARTS..) => {
            return let_run(format!("it has been requeued {restarts} times already"));
        }
        _ if bad > most => {
            format!("{bad} bad nodes are over the cap of {most}, which points to the fabric")
        }
        _ if !drains.is_empty() => return Decision::Drain(drains),
        _ if report.drain.iter().any(|node| is_ours(&node)) => {
            "`drain_kinds` leaves this kind out".into()
        }
        _ if start
            .node
            .as_ref()
            .is_some_and(|own| !report.avoid.is_empty() && !report.avoid.contains(own)) =>
        {
            "the fault is in another node".into()
        }
        _ => "no drain would cure it".into(),
    };
    or_steer(report, start, settings, why)
}

/// What is left where no node is drained, for the reason `why`.
pub fn or_steer(report: &Report, start: &Start, settings: &Settings, why: String) -> Decision {
    // Of the nodes that see a fault in their own prologs, the first to be avoided acts.
    let acts = report
        .avoid
        .first()
        .is_some_and(|first| start.node.as_ref().is_none_or(|own| own == first));
    if acts && settings.requeues > 0 { Decision::Steer(why) } else { Decision::LetRun(Some(why)) }
}

/// The drains of the last hour that were made on this host.
/// Slurm forgets one when its node is resumed.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger(Vec<(String, SystemTime)>);

fn is_recent(since: SystemTime, now: SystemTime) -> bool {
    now.duration_since(since).unwrap_or_default() < Duration::from_secs(3600)
}

impl Ledger {
    pub fn add(&mut self, nodes: &[String], now: SystemTime) {
        self.0.retain(|(_, since)| is_recent(*since, now));
        self.0.extend(nodes.iter().map(|node| (node.clone(), now)));
    }

    /// Leaves out nodes that are already out of service, for any reason.
    /// Fails if the rest would exceed the hourly limit.
    pub fn admit(
        &self,
        mut drains: Vec<Drain>,
        cluster: &[NodeState],
        settings: &Settings,
        now: SystemTime,
    ) -> Result<Vec<Drain>, String> {
        // A booting node's agent can answer before its fabric is up.
        let is_named =
            |node: &&NodeState| drains.iter().any(|drain| drain.nodes.contains(&node.host.name));
        if let Some(node) = cluster.iter().filter(|node| node.is_asleep()).find(is_named) {
            return Err(format!("Slurm has {} powered off or on its way up", node.host.name));
        }
        let is_out = |name: &String| {
            cluster.iter().any(|node| node.host.name == *name && node.is_out_of_service())
        };
        drains.iter_mut().for_each(|drain| drain.nodes.retain(|name| !is_out(name)));
        drains.retain(|drain| !drain.nodes.is_empty());
        let known: Vec<&String> = self
            .0
            .iter()
            .filter(|(_, since)| is_recent(*since, now))
            .map(|(node, _)| node)
            .collect();
        let elsewhere =
            cluster.iter().filter(|node| is_ours(node) && !known.contains(&&node.host.name));
        let recent = known.len()
            + elsewhere
                .filter(|node| node.reason_since.is_none_or(|since| is_recent(since, now)))
                .count();
        let wanted: usize = drains.iter().map(|drain| drain.nodes.len()).sum();
        if wanted > 0 && recent + wanted > settings.drains_per_hour {
            return Err(format!(
                "{} drained in the last hour, and `drains_per_hour` is {}",
                words::count(recent, "node"),
                settings.drains_per_hour
            ));
        }
        Ok(drains)
    }
}
