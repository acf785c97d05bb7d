//! Moves a job away from a fault, through scontrol.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use netcheck_report::Report;
use netcheck_slurm::client::Client;
use netcheck_slurm::hooks::Start;
use netcheck_slurm::hooks::steering::{Detour, Move, Moved, may_reserve};
use netcheck_slurm::requeue::Capacity;
use netcheck_store::history::History;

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
        let (cluster, request) = (self.slurm.capacities()?, self.slurm.request(&start.job)?);
        let obstacle = |it: &Detour| {
            it.obstacle(&request, &start.nodes, &cluster, &spans, self.config.prolog.requeues)
        };
        let mut choices = Detour::choices(report, &spans, &cluster);
        let detour =
            choices.swap_remove(choices.iter().position(|it| obstacle(it).is_none()).unwrap_or(0));
        // Without a reservation, the next job is merely moved too.
        let _ = self.reserve(&detour, &cluster);
        if let Some(why) = obstacle(&detour) {
            bail!(why);
        }
        let added: Vec<String> =
            detour.nodes.into_iter().filter(|it| !request.excluded.contains(it)).collect();
        self.slurm.requeue(&request.id)?;
        // If this fails the job may come back here, until it has used up its requeues.
        let _ = self.slurm.exclude(&request.id, &[&request.excluded[..], &added].concat());
        // Hooks that run at once must not lose each other's moves.
        let _turn = take_turn(self.history);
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
}

fn take_turn(history: &History) -> Option<File> {
    (0..100)
        .find_map(|attempt| {
            std::thread::sleep(Duration::from_millis(attempt.min(2)));
            history.lock(MOVED).transpose()
        })?
        .ok()
}

/// Gives jobs that have waited too long their old nodes back. Returns what to log.
/// A move is forgotten only once Slurm has answered for it.
pub fn lift_detours(history: &History, slurm: impl FnOnce() -> Result<Client>) -> String {
    let (mut due, now) = (history.recall::<Moved>(MOVED).0, SystemTime::now());
    due.retain(|it| it.is_due(now));
    let asked =
        (!due.is_empty()).then(|| slurm().and_then(|slurm| Ok((slurm.pending_jobs()?, slurm))));
    let Some(Ok((pending, slurm))) = asked else { return String::new() };
    let lift = |it: &Move| {
        let mut request = slurm.request(&it.job)?;
        request.excluded.retain(|node| !it.added.contains(node));
        slurm.exclude(&it.job, &request.excluded)
    };
    due.retain(|it| !pending.contains(&it.job) || lift(it).is_ok());

    let _turn = take_turn(history);
    let mut moved: Moved = history.recall(MOVED);
    moved.0.retain(|it| !due.contains(it));
    let _ = history.remember(MOVED, &moved);
    let lifted: BTreeSet<&String> =
        due.iter().map(|it| &it.job).filter(|it| pending.contains(it)).collect();
    lifted
        .iter()
        .map(|job| format!("; the waiting job {job} may use all its nodes again"))
        .collect()
}
