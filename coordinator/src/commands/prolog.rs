//! `netcheck prolog`: the check before a job. Whatever goes wrong with netcheck itself, the job runs.

mod enforce;
mod inquiry;

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inquiry::Inquiry;
use tokio::time::Instant;

use super::job_options::{self, JobOptions};
use super::{output, selection};
use crate::config::Config;
use crate::model::Verdict;
use crate::prolog::decision::{Decision, decide};
use crate::prolog::{Settings, Start};
use crate::slurm::Site;
use crate::words;

/// The share of the deadline that checking may take; the rest is for slurmctld.
const CHECKING_SHARE: f64 = 0.85;

/// Check a starting job's nodes, as Slurm's PrologSlurmctld or Prolog
///
/// Exits 0 unless it means to stop the job.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Drain nodes that are at fault, and have the job requeued [default: only log and keep the report]
    #[arg(long)]
    enforce: bool,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// Where reports are kept [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// The job is let run by then, whatever is known [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = job_options::duration)]
    deadline: Option<Duration>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
}

/// What the worker tells the thread that holds it to the deadline.
enum News {
    Deadline(Duration),
    /// The line to log so far, and whether the job is to be stopped.
    Outcome(String, bool),
}

/// Returns whether the job is to be stopped. The work has its own thread, so that neither a panic
/// nor a file system that hangs can keep the answer from Slurm.
pub fn run(args: Args, config: Option<PathBuf>) -> bool {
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
    let (line, stop) = loop {
        match news.recv_timeout(deadline.saturating_sub(started.elapsed())) {
            Ok(News::Deadline(configured)) => deadline = configured,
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
    log(&line, stop);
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
    let start = start_from_environment()?;
    if start.nodes.len() == 1 {
        tell("one node, so no network to check".into(), false);
        return Ok(());
    }

    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm)?;
    let options = JobOptions { pki: args.pki.clone(), ..Default::default() };
    let inquiry = Inquiry {
        options,
        config: &config,
        site: &site,
        start: &start,
        until: started + deadline.mul_f64(CHECKING_SHARE),
    };
    let enforces = args.enforce || config.prolog.enforce;
    let report = inquiry.check(enforces)?;
    let found = format!(
        "{} in {}: {}",
        report.verdict,
        words::duration(started.elapsed().as_micros() as u64),
        report.summary
    );
    let (action, stop) = match enforces {
        true => {
            tell(
                format!("{found}; slurmctld did not answer by the deadline, so the job runs"),
                false,
            );
            let timeout = (deadline - deadline / 50).saturating_sub(started.elapsed());
            enforce::act(&report, &start, &config.prolog, &site, timeout)
        }
        false => match decide(&report, &start, &config.prolog) {
            Decision::Drain(drains) => (
                format!(
                    "; --enforce would drain {}",
                    words::nodes(drains.iter().flat_map(|drain| &drain.nodes))
                ),
                false,
            ),
            _ => (String::new(), false),
        },
    };
    tell(format!("{found}{action}"), stop);
    let label = format!(
        "job-{}{}",
        start.job,
        start.node.as_ref().map_or(String::new(), |node| format!(".{node}"))
    );
    match config.history.or_in(args.history.as_deref()).keep(&label, &report) {
        Ok(path) if report.verdict != Verdict::Pass => {
            tell(format!("{found}{action}; see {}", path.display()), stop)
        }
        Ok(_) => {}
        Err(error) => tell(format!("{found}{action}; the report was not kept: {error:#}"), stop),
    }
    Ok(())
}

fn start_from_environment() -> Result<Start> {
    let variable = |key: &str| std::env::var(key).ok().filter(|value| !value.is_empty());
    let job = variable("SLURM_JOB_ID")
        .context("SLURM_JOB_ID is not set: this command is for Slurm to run")?;
    let node = match variable("SLURM_SCRIPT_CONTEXT").as_deref() {
        Some("prolog_slurmctld") => None,
        Some("prolog_slurmd") => {
            Some(variable("SLURMD_NODENAME").context("SLURMD_NODENAME is not set")?)
        }
        None => variable("SLURMD_NODENAME"),
        Some(other) => anyhow::bail!("it runs as Prolog or PrologSlurmctld, not as {other}"),
    };
    let nodes = selection::allocation()?;
    ensure!(!nodes.is_empty(), "SLURM_JOB_NODELIST is not set");
    ensure!(
        node.as_ref().is_none_or(|node| nodes.contains(node)),
        "this node is not among the job's"
    );
    Ok(Start {
        job: selection::job_id(&job)?,
        nodes,
        node,
        restarts: variable("SLURM_JOB_RESTART_COUNT").and_then(|count| count.parse().ok()),
    })
}
