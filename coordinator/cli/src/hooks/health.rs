//! `netcheck health`: a node checks itself while it is idle, drains itself, and
//! returns once it has mended.

use super::steer::lift_detours;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use netcheck_core::model::thresholds::BOOT_MS;
use netcheck_core::model::{Severity, Verdict};
use netcheck_report::Report;
use netcheck_slurm::Site;
use netcheck_slurm::hooks::health::{Memory, Standing};
use netcheck_slurm::hooks::resumption::obstacle;
use netcheck_slurm::hooks::{Start, reason};
use netcheck_store::history::History;
use tokio::time::Instant;

use super::enforce::{draining, entry, resuming};
use super::prolog::{log, sum_up};
use crate::commands::job_options::JobOptions;
use crate::commands::selection::SLURM_TIMEOUT;
use crate::commands::witnesses::of_its_class;
use crate::config::Config;
use crate::hooks::enforce::{Enforcer, what_it_would_do};
use crate::hooks::inquiry::Inquiry;

/// Slurm starts the health check on all nodes at once, so they take turns, a hundred a second.
const TURN: Duration = Duration::from_millis(10);
const TURNS: usize = 1000;
/// Together with the wait for a turn and the calls to Slurm, this stays inside NHC's 30 s.
const DEADLINE: Duration = Duration::from_secs(10);
/// With fewer nodes than this in a check, Slurm is asked which are awake.
const QUORUM: usize = 4;

/// Check this node against a few others, as Slurm's HealthCheckProgram or from NHC
///
/// It always exits 0, and makes its own drains.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Drain this node if it is at fault, and return it once it passes [default: only log]
    #[arg(long)]
    enforce: bool,
    /// The node's identity folder [default: /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// Where reports and its memory are kept [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
}

struct Health<'a> {
    args: &'a Args,
    config: &'a Config,
    site: Site,
    history: History,
    node: String,
    enforces: bool,
}

pub fn run(args: &Args, config: Result<Config>) {
    if let Err(error) = config.and_then(|config| work(args, &config)) {
        log(&format!("health: not checked: {error:#}"), true);
    }
}

fn work(args: &Args, config: &Config) -> Result<()> {
    let kill_switch = &config.prolog.kill_switch;
    ensure!(!kill_switch.exists(), "{} turns netcheck off", kill_switch.display());
    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm)?;
    let hostname = netcheck_agent::hostname();

    let node = std::env::var("SLURMD_NODENAME")
        .ok()
        .or_else(|| site.node_of(&hostname))
        .unwrap_or(hostname);
    let history = config.history.or_in(args.history.as_deref());
    let _alone =
        history.lock(&format!("health-{node}"))?.context("the last check is still running")?;
    let place = site
        .conf
        .nodes
        .iter()
        .position(|it| it.host.name == node)
        .unwrap_or_else(|| fastrand::usize(..TURNS));
    std::thread::sleep(TURN * (place % TURNS) as u32);
    Health { args, config, site, history, node, enforces: args.enforce || config.health.enforce }
        .run()
}

