//! Moves a job away from a fault, through scontrol.

use std::collections::HashSet;
use std::time::SystemTime;

use anyhow::{Result, bail};
use netcheck_core::words;
use netcheck_report::Report;
use netcheck_slurm::hooks::Start;
use netcheck_slurm::hooks::steering::{Detour, Move, Moved, may_reserve};
use netcheck_slurm::requeue::Capacity;

use super::enforce::Enforcer;
use crate::commands::job_options::JobOptions;

const MOVED: &str = "moved";

impl Enforcer<'_> {
    /// Returns the nodes that the job was moved off. Fails if it runs where it is.
    pub(super) fn steer(&self, report: &Report, start: &Start) -> Result<Vec<String>> {
        let options = JobOptions::default();
        let topologies = options.topologies(self.config, self.site, &mut Vec::new())?;
        let spans: Vec<_> =
            topologies.iter().filter(|(_, it)| it.is_tree).flat_map(|(_, it)| it.spans()).collect();
        let (detour, cluster) = (Detour::of(report, &spans), self.slurm.capacities()?);
        let request = self.slurm.request(&start.job)?;
        let obstacle =
            detour.obstacle(&request, &start.nodes, &cluster, &spans, self.config.prolog.requeues);
        // Without a reservation, the next job is merely moved too.
        let _ = self.reserve(&detour, &cluster);
        if let Some(why) = obstacle {
            bail!(why);
        }
        let added: Vec<String> =
            detour.nodes.into_iter().filter(|it| !request.excluded.contains(it)).collect();
        self.slurm.requeue(&request.id)?;
        // If this fails the job may come back here, until it has used up its requeues.
        let _ = self.slurm.exclude(&request.id, &[&request.excluded[..], &added].concat());
        let mut moved: Moved = self.history.recall(MOVED);
        moved.0.push(Move { job: request.id, added: added.clone(), at: SystemTime::now() });
        let _ = self.history.remember(MOVED, &moved);
        Ok(added)
    }

    fn reserve(&self, detour: &Detour, cluster: &[Capacity]) -> Result<()> {
        for (switch, nodes) in &detour.switches {
            let known = self.slurm.own_reservations()?;
            let mut held: HashSet<&String> =
                known.iter().filter(|it| it.is_active).flat_map(|it| &it.nodes).collect();
            let before = held.len();
            let nodes: Vec<String> = nodes
                .iter()
                .filter(|node| cluster.iter().any(|it| it.node == **node))
                .cloned()
                .collect();
            held.extend(&nodes);
            if held.len() > before && may_reserve(&held, cluster) {
                self.slurm.reserve(switch, &nodes, &known)?;
            }
        }
        Ok(())
    }

    /// Gives jobs that have waited too long their old nodes back. Returns what to log.
    pub fn lift_detours(&self) -> String {
        let mut moved: Moved = self.history.recall(MOVED);
        let due = moved.take_due(SystemTime::now());
        if due.is_empty() {
            return String::new();
        }
        let lift = |it: &Move| {
            let mut request = self.slurm.request(&it.job).ok().filter(|it| it.is_pending)?;
            request.excluded.retain(|node| !it.added.contains(node));
            self.slurm.exclude(&it.job, &request.excluded).ok().map(|()| it.job.clone())
        };
        let lifted: Vec<String> = due.iter().filter_map(lift).collect();
        let _ = self.history.remember(MOVED, &moved);
        if lifted.is_empty() {
            String::new()
        } else {
            format!("; the waiting job {} may use all its nodes again", words::list(lifted))
        }
    }
}
