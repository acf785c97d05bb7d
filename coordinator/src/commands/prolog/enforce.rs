//! Carries out a prolog's decision through scontrol.

use std::fs::{File, TryLockError};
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
    timeout: Duration,
) -> (String, bool) {
    let slurm = site.client(timeout);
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
    let _turn = take_turn(site);
    let bad = words::nodes(drains.iter().flat_map(|drain| &drain.nodes));
    let due = decision::within_limits(drains, &slurm.nodes()?, settings, SystemTime::now())
        .map_err(|why| anyhow!(why))?;
    for (drain, done) in due.iter().zip(0..) {
        let so_far = words::nodes(due[..done].iter().flat_map(|drain| &drain.nodes));
        slurm.drain(&drain.nodes, &drain.reason).map_err(|error| {
            if done == 0 { error } else { error.context(format!("only {so_far} could be drained")) }
        })?;
    }
    Ok(match due.is_empty() {
        true => format!("stopped the job; {bad} had been taken out of service already"),
        false => format!(
            "drained {} and stopped the job",
            words::nodes(due.iter().flat_map(|drain| &drain.nodes))
        ),
    })
}

/// Prologs on one host take turns, so that the hourly limit holds. Locking a file that is there
/// needs no disk space. Any user can hold that lock, so it is not waited for long.
fn take_turn(site: &Site) -> Option<File> {
    let file = File::open(site.path.clone().or(std::env::current_exe().ok())?).ok()?;
    for _ in 0..100 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            _ => break,
        }
    }
    Some(file)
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
