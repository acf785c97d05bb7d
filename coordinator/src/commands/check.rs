//! The main job: check some nodes and report.

use anyhow::Result;
use netcheck_proto::identity::Identity;
use tokio::time::Instant;

use super::job_options::JobOptions;
use super::{dry_run, output, witnesses};
use crate::check::{Options, check};
use crate::config::Config;
use crate::fleet::QuicFleet;
use crate::job::{Job, Probe};
use crate::model::Verdict;
use crate::report::Report;
use crate::runtime::block_on;

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(id = "check")]
pub struct Args {
    #[command(flatten)]
    job: JobOptions,
    /// Show what would be checked and sent; needs no identity, and sends nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: output::Options,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let mut started = std::time::Instant::now();
    let mut job = args.job.job(config, args.dry_run)?;
    if args.dry_run {
        return dry_run::show(&job, args.output.format).map(|()| Verdict::Pass);
    }
    job = witnesses::borrow(&args.job, config, job)?;
    let (identity, _launched) = args.job.agents(config, &mut job, &mut started)?;
    if job.runs(Probe::Storm) {
        output::complain(&dry_run::storm_notice(&job));
    }
    let report = measure(identity, &job, started.into(), &output::progress)?;
    args.output.show(&report)?;
    Ok(report.verdict)
}

/// Checks a job over connections of its own.
pub fn measure(
    identity: Identity,
    job: &Job,
    started: Instant,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let record = block_on(async {
        let fleet = QuicFleet::new(identity, job.hosts.len())?;
        let record = check(&fleet, job, started, &Options { progress, ..Default::default() }).await;
        fleet.close().await;
        Ok(record)
    })?;
    progress("");
    Ok(Report::new(record))
}
