//! `netcheck prolog`: the check before a job.
//! Whatever goes wrong with netcheck itself, the job runs.

use super::steer::lift_detours;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, ensure};
use enforce::Enforcer;
use netcheck_core::model::Verdict;
use netcheck_core::words;
use netcheck_report::Report;
use netcheck_slurm::Site;
use netcheck_slurm::hooks::environment::{Hook, Moment};
use netcheck_slurm::hooks::reason::plain;
use netcheck_slurm::hooks::{Settings, Start};
use netcheck_store::history::{Entry, History};
use tokio::time::Instant;

pub use super::args::Args;
use super::{enforce, self_test};
use crate::commands::job_options::JobOptions;
use crate::commands::output;
use crate::config::Config;
use crate::hooks::enforce::Fate;
use crate::hooks::inquiry::Inquiry;

/// The share of the deadline that checking may take; the rest is for slurmctld.
const CHECKING_SHARE: f64 = 0.85;

/// How long an unchecked job waits for its entry in the history, whose disk may hang.
const ENTERING: Duration = Duration::from_millis(150);

/// What the worker tells the thread that holds it to the deadline.
enum News {
    Deadline(Duration),
    /// netcheck was able to do its work.
    Works,
    /// The line to log so far, and whether the job is to be stopped.
    Outcome(String, bool),
    /// Where the job is to be entered as unchecked, if the worker does not get to entering it.
    Entry(Option<(History, Start)>),
}

pub fn run(args: Args, config: Option<PathBuf>) -> Result<u8> {
    match std::env::var_os(self_test::INSIDE) {
        _ if args.set_up => {
            super::set_up::run(&args, &Config::load(config.as_deref())?).map(|()| 0)
        }
        _ if args.self_test => self_test::run(&args, config.as_deref()),
        Some(_) => self_test::inside(&args, config.as_deref()),
        None => Ok(guarded(args, config).into()),
    }
}

/// Returns whether the job is to be stopped. The work has its own thread, so that neither a panic
/// nor a file system that hangs can keep the answer from Slurm.
fn guarded(args: Args, config: Option<PathBuf>) -> bool {
    let started = Instant::now();
    let mut deadline = args.deadline.unwrap_or(Settings::default().deadline);
    let (sender, news) = mpsc::channel();
    let worker = std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
        if let Err(error) = work(&args, config, started, &sender) {
            let _ = sender
                .send(News::Outcome(format!("not checked, so the job runs: {error:#}"), false));
        }
    });
    let mut outcome = None;
    let (mut is_sound, mut unentered) = (false, None);
    let (line, stop) = loop {
        match news.recv_timeout(deadline.saturating_sub(started.elapsed())) {
            Ok(News::Deadline(configured)) => deadline = configured,
            Ok(News::Works) => is_sound = true,
            Ok(News::Entry(due)) => unentered = due,
            Ok(News::Outcome(line, stop)) => outcome = Some((line, stop)),
            Err(RecvTimeoutError::Timeout) => {
                break outcome
                    .unwrap_or(("not checked by the deadline, so the job runs".into(), false));
            }
            Err(RecvTimeoutError::Disconnected) => {
                break outcome.unwrap_or(("netcheck itself failed, so the job runs".into(), false));
            }
        }
    };
    drop(worker);
    log(&line, stop || !is_sound);
    if let Some((history, start)) = unentered {
        let (entry, (done, entered)) = (
            Entry::unchecked(
                start.job,
                netcheck_proto::hostlist::fold(&start.nodes),
                line,
                started.elapsed(),
            ),
            mpsc::channel(),
        );
        let _ = std::thread::Builder::new().spawn(move || done.send(history.enter(&entry)));
        let _ = entered.recv_timeout(ENTERING);
    }
    stop
}

/// Slurm discards what a prolog prints unless it fails, so the line goes to syslog too.
pub fn log(line: &str, is_error: bool) {
    let job = std::env::var("SLURM_JOB_ID").map_or(String::new(), |id| format!("job {id}: "));
    let line = words::printable(&format!(
        "{job}{}",
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    ));
    output::complain(&line);
    // The daemon facility, at level err or info.
    let message =
        format!("<{}>netcheck[{}]: {line}", if is_error { 27 } else { 30 }, std::process::id());
    let _ = std::os::unix::net::UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true)?;
        socket.send_to(message.as_bytes(), "/dev/log")
    });
}

