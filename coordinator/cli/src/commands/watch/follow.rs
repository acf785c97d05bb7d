//! The nodes that a watch is to check now, as Slurm has them.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};
use netcheck_check::job::Job;
use netcheck_core::model::HostId;
use netcheck_core::words;
use netcheck_slurm::client::NodeState;
use netcheck_slurm::hooks::reason::is_ours;
use netcheck_slurm::job::revised;

use crate::commands::job_options::JobOptions;
use crate::commands::selection::SLURM_BRIEF_TIMEOUT;
use crate::config::Config;

/// If Slurm cannot be asked, this fails with `must_ask`, and otherwise takes all of the nodes.
pub fn job(options: &JobOptions, config: &Config, must_ask: bool) -> Result<Job> {
    let mut options = options.clone();
    options.selection.keeps_absent = true;
    let (mut job, site) = (options.job(config, false)?, options.selection.site(config)?);
    job.asks_slurm = false;
    let cluster = match site.path.as_ref().map(|_| site.client(SLURM_BRIEF_TIMEOUT).nodes()) {
        Some(Ok(cluster)) => cluster,
        Some(Err(error)) if must_ask => return Err(error),
        _ => return Ok(job),
    };
    let aside: HashSet<&String> = cluster
        .iter()
        .filter(|node| is_meant_to_be_out(node))
        .map(|node| &node.host.name)
        .collect();
    let gone: BTreeSet<HostId> = (0..job.nodes().count())
        .map(HostId)
        .filter(|id| aside.contains(&job.hosts[*id].name))
        .collect();
    if !gone.is_empty() {
        job.notes.push(format!(
            "Set aside, as Slurm has them out of service or powered off: {}.",
            words::nodes(gone.iter().map(|id| &job.hosts[*id].name))
        ));
        job.leave_out(&gone);
    }
    ensure!(
        job.nodes().next().is_some(),
        "Slurm has all of these nodes out of service or powered off"
    );
    Ok(revised(&job, &cluster).unwrap_or(job))
}

/// A node that netcheck or Slurm itself took out has a fault, and is watched until that is mended.
fn is_meant_to_be_out(node: &NodeState) -> bool {
    let has_a_fault = is_ours(node) || node.reason.as_deref() == Some("Not responding");
    let still_runs_jobs = node.state.starts_with("draining");
    node.is_asleep()
        || node.state.starts_with("maint")
        || node.is_out_of_service() && !has_a_fault && !still_runs_jobs
}
