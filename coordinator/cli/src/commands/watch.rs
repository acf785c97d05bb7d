//! `netcheck watch`: the check again and again, over kept connections.

mod between;
mod follow;
mod keep;
mod listen;
mod rota;
mod show;

use between::Standing;
use rota::{Depth, Rota};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use netcheck_check::check_and_stay;
use netcheck_check::fleet::{Fleet, QuicFleet};
use netcheck_check::job::{Job, Probe};

use netcheck_check::runtime::block_on_agents;

use netcheck_core::model::{Severity, Verdict};
use netcheck_proto::identity::Identity;
use netcheck_report::status::note_expiries;
use netcheck_report::timeline::Timeline;
use netcheck_report::{Report, prometheus};
use netcheck_slurm::Site;
use show::Screen;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::dry_run;
use super::job_options::{JobOptions, duration};
use super::output::{self, PlainOptions};
use crate::config::Config;

/// The time limit of a job that `--launch srun` makes, if its partition allows as much.
const LONGEST_LAUNCH: Duration = Duration::from_secs(12 * 3600);
/// The least pause between checks, however long they take.
const REST: Duration = Duration::from_millis(100);

/// Slurm is asked for its nodes every so many checks, within these limits, and
/// whenever one goes missing.
const SLURM_EVERY: (u32, Duration, Duration) =
    (10, Duration::from_secs(5), Duration::from_secs(60));

/// Repeat the check, say when a finding appears or clears, and sum up on Ctrl-C
///
/// The broadcast probes run every 15 minutes, unless --probes names them.
/// SIGHUP rereads the config and the identity.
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
    config: Config,
    config_path: Option<&'a Path>,
    job: Job,
    /// The nodes that the last full check had findings in.
    troubled: BTreeSet<String>,
    rota: Rota,
    keeper: keep::Keeper,
    screen: Screen,
    timeline: Timeline,
    metrics: &'a RefCell<String>,
}

pub fn run(args: &Args, config_path: Option<&Path>) -> Result<Verdict> {
    let config = &Config::load(config_path)?;
    anyhow::ensure!(
        !args.job.probes.contains(&Probe::Bandwidth),
        "bandwidth fills every link, so it is measured once and not watched"
    );
    let mut job = follow::job(&args.job, config, false)?;
    job.lifetime = LONGEST_LAUNCH;
    let listener = args.listen.map(listen::bind).transpose()?;
    let (mut identity, _launched) =
        args.job.agents(config, &mut job, &mut std::time::Instant::now())?;
    dry_run::give_notice(&job)?;
    let rests_bursts = job.runs(Probe::ArpBurst) && args.job.probes.is_empty();
    let (began, metrics) = (SystemTime::now(), RefCell::default());
    let history = config.history.or_in(args.history.as_deref());
    let screen = Screen::new(args.output.format, began);
    let mut watch = Watch {
        args,
        config: config.clone(),
        config_path,
        troubled: BTreeSet::new(),
        rota: Rota::new(!args.job.probes.is_empty()),
        job,
        keeper: keep::Keeper::new(history, began),
        screen,
        timeline: Timeline::default(),
        metrics: &metrics,
    };
    block_on_agents(watch.job.hosts.len(), async {
        let [mut interrupt, mut terminate, mut hangup] = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        let mut serving = std::pin::pin!(listen::serve(listener, &metrics));
        loop {
            let fleet = QuicFleet::new(identity, watch.job.hosts.len())?;
            let renewed = tokio::select! {
             biased;
             _ = interrupt.recv() => None,
             _ = terminate.recv() => None,
             renewed = watch.repeat(&fleet, &mut hangup) => renewed?,
             failed = &mut serving => failed.map(|()| None)?,
            };
            fleet.close().await;
            let Some(renewed) = renewed else { return Ok(()) };
            identity = renewed;
        }
    })?;
    watch.screen.sum_up(
        &watch.timeline,
        SystemTime::now(),
        rests_bursts && began.elapsed().is_ok_and(|it| it < rota::BURSTS_EVERY),
    )?;
    Ok(watch.timeline.verdict())
}

