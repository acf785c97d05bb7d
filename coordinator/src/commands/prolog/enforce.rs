//! Carries out a prolog's decision through scontrol.

use std::fs::File;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};

use crate::prolog::decision::{self, Decision, Drain};
use crate::prolog::{Settings, Start};
use crate::report::Report;
use crate::slurm::Site;
use crate::slurm::client::Client;
use crate::words;

/// Returns the rest of the log line, and whether the job is to be stopped.
pub fn act(
    report: &Report,
    start: &Start,
    settings: &Settings,
    site: &Site,
    patience: Duration,
) -> (String, bool) {
    let slurm = site.client(patience);
    let acted = match decision::decide(report, start, settings) {
        Decision::LetRun(None) => return (String::new(), false),
        Decision::LetRun(Some(why)) => Err(anyhow!(why)),
        Decision::Drain(drains) => drain(drains, settings, site, &slurm),
        Decision::Requeue => requeue(start, settings, &slurm),
    };
    match acted {
        Ok(done) => (format!("; {done}"), true),
        Err(why) => (format!("; the job runs, as {why:#}"), false),
    }
}

/// Succeeds only once the bad nodes are out of service, so the job cannot come back to them.
fn drain(drains: Vec<Drain>, settings: &Settings, site: &Site, slurm: &Client) -> Result<String> {
    // Prologs on one host take turns, so that the hourly limit holds. Locking a file that is there needs no disk space.
    let turn =
        site.path.clone().or(std::env::current_exe().ok()).and_then(|path| File::open(path).ok());
    let _ = turn.as_ref().map(File::lock);
    let bad = words::nodes(drains.iter().flat_map(|drain| &drain.nodes));
    let due = decision::within_limits(drains, &slurm.nodes()?, settings, SystemTime::now())
        .map_err(|why| anyhow!(why))?;
    due.iter().try_for_each(|drain| slurm.drain(&drain.nodes, &drain.reason))?;
    Ok(match due.is_empty() {
        true => format!("stopped the job; {bad} had been taken out of service already"),
        false => format!(
            "drained {} and stopped the job",
            words::nodes(due.iter().flat_map(|drain| &drain.nodes))
        ),
    })
}

fn requeue(start: &Start, settings: &Settings, slurm: &Client) -> Result<String> {
    anyhow::ensure!(
        slurm.job(&start.job)?.can_requeue,
        "it cannot be requeued, and stopping it would kill it"
    );
    Ok(format!(
        "requeued the job, {} of {} times",
        start.restarts.unwrap_or(0) + 1,
        settings.requeues
    ))
}
