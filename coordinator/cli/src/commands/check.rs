//! The main job: check some nodes and report.

use anyhow::Result;
use netcheck_core::model::Verdict;

use super::job_options::JobOptions;
use super::{dry_run, output, witnesses};
use crate::config::Config;
use crate::hooks::enforce;
use crate::measure::{Cluster, measure};

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(id = "check")]
pub struct Args {
    #[command(flatten)]
    job: JobOptions,
    /// Show what would be checked and sent; needs no identity, and sends nothing
    #[arg(long)]
    dry_run: bool,
    /// Drain the nodes that are at fault, within the limits under [prolog]
    #[arg(long, conflicts_with = "dry_run")]
    drain: bool,
    #[command(flatten)]
    output: output::Options,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let mut started = std::time::Instant::now();
    let mut job = args.job.job(config, args.dry_run)?;
    if args.dry_run {
        return dry_run::show(&job, config, args.output.format()).map(|()| Verdict::Pass);
    }
    job = witnesses::borrow(&args.job, config, job)?;
    let site = args.job.selection.site(config)?;
    let (identity, _launched) = args.job.agents(config, &mut job, &mut started)?;
    dry_run::give_notice(&job);
    // Launched agents run only on the nodes that were named.
    let cluster =
        args.job.launch.is_none().then_some(Cluster { options: &args.job, config, own: None });
    let report = measure(identity, &job, &site, cluster, started.into(), &output::progress)?;
    let shown = args.output.show(&report);
    if args.drain {
        output::complain(&enforce::by_hand(&report, config, &site));
    }
    shown
}
