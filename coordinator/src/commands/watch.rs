//! `netcheck watch`: the check again and again, over kept connections.

mod listen;
mod show;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use show::Screen;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::dry_run;
use super::job_options::{JobOptions, duration};
use super::output::{self, PlainOptions};
use crate::check::{Options, check};
use crate::config::Config;
use crate::fleet::QuicFleet;
use crate::history::History;
use crate::job::{Job, Probe};
use crate::model::Verdict;
use crate::report::{Report, prometheus};
use crate::runtime::block_on;
use crate::watch::Timeline;

/// The time limit of a job that `--launch srun` makes, if its partition allows as much.
const LONGEST_LAUNCH: Duration = Duration::from_secs(12 * 3600);
/// Between checks, however long they take.
const REST: Duration = Duration::from_millis(100);
/// The nodes look names up this seldom, to spare the name servers.
const NAMES_EVERY: Duration = Duration::from_secs(60);

/// Repeat the check, say when a finding appears or clears, and sum up on Ctrl-C
///
/// The broadcast probes run only the first time, unless --probes names them.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobOptions,
    /// From the start of one check to the start of the next
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "1s")]
    interval: Duration,
    /// Stop after this many checks
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:9817
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Where the reports in which something changed are kept [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    #[command(flatten)]
    output: PlainOptions,
}

struct Watch<'a> {
    args: &'a Args,
    job: Job,
    history: History,
    screen: Screen,
    timeline: Timeline,
    metrics: &'a RefCell<String>,
    has_complained: bool,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    anyhow::ensure!(
        !args.job.probes.contains(&Probe::Bandwidth),
        "bandwidth fills every link, so it is measured once and not watched"
    );
    let mut job = args.job.job(config, false)?;
    job.lifetime = LONGEST_LAUNCH;
    let listener = args.listen.map(listen::bind).transpose()?;
    let (identity, _launched) =
        args.job.agents(config, &mut job, &mut std::time::Instant::now())?;
    if job.runs(Probe::Storm) {
        output::complain(&dry_run::storm_notice(&job));
    }
    let had_bursts = job.runs(Probe::ArpBurst);
    let (began, metrics) = (SystemTime::now(), RefCell::default());
    let history = config.history.or_in(args.history.as_deref());
    let screen = Screen::new(args.output.format, began);
    let mut watch = Watch {
        args,
        job,
        history,
        screen,
        timeline: Timeline::default(),
        metrics: &metrics,
        has_complained: false,
    };
    block_on(async {
        let fleet = QuicFleet::new(identity, watch.job.hosts.len())?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            biased;
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            done = watch.repeat(&fleet) => done?,
            failed = listen::serve(listener, &metrics) => failed?,
        }
        fleet.close().await;
        Ok(())
    })?;
    watch.screen.sum_up(
        &watch.timeline,
        SystemTime::now(),
        had_bursts && !watch.job.runs(Probe::ArpBurst),
    )?;
    Ok(watch.timeline.verdict())
}

impl Watch<'_> {
    async fn repeat(&mut self, fleet: &QuicFleet) -> Result<()> {
        let mut names_due = Instant::now();
        loop {
            let started = Instant::now();
            self.job.looks_up_names = started >= names_due;
            if self.job.looks_up_names {
                names_due = started + NAMES_EVERY;
            }
            let record = check(
                fleet,
                &self.job,
                started,
                &Options { keeps_connections: true, ..Default::default() },
            )
            .await;
            self.take(&Report::new(record))?;
            if self.args.count == Some(self.timeline.checks) || output::has_no_reader() {
                return Ok(());
            }
            if self.args.job.probes.is_empty() {
                self.job.probes.retain(|probe| *probe != Probe::ArpBurst);
            }
            tokio::join!(sleep(REST), sleep_until(started + self.args.interval));
        }
    }

    fn take(&mut self, report: &Report) -> Result<()> {
        let news = self.timeline.add(report);
        let kept =
            (news.is_turn || !news.changes.is_empty()).then(|| self.history.keep("watch", report));
        if let Some(Err(error)) = &kept
            && !std::mem::replace(&mut self.has_complained, true)
        {
            output::complain(&format!(
                "reports are not kept: {error:#}; name another folder with --history"
            ));
        }
        if self.args.listen.is_some() {
            let mut metrics = prometheus::metrics(report);
            for incident in self
                .timeline
                .incidents()
                .into_iter()
                .filter(|incident| incident.is_flapping(report.started))
            {
                metrics.culprits(
                    "flapping",
                    "1 while a fault keeps coming back.",
                    &incident.finding,
                    1.0,
                );
            }
            self.metrics.replace(metrics.render());
        }
        self.screen.update(report, &self.timeline, &news, kept.and_then(Result::ok).as_deref())
    }
}