impl Watch<'_> {
    /// Returns when the watch ends, or with a new identity once the config has been read again.
    async fn repeat(&mut self, fleet: &QuicFleet, hangup: &mut Signal) -> Result<Option<Identity>> {
        let slurm_every = (self.args.interval * SLURM_EVERY.0).clamp(SLURM_EVERY.1, SLURM_EVERY.2);
        let (mut slurm_due, mut standing) = (Instant::now() + slurm_every, None::<Standing>);
        self.rota.on_change();
        loop {
            let started = Instant::now();
            let (job, depth) = self.rota.next(&self.job, &self.troubled, started);
            // A check that a cut runs through would show it as loss, or not at all.
            let may_yield = self.rota.may_yield(&job);
            let change = async {
                match standing.as_mut().filter(|_| may_yield) {
                    Some(it) => it.mesh.change().await,
                    None => std::future::pending().await,
                }
            };
            let checked = tokio::select! {
                biased;
                checked = Box::pin(check_and_stay(fleet, &job, started)) => Ok(checked),
                at = change => Err(at),
            };
            let (mut record, mesh) = match (checked, &mut standing) {
                (Ok(checked), _) => checked,
                (Err(at), standing) => {
                    self.rota.on_yield();
                    if let Some(standing) = standing {
                        self.follow_cuts(standing, at).await?;
                    }
                    continue;
                }
            };
            self.rota.on_done(&job, depth, started);
            note_expiries(&mut record, fleet.holder());
            // A file that is being edited leaves the silences as they were.
            self.job.policy.silences =
                self.config.all_silences().unwrap_or(job.policy.silences.clone());
            record.policy.silences.clone_from(&self.job.policy.silences);
            let mut report = Report::new(record);
            let named = report
                .findings
                .iter()
                .filter(|it| it.severity > Severity::Info)
                .flat_map(|it| it.nodes.iter().cloned());
            let troubled: BTreeSet<String> = named.collect();
            if let Some(standing) = &mut standing {
                self.settle_doubts(standing, &report).await?;
            }
            let mut is_void = false;
            if started >= slurm_due || !troubled.is_subset(&self.troubled) {
                slurm_due = started + slurm_every;
                // A fault in a node that has just been taken out of service is not reported.
                is_void = self.follow_slurm().await && !self.watches(&troubled);
            }
            let standing = match (depth, &mut standing) {
                (Depth::Light, Some(standing)) if !rota::has_news(&report, &standing.report) => {
                    mesh.close().await;
                    standing.report.started = report.started;
                    self.take(&mut standing.report).await?;
                    standing
                }
                (Depth::Full, standing) if !is_void => {
                    self.troubled = troubled;
                    self.take(&mut report).await?;
                    let mesh =
                        mesh.succeed(standing.take().map(|it| it.mesh), &report.record).await;
                    standing.insert(Standing { mesh, report, in_doubt: Vec::new() })
                }
                _ => {
                    mesh.close().await;
                    self.rota.on_change();
                    continue;
                }
            };
            if self.args.count == Some(self.timeline.checks) || output::has_no_reader() {
                return Ok(None);
            }
            let rested = Instant::now().max(started + self.args.interval - REST) + REST;
            tokio::select! {
                biased;
                _ = hangup.recv() => match self.reload().await {
                    Ok(identity) => return Ok(Some(identity)),
                    Err(error) => output::complain(&format!("the config stays as it was: {error:#}")),
                },
                outcome = self.between_checks(standing, rested) => outcome?,
            }
        }
    }

    fn site(&self) -> impl FnOnce() -> Result<Site> + Send + 'static + use<> {
        let (selection, config) = (self.args.job.selection.clone(), self.config.clone());
        move || selection.site(&config)
    }

    fn watches<'n>(&self, nodes: impl IntoIterator<Item = &'n String>) -> bool {
        let watched: BTreeSet<&String> = self.job.nodes().map(|it| &it.name).collect();
        nodes.into_iter().all(|name| watched.contains(name))
    }

    /// Updates the nodes from Slurm, and returns whether it could.
    /// Launched agents stay as they are.
    async fn follow_slurm(&mut self) -> bool {
        let (options, config) = (self.args.job.clone(), self.config.clone());
        if options.launch.is_some() {
            return false;
        }
        let Ok(Ok(job)) = spawn_blocking(move || follow::job(&options, &config, true)).await else {
            return false;
        };
        self.job = Job {
            prolog_grade: self.job.prolog_grade,
            sends_real_arp: self.job.sends_real_arp,
            ..job
        };
        true
    }

    async fn reload(&mut self) -> Result<Identity> {
        anyhow::ensure!(self.args.job.launch.is_none(), "launched agents cannot take another");
        let (options, config) = (self.args.job.clone(), Config::load(self.config_path)?);
        let read = move || {
            let mut job = follow::job(&options, &config, false)?;
            anyhow::Ok((options.identity(&config, &mut job)?, job, config))
        };
        let identity;
        (identity, self.job, self.config) = spawn_blocking(read).await??;
        self.keeper.history = self.config.history.or_in(self.args.history.as_deref());
        Ok(identity)
    }

    async fn take(&mut self, report: &mut Report) -> Result<()> {
        let news = self.timeline.add(report);
        let kept = self.with_standing_faults(report, |watch, report| {
            watch.publish(report);
            (news.is_turn || !news.changes.is_empty())
                .then(|| watch.keeper.keep(report, &watch.timeline))
                .flatten()
        });
        self.screen.update(report, report.started, &self.timeline, &news, kept.as_deref())?;
        self.keeper.mark(&news, self.site()).await;
        Ok(())
    }

    /// Drops between checks, and faults that this check did not look for, belong in what is kept and served.
    fn with_standing_faults<T>(
        &mut self,
        report: &mut Report,
        work: impl FnOnce(&mut Self, &Report) -> T,
    ) -> T {
        let standing = self
            .timeline
            .incidents()
            .into_iter()
            .filter(|it| it.is_active && !report.findings.contains(&it.finding));
        let standing: Vec<_> = standing.map(|it| it.finding.clone()).collect();
        let shown = report.findings.len();
        report.findings.extend(standing);
        let done = work(self, report);
        report.findings.truncate(shown);
        done
    }

    fn publish(&mut self, report: &Report) {
        if self.args.listen.is_none() {
            return;
        }
        let (mut metrics, now) = (prometheus::metrics(report), SystemTime::now());
        for incident in self.timeline.incidents().into_iter().filter(|it| it.is_flapping(now)) {
            metrics.culprits(
                "flapping",
                "1 while a fault keeps coming back.",
                &incident.finding,
                1.0,
            );
        }
        self.metrics.replace(metrics.render());
    }
}
