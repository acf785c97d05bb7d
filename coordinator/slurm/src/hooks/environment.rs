//! What Slurm's environment says of the hook that is running.

use anyhow::{Context, Result, bail, ensure};

use crate::allocation;
use crate::hooks::Start;

pub struct Hook {
    pub start: Start,
    pub partition: Option<String>,
    pub moment: Moment,
    /// The id of a heterogeneous job, if Slurm must be asked for its other components' nodes.
    pub whole_job: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Before,
    AfterSuccess,
    AfterFailure,
}

fn variable(key: &str) -> Option<String> {
    std::env::var(key).ok().filter(|value| !value.is_empty())
}

impl Hook {
    pub fn from_environment() -> Result<Self> {
        let job = variable("SLURM_JOB_ID").context(
            "SLURM_JOB_ID is not set: this command is for Slurm to run, and `--self-test` tries it",
        )?;
        let context = variable("SLURM_SCRIPT_CONTEXT");
        let node = match context.as_deref() {
            Some("prolog_slurmctld" | "epilog_slurmctld") => None,
            Some("prolog_slurmd" | "epilog_slurmd") => {
                Some(variable("SLURMD_NODENAME").context("SLURMD_NODENAME is not set")?)
            }
            None => variable("SLURMD_NODENAME"),
            Some(other) => {
                bail!("it runs as a prolog or an epilog of slurmd or slurmctld, not as {other}")
            }
        };
        let statuses = ["SLURM_JOB_EXIT_CODE", "SLURM_JOB_DERIVED_EC"].map(variable);
        let moment = match context.is_some_and(|it| it.starts_with("epilog")) {
            false => Moment::Before,
            true if statuses.iter().flatten().any(|status| status != "0") => Moment::AfterFailure,
            true => Moment::AfterSuccess,
        };
        // MPI spans the components of a heterogeneous job.
        let mut nodes = allocation::allocation()?;
        if let Some(all) = variable("SLURM_HET_JOB_NODELIST") {
            nodes = allocation::names("SLURM_HET_JOB_NODELIST", &[nodes.join(","), all])?;
        }
        ensure!(!nodes.is_empty(), "SLURM_JOB_NODELIST is not set");
        ensure!(
            node.as_ref().is_none_or(|node| nodes.contains(node)),
            "this node is not among the job's"
        );
        // Slurm does not tell a node of the other components, so the first node of each asks.
        let whole_job = variable("SLURM_HET_JOB_ID").filter(|_| node.as_ref() == nodes.first());
        let restarts = variable("SLURM_JOB_RESTART_COUNT").and_then(|count| count.parse().ok());
        Ok(Self {
            start: Start { job: allocation::job_id(&job)?, nodes, node, restarts },
            partition: variable("SLURM_JOB_PARTITION"),
            moment,
            whole_job: whole_job.map(|id| allocation::job_id(&id)).transpose()?,
        })
    }
}
