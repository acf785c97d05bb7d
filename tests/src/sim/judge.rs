//! Compares a report with the truth.

use std::collections::BTreeSet;

use netcheck_core::model::{Severity, Verdict};
use netcheck_report::{Finding, Report};

use super::faults::{Fault, What};
use super::timing::Timing;
use super::truth::Truth;
use super::visibility::Visibility;
use super::world::World;

/// Loss in one direction below which a node is healthy.
const FAILING_LOSS_PER_MILLE: u32 = 30;
/// Loss far enough above the failing level for the lower end of an estimate to show it.
const DRAINING_LOSS_PERCENT: u32 = 6;

#[derive(Debug)]
pub struct Judgement {
    /// The rule by which the evidence cannot decide.
    pub undecidable: Option<&'static str>,
    /// Faults that had to be named, and that no finding names exactly.
    pub missed: Vec<Fault>,
    /// Faults that did not have to be named, and were not.
    pub excused: Vec<Fault>,
    /// The indexes of the findings above `info` that name no fault exactly, or that repeat another.
    pub extra: Vec<usize>,
    /// The indexes of the findings above `info` that blame only healthy parts.
    pub misplaced: Vec<usize>,
    /// Nothing is wrong, and the verdict is not `pass`.
    pub is_false_alarm: bool,
    /// Nodes in `drain` that are healthy.
    pub wrongly_drained: Vec<String>,
    /// Where the only fault calls for a drain beyond doubt, whether its node is drained.
    pub due_drain: Option<bool>,
}

impl Judgement {
    /// `visibilities` are those of the world's faults, in order.
    pub fn new(world: &World, visibilities: &[Visibility], report: &Report) -> Self {
        let truths = world.faults.iter().zip(visibilities);
        let truths: Vec<_> =
            truths.map(|(it, seen)| Truth::new(world, report, *it, *seen)).collect();
        let findings =
            || (0..).zip(&report.findings).filter(|(_, it)| it.severity > Severity::Info);
        let mut open: Vec<&Truth> = truths.iter().collect();
        // Match the narrowest findings first, or a rack's finding would be taken to cover a bad
        // port in that rack too.
        let mut extra: Vec<_> = findings().collect();
        extra.sort_by_key(|(_, finding)| finding.nodes.len());
        extra.retain(|(_, finding)| !settles(finding, &mut open));
        extra.retain(|(_, finding)| !narrows_down(finding, &mut open));
        let misplaced =
            findings().filter(|(_, it)| !truths.iter().any(|truth| truth.is_held_by(it)));
        let left = |is_due: bool| {
            let left = open.iter().filter(|it| (it.visibility == Visibility::Clear) == is_due);
            left.map(|truth| truth.fault).collect()
        };
        let unhealthy = truths.iter().filter(|truth| makes_unhealthy(&truth.fault));
        let unhealthy: BTreeSet<_> = unhealthy.flat_map(|truth| &truth.nodes).collect();
        let undecidable = world.inexact();
        let is_certain = world.undecidable().is_none() && world.cluster.has_true_topology();
        Self {
            undecidable,
            missed: left(true),
            excused: left(false),
            extra: extra.iter().map(|(index, _)| *index).collect(),
            misplaced: misplaced.map(|(index, _)| index).collect(),
            is_false_alarm: world.faults.is_empty() && report.verdict != Verdict::Pass,
            wrongly_drained: report
                .drain
                .iter()
                .filter(|it| !unhealthy.contains(it))
                .cloned()
                .collect(),
            due_drain: match &truths[..] {
                [only] if is_certain && calls_for_a_drain(&only.fault) => {
                    Some(only.nodes.iter().all(|node| report.drain.contains(node)))
                }
                _ => None,
            },
        }
    }

    pub fn is_exact(&self) -> bool {
        self.missed.is_empty() && self.extra.is_empty() && !self.is_false_alarm
    }

    /// Where the evidence cannot decide, only draining a healthy node fails a target.
    pub fn is_failure(&self) -> bool {
        !self.wrongly_drained.is_empty() || self.undecidable.is_none() && !self.is_exact()
    }

    /// Whether the trial failed, or falls short in one of the figures that have no target.
    pub fn is_flawed(&self) -> bool {
        self.is_failure() || !self.misplaced.is_empty() || self.due_drain == Some(false)
    }
}

/// Takes the faults that the finding names exactly out of `open`.
/// Faults of one kind may share a finding, if it names their nodes and no others.
fn settles(finding: &Finding, open: &mut Vec<&Truth>) -> bool {
    let (named, rest): (Vec<&Truth>, _) = open.iter().partition(|it| it.is_part_of(finding));
    let nodes: BTreeSet<_> = named.iter().flat_map(|truth| &truth.nodes).collect();
    let is_exact = !named.is_empty() && nodes == finding.nodes.iter().collect();
    if is_exact {
        *open = rest;
    }
    is_exact
}

/// Takes a fault that was only glimpsed out of `open`, if the finding narrows it down to a pair or
/// to candidates.
fn narrows_down(finding: &Finding, open: &mut Vec<&Truth>) -> bool {
    let is_near =
        |it: &&Truth| it.visibility == Visibility::Glimpsed && it.is_narrowed_down_by(finding);
    open.iter().position(is_near).map(|index| open.remove(index)).is_some()
}

/// Draining the fault's node would not be wrong.
fn makes_unhealthy(fault: &Fault) -> bool {
    let worst_loss = fault.loss_per_mille().into_iter().max().unwrap_or(0);
    fault.host().is_some()
        && breaks_jobs(fault.what)
        && !fault.timing().is_some_and(Timing::is_brief)
        && !(1..FAILING_LOSS_PER_MILLE).contains(&worst_loss)
}

fn breaks_jobs(what: What) -> bool {
    use What::*;
    match what {
        ClockSkew { seconds } => seconds.abs() >= 300,
        NodeDown | Unplugged | BlackHole | MtuHole { .. } | Unsteady { .. } => true,
        Loss { .. } | SlightLoss { .. } | BurstyLoss { .. } => true,
        Firewall | Netmask | MissingRoute | AbsentInterface | WrongNeighbour { .. } => true,
        RdmaDown | RdmaPartition | RdmaBlocked | RdmaLoss { .. } | MissingAdapter => true,
        _ => false,
    }
}

fn calls_for_a_drain(fault: &Fault) -> bool {
    use What::*;
    fault.host().is_some()
        && matches!(
            fault.what,
            NodeDown
                | Unplugged
                | BlackHole
                | RdmaDown
                | RdmaBlocked
                | MtuHole { .. }
                | Loss { percent: DRAINING_LOSS_PERCENT.., .. }
        )
}