impl Health<'_> {
    fn run(&self) -> Result<()> {
        let (name, started) = (format!("health-{}", self.node), Instant::now());
        let mut before: Memory = self.history.recall(&name);
        if before == Memory::default() {
            before.reason = self.drain_before_boot();
        }
        let (mut memory, (report, start)) =
            (before.clone(), self.check(before.reason.is_some(), started + DEADLINE)?);
        let is_own = |it: &&netcheck_report::Finding| {
            it.severity > Severity::Info && it.nodes.contains(&self.node)
        };
        let own = report.findings.iter().find(is_own);
        let enforcer = Enforcer {
            config: self.config,
            history: &self.history,
            site: &self.site,
            slurm: self.site.client(SLURM_TIMEOUT),
        };
        let mut deed = None;
        let mut action = match (memory.reason.is_some() && self.enforces, own) {
            (true, _) => self.see_to_return(&report, &mut memory)?,
            (false, None) => String::new(),
            (false, Some(_)) if self.enforces && report.drain.contains(&self.node) => {
                let (said, mut drains) = enforcer.without_job(&report, &start);
                deed = draining(&drains, true);
                drains.pop().into_iter().for_each(|drain| {
                    memory.on_drain(drain.reason, &self.config.health, SystemTime::now())
                });
                format!("; {said}")
            }
            (false, Some(_)) => {
                let said;
                (said, deed) = what_it_would_do(&report, &start, &self.config.prolog);
                said
            }
        };
        if before.reason.is_some() && memory.reason.is_none() {
            deed = resuming(&self.node);
        }

        action += &lift_detours(&self.history, || Ok(enforcer.slurm.clone()));
        // Keep a lasting fault's report only once. A witness reports its own faults.
        memory.last_fault =
            own.map(|it| format!("{} {}", it.kind, it.severity)).unwrap_or_default();
        let is_news = (&memory.last_fault, &memory.reason) != (&before.last_fault, &before.reason);
        let remembered = if memory == self.history.recall(&name) {
            Ok(())
        } else {
            self.history.remember(&name, &memory)
        };
        let kept =
            is_news.then(|| self.history.keep(&name, &report, entry(&report, deed))).map(|kept| {
                match kept {
                    Ok(path) => format!("; see {}", path.display()),
                    Err(error) => format!("; the report was not kept: {error:#}"),
                }
            });
        if own.is_some()
            || kept.is_some()
            || !action.is_empty()
            || report.verdict == Verdict::Incomplete
        {
            log(
                &format!(
                    "health: {}{action}{}",
                    sum_up(&report, started.elapsed()),
                    kept.unwrap_or_default()
                ),
                own.is_some() || report.verdict == Verdict::Incomplete,
            );
        }
        remembered
    }

    /// A diskless node forgets its drain when it boots, so for a while after that it asks Slurm.
    fn drain_before_boot(&self) -> Option<String> {
        let uptime: f64 =
            std::fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        (self.enforces && 1000.0 * uptime < BOOT_MS as f64).then_some(())?;
        let cluster = self.site.client(SLURM_TIMEOUT / 4).nodes().ok()?;
        let text = cluster.iter().find(|it| it.host.name == self.node)?.own_reason()?;
        reason::read(text)?.is_by_health_check.then(|| text.into())
    }

    /// Checks against the nodes of slurm.conf or, if too few answer, those that Slurm has awake.
    fn check(&self, is_drained: bool, until: Instant) -> Result<(Report, Start)> {
        let among = |site: &Site, mut nodes: Vec<String>| {
            nodes.extend((!nodes.contains(&self.node)).then(|| self.node.clone()));
            let start = Start { nodes, node: Some(self.node.clone()), ..Default::default() };
            let options = JobOptions { pki: self.args.pki.clone(), ..Default::default() };
            let also = match is_drained {
                true => of_its_class(&options, self.config, site, &self.node, &start.nodes)?,
                false => Vec::new(),
            };
            let report = Inquiry {
                options,
                config: self.config,
                site,
                start: &start,
                is_launch: false,
                also,
                until,
            }
            .check()?;
            anyhow::Ok((report, start))
        };
        let listed =
            self.site.conf.nodes.iter().filter(|it| !it.is_absent || it.host.name == self.node);
        let first = among(&self.site, listed.map(|it| it.host.name.clone()).collect())?;
        if first.0.record.agents().count() >= QUORUM.min(self.site.conf.nodes.len()).max(2)
            && first.0.verdict != Verdict::Incomplete
        {
            return Ok(first);
        }
        let mut awake = self.site.client(SLURM_TIMEOUT / 4).nodes().unwrap_or_default();
        awake.retain(|it| !it.is_absent() || it.host.name == self.node);
        let names: Vec<String> = awake.iter().map(|it| it.host.name.clone()).collect();
        let has_moved = awake.iter().any(|it| it.host.dial != self.site.host(&it.host.name).dial);
        if names.len() < 2 || names == first.1.nodes && !has_moved {
            return Ok(first);
        }
        Ok(among(&self.site.with_live(awake), names).unwrap_or(first))
    }

    fn see_to_return(&self, report: &Report, memory: &mut Memory) -> Result<String> {
        let cluster = self.site.client(SLURM_TIMEOUT).nodes()?;
        let Some(state) = cluster.iter().find(|it| {
            it.host.name == self.node && it.own_reason() == memory.reason.as_deref().map(str::trim)
        }) else {
            memory.reason = None;
            return Ok("; someone else has resumed this node or taken its drain over".into());
        };
        let settings = &self.config.health;
        Ok(match memory.on_check(obstacle(state, report).is_none(), settings) {
            Standing::Failing => "; it stays drained".into(),
            Standing::Passed(times) => {
                format!("; it has passed {times} of {} times", settings.passes)
            }
            Standing::KeepsFailing => {
                "; it keeps failing, so it stays drained until `netcheck resume`".into()
            }
            Standing::MayReturn if super::resume::resume(state, &self.site)? => {
                memory.on_return(SystemTime::now());
                "; it is back in service".into()
            }
            Standing::MayReturn => "; its state changed meanwhile, so it was left alone".into(),
        })
    }
}
