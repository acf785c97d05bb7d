//! The main job: check some nodes and report.

use std::cell::Cell;

use anyhow::Result;
use futures_util::FutureExt;
use netcheck_proto::identity::Identity;
use tokio::time::Instant;

use super::job_options::JobOptions;
use super::prolog::enforce;
use super::{dry_run, output, witnesses};
use crate::check::{Options, check};
use crate::config::Config;
use crate::fleet::QuicFleet;
use crate::job::{Job, Probe};
use crate::model::{Record, Verdict};
use crate::report::Report;
use crate::runtime::block_on_agents;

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
        return dry_run::show(&job, args.output.format()).map(|()| Verdict::Pass);
    }
    job = witnesses::borrow(&args.job, config, job)?;
    let (identity, _launched) = args.job.agents(config, &mut job, &mut started)?;
    if job.runs(Probe::Storm) {
        output::complain(&dry_run::storm_notice(&job));
    }
    let report = measure(identity, &job, started.into(), &output::progress)?;
    let shown = args.output.show(&report);
    if args.drain {
        output::complain(&enforce::by_hand(&report, config, &args.job.selection.site(config)?));
    }
    shown
}

/// Checks a job over connections of its own.
pub fn measure(
    identity: Identity,
    job: &Job,
    started: Instant,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let record = block_on_agents(job.hosts.len(), async {
        let fleet = QuicFleet::new(identity, job.hosts.len())?;
        let record =
            checked(&fleet, job, started, &Options { progress, ..Default::default() }).await.0;
        fleet.close().await;
        Ok(record)
    })?;
    progress("");
    Ok(Report::new(record))
}

/// Slurm is asked only if a node is silent. Where it knows better than slurm.conf, the check starts
/// again, and the job is returned as it then was.
pub async fn checked(
    fleet: &QuicFleet,
    job: &Job,
    started: Instant,
    options: &Options<'_>,
) -> (Record, Option<Job>) {
    let Some(slurm) = &job.slurm else { return (check(fleet, job, started, options).await, None) };
    let was_asked = Cell::new(false);
    let mut asking = Box::pin(async {
        fleet.silence().await;
        was_asked.set(true);
        let slurm =
            slurm.within(job.reply_timeout().min(job.deadline.saturating_sub(started.elapsed())));
        tokio::task::spawn_blocking(move || slurm.nodes()).await?
    });
    let mut first = Box::pin(check(fleet, job, started, options));
    let (answer, done) = tokio::select! {
     biased;
     answer = &mut asking => (answer, None),
     record = &mut first => match (asking.as_mut().now_or_never(), was_asked.get()) {
      (_, false) => return (record, None),
      (Some(answer), _) => (answer, Some(record)),
      (None, _) => (asking.await, Some(record)),
     },
    };
    if let Some(revised) = answer.as_ref().ok().and_then(|cluster| job.revised(cluster)) {
        drop(first);
        let deadline = job.deadline.saturating_sub(started.elapsed());
        let mut record =
            check(fleet, &Job { deadline, ..revised.clone() }, Instant::now(), options).await;
        record.elapsed_ms = started.elapsed().as_millis() as u64;
        return (record, Some(revised));
    }
    let mut record = match done {
        Some(record) => record,
        None => first.await,
    };
    if let Err(error) = answer
        && record.nodes().any(|(_, host)| host.is_unknown())
    {
        record.note(format!(
            "Slurm could not say whether the silent nodes are powered off or have moved: \
             {error:#}."
        ));
    }
    (record, None)
}
