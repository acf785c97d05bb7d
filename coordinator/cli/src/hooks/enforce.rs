//! Carries out a decision through scontrol.

use std::fs::{File, TryLockError};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use netcheck_core::words;
use netcheck_report::Report;
use netcheck_report::history::{Action, Step};
use netcheck_slurm::Site;
use netcheck_slurm::client::Client;
use netcheck_slurm::hooks::decision::{Decision, Drain, Ledger};
use netcheck_slurm::hooks::{Settings, Start, decision};
use netcheck_store::history::{Entry, History};

use crate::commands::selection::SLURM_TIMEOUT;
use crate::config::Config;

const LEDGER: &str = "drains";

pub struct Enforcer<'a> {
    pub config: &'a Config,
    pub history: &'a History,
    pub site: &'a Site,
    pub slurm: Client,
}

/// What becomes of a starting job.
pub enum Fate {
    Runs,
    /// The hook fails, so Slurm requeues the job or ends it. These nodes are drained.
    Stopped(Vec<Drain>),
    /// The job is in the queue again, and keeps off the fault.
    Moved,
}

impl Enforcer<'_> {
    /// Returns the rest of the log line, and what becomes of the job.
    pub fn before_job(&self, report: &Report, start: &Start) -> (String, Fate) {
        let settings = &self.config.prolog;
        let decision = match decision::decide(report, start, settings) {
            Decision::Drain(drains) => match self.drain(drains.clone(), start) {
                Ok(done) if done.is_empty() => {
                    return (
                        format!(
                            "; stopped the job; {} had been taken out of service already",
                            nodes(&drains)
                        ),
                        Fate::Stopped(drains),
                    );
                }
                Ok(done) => {
                    return (
                        format!("; drained {} and stopped the job", nodes(&done)),
                        Fate::Stopped(done),
                    );
                }
                Err(why) => decision::or_steer(report, start, settings, format!("{why:#}")),
            },
            other => other,
        };
        match decision {
            Decision::Steer(why) => match self.steer(report, start) {
                Ok(nodes) => (
                    format!(
                        "; drained nothing, as {why}, and moved the job off {}",
                        words::nodes(nodes)
                    ),
                    Fate::Moved,
                ),
                Err(stays) => (format!("; the job runs, as {why}, and {stays:#}"), Fate::Runs),
            },
            Decision::LetRun(Some(why)) => (format!("; the job runs, as {why}"), Fate::Runs),
            Decision::LetRun(None) | Decision::Drain(_) => (String::new(), Fate::Runs),
        }
    }

    /// Enforces where there is no job to stop. Returns the message, and the drains that were made.
    pub fn without_job(&self, report: &Report, start: &Start) -> (String, Vec<Drain>) {
        let drained = match decision::decide(
            report,
            &Start { restarts: None, ..start.clone() },
            &self.config.prolog,
        ) {
            Decision::Drain(drains) => self.drain(drains, start),
            Decision::LetRun(Some(why)) | Decision::Steer(why) => Err(anyhow!(why)),
            Decision::LetRun(None) => Err(anyhow!("no node has failed")),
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
    fn drain(&self, drains: Vec<Drain>, start: &Start) -> Result<Vec<Drain>> {
        let _turn = take_turn(self.site);
        // Hooks on different nodes share no file, and must not all find the limit unspent.
        let _lock = start.node.as_deref().map(|node| self.slurm.lock(node)).transpose()?;
        let (mut ledger, now) = (self.history.recall::<Ledger>(LEDGER), SystemTime::now());
        let due = ledger
            .admit(drains, &self.slurm.nodes()?, &self.config.prolog, now)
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

/// The rest of the log line where nothing is enforced, and the same for the history.
pub fn what_it_would_do(
    report: &Report,
    start: &Start,
    settings: &Settings,
) -> (String, Option<Action>) {
    match decision::decide(report, start, settings) {
        Decision::Drain(drains) => {
            (format!("; --enforce would drain {}", nodes(&drains)), draining(&drains, false))
        }
        Decision::Steer(_) if !start.job.is_empty() => (
            format!("; --enforce would try to move the job off {}", words::nodes(&report.avoid)),
            Some(steering(report, false)),
        ),
        _ => (String::new(), None),
    }
}

pub fn draining(drains: &[Drain], is_enforced: bool) -> Option<Action> {
    (!drains.is_empty()).then(|| Action {
        step: Step::Drain,
        nodes: drains.iter().flat_map(|it| it.nodes.clone()).collect(),
        is_enforced,
    })
}

pub fn steering(report: &Report, is_enforced: bool) -> Action {
    Action { step: Step::Steer, nodes: report.avoid.clone(), is_enforced }
}

pub fn entry(report: &Report, action: Option<Action>) -> Entry {
    let mut entry = Entry::of(report);
    entry.run.action = action;
    entry
}

pub fn resuming(node: &str) -> Option<Action> {
    Some(Action { step: Step::Resume, nodes: vec![node.into()], is_enforced: true })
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

/// For `--drain`. Returns what to say.
pub fn by_hand(report: &Report, config: &Config, site: &Site) -> String {
    let start = Start {
        nodes: report.record.own_nodes().map(|(_, host)| host.name.clone()).collect(),
        ..Default::default()
    };
    let enforcer =
        Enforcer { config, history: &config.history, site, slurm: site.client(SLURM_TIMEOUT) };
    let (said, drains) = enforcer.without_job(report, &start);
    let kept = draining(&drains, true)
        .and_then(|it| config.history.keep("drain", report, entry(report, Some(it))).ok());
    said + &kept.map(|path| format!("; see {}", path.display())).unwrap_or_default()
}
