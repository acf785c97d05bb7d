//! The flags of `netcheck prolog`.

use std::path::PathBuf;
use std::time::Duration;

use crate::commands::job_options;

/// Check a starting job's nodes, as Slurm's PrologSlurmctld or Prolog, or a
/// failed one's, as an epilog
///
/// Exits 0 unless it means to stop the job.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Drain nodes that are at fault, and have the job requeued [default: only log
    /// and keep the report]
    #[arg(long)]
    pub(super) enforce: bool,
    /// Give the hook's user the identity and the history folder, and install the wrapper; as root
    #[arg(long, alias = "setup", conflicts_with = "self_test")]
    pub(super) set_up: bool,
    /// Try the hook as Slurm would run it, through to the right to drain, and say what to mend
    #[arg(long)]
    pub(super) self_test: bool,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pub(super) pki: Option<PathBuf>,
    /// Where reports are kept [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    pub(super) history: Option<PathBuf>,
    /// The job is let run by then, whatever is known [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = job_options::duration)]
    pub(super) deadline: Option<Duration>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    pub(super) slurm_conf: Option<PathBuf>,
}
