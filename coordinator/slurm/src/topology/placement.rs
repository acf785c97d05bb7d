//! `placement`: how many leaves a job spans, against how many it asked for.

use std::collections::HashSet;

use netcheck_core::model::{Kind, Severity};
use netcheck_core::words;
use netcheck_report::Finding;
use serde::Serialize;

use crate::controller::tuning::Parameters;
use crate::topology::Span;

const DEFAULT_SWITCH_WAIT: u64 = 300;

#[derive(Debug, Serialize)]
pub struct Placement {
    pub nodes: Vec<String>,
    pub leaves: Vec<String>,
    /// The job's `--switches`.
    pub requested: Option<usize>,
    /// Nodes under no leaf.
    pub unplaced: Vec<String>,
}

impl Placement {
    pub fn new(spans: &[Span], nodes: Vec<String>, requested: Option<usize>) -> Self {
        let mut left: HashSet<&String> = nodes.iter().collect();
        let held = |span: &Span, left: &HashSet<&String>| {
            span.nodes.iter().filter(|node| left.contains(node)).count()
        };
        let mut leaves: Vec<_> = spans.iter().filter(|span| span.level == 0).enumerate().collect();
        // A node under two leaves counts for the one that holds more of the job.
        leaves.sort_by_cached_key(|(_, leaf)| std::cmp::Reverse(held(leaf, &left)));
        leaves.retain(|(_, leaf)| leaf.nodes.iter().filter(|node| left.remove(node)).count() > 0);
        leaves.sort_by_key(|(place, _)| *place);
        let unplaced = nodes.iter().filter(|node| left.contains(node)).cloned().collect();
        Self {
            leaves: leaves.into_iter().map(|(_, leaf)| leaf.name.clone()).collect(),
            unplaced,
            nodes,
            requested,
        }
    }

    pub fn sentence(&self) -> String {
        let leaves =
            format!("{} {}", self.leaves.len(), words::agree(self.leaves.len(), "leaf", "leaves"));
        let request = self.requested.map_or(String::new(), |most| {
            format!(", {} --switches={most}", if self.is_met() { "within" } else { "against" })
        });
        let names = if self.leaves.is_empty() {
            String::new()
        } else {
            format!(" ({})", words::list(&self.leaves))
        };
        format!(
            "The {} {} {leaves}{names}{request}",
            words::count(self.nodes.len(), "node"),
            words::agree(self.nodes.len(), "spans", "span")
        )
    }

    fn is_met(&self) -> bool {
        self.requested.is_none_or(|most| self.leaves.len() <= most)
    }

    pub fn findings(&self, spans: &[Span], parameters: &Parameters) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(most) = self.requested.filter(|_| !self.is_met()) {
            let wait = parameters.number("max_switch_wait").unwrap_or(DEFAULT_SWITCH_WAIT);
            let mut sizes: Vec<usize> =
                spans.iter().filter(|span| span.level == 0).map(|span| span.nodes.len()).collect();
            sizes.sort_unstable();
            let room: usize = sizes.iter().rev().take(most).sum();
            let advice = match room < self.nodes.len() {
                true => format!(
                    "That many leaves hold {room} nodes at most, so Slurm waited max_switch_wait \
                     ({wait} s) in vain: ask for more switches"
                ),
                false => format!(
                    "Slurm takes any placement once the wait is over, and caps the wait at \
                     max_switch_wait ({wait} s): raise that in SchedulerParameters, and ask with \
                     --switches={most}@TIME. Before Slurm 20.02.6, cons_tres ignored --switches"
                ),
            };
            let finding = Finding::new(Kind::Placement, Severity::Warn, self.sentence(), advice)
                .with("leaves", self.leaves.len())
                .with("requested", most)
                .with("max_switch_wait", wait);
            findings.push(Finding {
                nodes: self.nodes.clone(),
                switches: self.leaves.clone(),
                ..finding
            });
        }
        if !self.unplaced.is_empty() {
            let summary = format!(
                "{} {} under no leaf, so the count may be short",
                words::nodes(&self.unplaced),
                words::agree(self.unplaced.len(), "is", "are")
            );
            let finding = Finding::new(
                Kind::Placement,
                Severity::Warn,
                summary,
                "Check the names, and add them to the topology",
            );
            findings.push(Finding { nodes: self.unplaced.clone(), ..finding });
        }
        findings
    }
}