fn work(args: &Args, config: Option<PathBuf>, started: Instant, news: &Sender<News>) -> Result<()> {
    let tell = |line: String, stop| drop(news.send(News::Outcome(line, stop)));
    let config = Config::load(config.as_deref())?;
    let deadline = args.deadline.unwrap_or(config.prolog.deadline);
    let _ = news.send(News::Deadline(deadline));
    let kill_switch = &config.prolog.kill_switch;
    ensure!(!kill_switch.exists(), "{} turns netcheck off", kill_switch.display());
    let Hook { mut start, partition, moment, whole_job } = Hook::from_environment()?;
    let history = config.history.or_in(args.history.as_deref());
    self_test::on_call(&history);
    let skipped = match moment {
        Moment::AfterSuccess => Some("the job did not fail, so nothing was checked"),
        _ => (start.nodes.len() == 1 && whole_job.is_none())
            .then_some("one node, so no network to check"),
    };
    if let Some(why) = skipped {
        let _ = news.send(News::Works);
        tell(why.into(), false);
        let slurm =
            || Ok(Site::load(args.slurm_conf.as_deref(), &config.slurm)?.client(deadline / 5));
        tell(format!("{why}{}", lift_detours(&history, slurm)), false);
        return Ok(());
    }
    let _ = news.send(News::Entry(Some((history.clone(), start.clone()))));
    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm)?;
    let slurm = || site.client((deadline - deadline / 50).saturating_sub(started.elapsed()));
    let is_first = start.node.as_ref().is_none_or(|node| *node == start.nodes[0]);
    if let Some(whole) = whole_job.and_then(|id| site.client(deadline / 5).job(&id).ok()) {
        let others: Vec<String> =
            whole.nodes.into_iter().filter(|node| !start.nodes.contains(node)).collect();
        start.nodes.extend(others);
    }
    let options = JobOptions { pki: args.pki.clone(), ..Default::default() };
    let inquiry = Inquiry {
        options,
        config: &config,
        site: &site,
        start: &start,
        is_launch: moment == Moment::Before,
        also: Vec::new(),
        until: started + deadline.mul_f64(CHECKING_SHARE),
    };
    let enforces = config.prolog.enforces(args.enforce, partition.as_deref());
    let report = inquiry.check()?;
    if report.verdict != Verdict::Incomplete {
        let _ = news.send(News::Works);
    }
    let mut found = sum_up(&report, started.elapsed());
    let asleep = start.nodes.len().saturating_sub(report.nodes_total);
    if start.node.is_none() && asleep > 0 {
        found +=
            &format!("; left out {} that Slurm is still bringing up", words::count(asleep, "node"));
    }

    let enforcer = Enforcer { config: &config, history: &history, site: &site, slurm: slurm() };
    tell(format!("{found}; slurmctld did not answer by the deadline, so the job runs"), false);
    let (mut action, fate, deed) = match (enforces, moment) {
        (true, Moment::Before) => {
            let (said, fate) = enforcer.before_job(&report, &start);
            let deed = match &fate {
                Fate::Stopped(drains) => enforce::draining(drains, true),
                Fate::Moved => Some(enforce::steering(&report, true)),
                Fate::Runs => None,
            };
            (said, fate, deed)
        }
        // An epilog that fails has Slurm drain its node, whatever was found.
        (true, _) if report.verdict == Verdict::Fail => {
            let (said, drains) = enforcer.without_job(&report, &start);
            (format!("; {said}"), Fate::Runs, enforce::draining(&drains, true))
        }
        _ => {
            let (said, deed) = enforce::what_it_would_do(&report, &start, &config.prolog);
            (said, Fate::Runs, deed)
        }
    };
    let stop = matches!(fate, Fate::Stopped(_));
    let mut entry = enforce::entry(&report, deed);
    entry.run.delay_ms = (moment == Moment::Before).then(|| started.elapsed().as_millis() as u32);
    let _ = news.send(News::Entry(None));
    tell(format!("{found}{action}"), stop);
    let place = [start.node.as_deref(), (moment != Moment::Before).then_some("epilog")];
    let label: String = place.into_iter().flatten().map(|part| format!(".{part}")).collect();
    match history.keep(&format!("job-{}{label}", start.job), &report, entry) {
        Ok(path) if report.verdict != Verdict::Pass => {
            action += &format!("; see {}", path.display())
        }
        Ok(_) => {}
        Err(error) => action += &format!("; the report was not kept: {error:#}"),
    }
    tell(format!("{found}{action}"), stop);

    let concerns_owner = moment == Moment::Before
        && report.leading_finding().is_some()
        && (!matches!(fate, Fate::Runs) || is_first);
    if concerns_owner && config.prolog.tell_owner.unwrap_or(enforces) {
        let sentence = plain(&format!(
            "{}: {}",
            match fate {
                Fate::Stopped(_) => "stopped this job",
                Fate::Moved => "moved this job away from a fault",
                // Another node's Prolog may yet stop the job, or may have done so.
                Fate::Runs if start.node.is_some() => "found a fault as this job started",
                Fate::Runs => "this job started despite a fault",
            },
            report.summary
        ));
        let told = slurm().comment(&start.job, &sentence);
        if stop {
            // Ignore a failure: only an interactive job has anyone listening.
            let _ = slurm().notify(&start.job, &sentence);
        }
        if let Err(error) = told {
            action += &format!("; its owner was not told: {error:#}");
            tell(format!("{found}{action}"), stop);
        }
    }
    if stop && start.node.is_some() {
        let forces_requeue = site.conf.has_flag("prologflags", "forcerequeueonfail");
        if let Err(error) = slurm().withdraw(&start.job, forces_requeue) {
            action += &format!("; requeueing or ending it is left to Slurm: {error:#}");
            tell(format!("{found}{action}"), stop);
        }
    }
    action += &lift_detours(&history, || Ok(slurm()));
    tell(format!("{found}{action}"), stop);
    Ok(())
}

/// An incomplete check says why, or a broken hook could go unnoticed for months.
pub fn sum_up(report: &Report, took: Duration) -> String {
    let why = report
        .findings
        .first()
        .filter(|_| report.verdict == Verdict::Incomplete && report.record.unconfirmed.is_none());
    let why = why.map(|finding| format!(": {}", finding.summary)).unwrap_or_default();
    format!(
        "{} in {}: {}{why}",
        report.verdict,
        words::duration(took.as_micros() as u64),
        report.summary
    )
}
