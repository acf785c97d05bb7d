//! Carries out a decision through scontrol.

use std::fs::{File, TryLockError};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use netcheck_core::words;
use netcheck_report::Report;
use netcheck_slurm::Site;
use netcheck_slurm::client::Client;
use netcheck_slurm::hooks::decision::{Decision, Drain, Ledger};
use netcheck_slurm::hooks::{Settings, Start, decision};
use netcheck_store::history::History;

use crate::commands::selection::SLURM_TIMEOUT;
use crate::config::Config;

const LEDGER: &str = "drains";

pub struct Enforcer<'a> {
    pub settings: &'a Settings,
    pub history: &'a History,
    pub site: &'a Site,
    pub slurm: Client,
}

impl Enforcer<'_> {
    /// Returns the rest of the log line, and whether the job is to be stopped.
    pub fn before_job(&self, report: &Report, start: &Start) -> (String, bool) {
        let acted = match decision::decide(report, start, self.settings) {
            Decision::LetRun(None) => return (String::new(), false),
            Decision::LetRun(Some(why)) => Err(anyhow!(why)),
            Decision::Drain(drains) => {
                self.drain(drains.clone()).map(|done| match done.is_empty() {
                    true => format!(
                        "stopped the job; {} had been taken out of service already",
                        nodes(&drains)
                    ),
                    false => format!("drained {} and stopped the job", nodes(&done)),
                })
            }
            Decision::Requeue => requeue(start, self.settings, &self.slurm),
        };
        match acted {
            Ok(done) => (format!("; {done}"), true),
            Err(why) => (format!("; the job runs, as {why:#}"), false),
        }
    }

    /// Enforces where there is no job to stop. Returns the message, and the drains that were made.
    pub fn without_job(&self, report: &Report, start: &Start) -> (String, Vec<Drain>) {
        let drained = match decision::decide(
            report,
            &Start { restarts: None, ..start.clone() },
            self.settings,
        ) {
            Decision::Drain(drains) => self.drain(drains),
            Decision::LetRun(Some(why)) => Err(anyhow!(why)),
            Decision::LetRun(None) | Decision::Requeue => Err(anyhow!("no node has failed")),
        };
        match drained {
            Ok(done) if done.is_empty() => {
                ("drained nothing, as that had been done already".into(), done)
            }
            Ok(done) => (format!("drained {}", nodes(&done)), done),
            Err(why) => (format!("drained nothing, as {why:#}"), Vec::new()),
        }
    }

    /// Succeeds only once the bad nodes are out of service, so a job cannot come back to them.
    fn drain(&self, drains: Vec<Drain>) -> Result<Vec<Drain>> {
        let _turn = take_turn(self.site);
        let (mut ledger, now) = (self.history.recall::<Ledger>(LEDGER), SystemTime::now());
        let due = ledger
            .admit(drains, &self.slurm.nodes()?, self.settings, now)
            .map_err(|why| anyhow!(why))?;
        for (drain, done) in due.iter().zip(0..) {
            self.slurm.drain(&drain.nodes, &drain.reason).map_err(|error| {
                if done == 0 {
                    error
                } else {
                    error.context(format!("only {} could be drained", nodes(&due[..done])))
                }
            })?;
            ledger.add(&drain.nodes, now);
            // Without the ledger, the limit still counts the nodes that are drained now.
            let _ = self.history.remember(LEDGER, &ledger);
        }
        Ok(due)
    }
}

fn nodes(drains: &[Drain]) -> String {
    words::nodes(drains.iter().flat_map(|drain| &drain.nodes))
}

/// The rest of the log line, where nothing is enforced.
pub fn what_it_would_do(report: &Report, start: &Start, settings: &Settings) -> String {
    match decision::decide(report, start, settings) {
        Decision::Drain(drains) => format!("; --enforce would drain {}", nodes(&drains)),
        _ => String::new(),
    }
}

/// Prologs on one host take turns, so that the hourly limit holds.
/// Locking an existing file needs no disk space. Any user can hold that lock, so the wait is short.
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

/// For `--drain`. Returns what to say.
pub fn by_hand(report: &Report, config: &Config, site: &Site) -> String {
    let start = Start {
        nodes: report.record.nodes().map(|(_, host)| host.name.clone()).collect(),
        ..Default::default()
    };
    let enforcer = Enforcer {
        settings: &config.prolog,
        history: &config.history,
        site,
        slurm: site.client(SLURM_TIMEOUT),
    };
    enforcer.without_job(report, &start).0
}
