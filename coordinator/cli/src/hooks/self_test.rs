//! `netcheck prolog --self-test`: the hook, tried as Slurm's user in Slurm's empty environment.

use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use netcheck_core::model::{Kind, Verdict};
use netcheck_core::words;
use netcheck_report::text::page::{PLAIN, Page, verdict_style};
use netcheck_slurm::Site;
use netcheck_store::history::{History, Query};
use tokio::time::Instant;

use super::args::Args;
use super::scripts;
use crate::commands::job_options::JobOptions;
use crate::commands::output;
use crate::commands::selection::SLURM_TIMEOUT;
use crate::config::Config;
use crate::measure::measure;

/// Set for the run inside the hook's environment.
pub const INSIDE: &str = "NETCHECK_SELF_TEST";
/// For each hook: its key in slurm.conf, its context, and the key that names its user.
const HOOKS: [[&str; 3]; 2] = [
    ["PrologSlurmctld", "prolog_slurmctld", "slurmuser"],
    ["Prolog", "prolog_slurmd", "slurmduser"],
];
const NODES: usize = 4;

/// The name of the job that shows that Slurm calls the hook, and of the memory in which the hook says so.
const JOB: &str = "netcheck-self-test";
const JOB_WAIT: Duration = Duration::from_secs(20);

/// What a step found and, if it failed, how to mend that.
#[derive(Serialize, Deserialize)]
struct Step(String, Option<String>);

#[derive(Default, Serialize, Deserialize)]
struct Steps(Vec<Step>);

impl Steps {
    /// Notes how a step went, and gives its result.
    fn take<T>(&mut self, mend: &str, outcome: Result<(T, String)>) -> Option<T> {
        self.0.push(match &outcome {
            Ok((_, said)) => Step(said.clone(), None),
            Err(error) => Step(format!("{error:#}"), Some(mend.into())),
        });
        outcome.ok().map(|(value, _)| value)
    }

    fn are_sound(&self) -> bool {
        self.0.iter().all(|Step(_, mend)| mend.is_none())
    }

    fn text(&self) -> String {
        let mut page = Page::new(output::width());
        for Step(said, mend) in &self.0 {
            let (verdict, label) =
                if mend.is_none() { (Verdict::Pass, "ok") } else { (Verdict::Fail, "FAIL") };
            page.item(verdict_style(verdict), label, &format!("{said}."));
            mend.iter().for_each(|mend| page.item(PLAIN, "", &format!("Next: {mend}.")));
        }
        page.finish()
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Trial {
    #[default]
    Idle,
    Waiting,
    Called,
}

/// Tells a self-test that waits for it that Slurm has called the hook.
pub fn on_call(history: &History) {
    if history.recall::<Trial>(JOB) == Trial::Waiting {
        let _ = history.remember(JOB, &Trial::Called);
    }
}

pub fn run(args: &Args, config: Option<&Path>) -> Result<u8> {
    let site = Site::load(args.slurm_conf.as_deref(), &Config::load(config)?.slurm)?;
    let named = HOOKS.iter().find_map(|hook| {
        let script = scripts::running_netcheck(&site, hook[0])?;
        Some((
            (hook, script.clone()),
            format!("slurm.conf runs {} as {}", script.display(), hook[0]),
        ))
    });
    let mend =
        "Add `PrologSlurmctld=/usr/libexec/netcheck/netcheck-prolog` to it, and restart slurmctld";
    let mut steps = Steps::default();
    let found = steps.take(mend, named.context("No prolog in slurm.conf runs netcheck"));
    let [key, context, user] = *found.as_ref().map_or(&HOOKS[0], |(hook, _)| hook);

    if key == "Prolog" {
        let has_alloc = ["alloc", "contain", "x11", "runinjob", "forcerequeueonfail"]
            .iter()
            .any(|flag| site.conf.has_flag("prologflags", flag))
            || site.conf.has_flag("prologflags", "deferbatch")
                && site.version().is_some_and(|it| it.defers_with_alloc());
        let flags = has_alloc.then(|| ((), "It runs on every node as the job is allocated".into()));
        steps.take(
            "Add Alloc to the PrologFlags that you have",
            flags.context("A node runs it only when a step reaches it"),
        );
    }

    let user = site.conf.setting(user).unwrap_or("root");
    let mut command = Command::new("env");
    if rustix::process::geteuid().is_root() && user != "root" {
        command.args([
            "PATH=/usr/sbin:/sbin:/usr/bin:/bin",
            "runuser",
            "--user",
            user,
            "--",
            "env",
        ]);
    } else if !rustix::process::geteuid().is_root() {
        output::complain(&format!("trying as this user; only root can try as {user}"));
    }
    command.current_dir("/").args([
        "-i",
        &format!("{INSIDE}=1"),
        &format!("SLURM_SCRIPT_CONTEXT={context}"),
    ]);
    if let Some(path) = site.path.as_ref().filter(|_| key == "Prolog") {
        command.arg(format!("SLURM_CONF={}", path.display()));
    }
    // A site's own script may do other things too, so only netcheck's part of it is tried.
    let is_wrapper = |script: &PathBuf| {
        script.canonicalize().is_ok_and(|path| path.ends_with("netcheck-prolog"))
    };
    let history = if let Some(wrapper) = found.map(|(_, script)| script).filter(is_wrapper) {
        if config.is_some() || args.pki.is_some() || args.history.is_some() {
            output::complain("the hook takes no flags, so it is tried with its own config");
        }
        command.arg(wrapper);
        Config::load(None).map(|it| it.history)
    } else {
        command
            .arg(std::env::current_exe()?)
            .arg("prolog")
            .args(args.enforce.then_some("--enforce"));
        for (flag, path) in [
            ("--config", config),
            ("--pki", args.pki.as_deref()),
            ("--history", args.history.as_deref()),
            ("--slurm-conf", args.slurm_conf.as_deref()),
        ] {
            command.args(
                path.map(std::path::absolute)
                    .transpose()?
                    .iter()
                    .flat_map(|path| [flag.as_ref(), path.as_os_str()]),
            );
        }
        Config::load(config).map(|it| it.history.or_in(args.history.as_deref()))
    };
    let ran = command.output().context("cannot run env")?;
    // The wrapper turns a crash into a success, so only the answer counts.
    match serde_json::from_slice::<Steps>(&ran.stdout) {
        Ok(inner) => steps.0.extend(inner.0),
        Err(_) => steps.0.push(Step(
            format!("As {user}, the hook did not get as far as netcheck's answer: {}", String::from_utf8_lossy(&ran.stderr).trim()),
            Some("Put this version of netcheck in /usr/bin or /usr/local/bin, and let that user run it and the hook".into()),
        )),
    }
    // A node's Prolog can be seen to run only on that node.
    let node = site.node_of(&netcheck_agent::hostname()).filter(|_| key == "Prolog");
    if steps.are_sound() && (key != "Prolog" || node.is_some()) {
        let daemon = if node.is_some() { "slurmd" } else { "slurmctld" };
        steps.take(
            &format!("Restart {daemon}, as `scontrol reconfigure` does not start a new hook in every release; then try again while a node is free"),
            is_called(&site, &history?, daemon, node.as_deref()),
        );
    } else if steps.are_sound() {
        output::complain("run this on a node too, to see that its slurmd calls the hook");
    }
    output::print_styled(&steps.text())?;
    Ok(if steps.are_sound() { Verdict::Pass } else { Verdict::Fail }.exit_status())
}

/// The steps that are tried in the hook's environment, for `run` to read.
pub fn inside(args: &Args, config: Option<&Path>) -> Result<u8> {
    let mut steps = Steps::default();
    try_inside(args, config, &mut steps);
    output::print(&serde_json::to_string(&steps)?).map(|()| 0)
}

fn try_inside(args: &Args, config: Option<&Path>, steps: &mut Steps) -> Option<()> {
    let config = Config::load(config).map(|config| (config, "The config can be read".into()));
    let config = steps.take("Correct it, and let the hook's user read it", config)?;
    let switch = &config.prolog.kill_switch;
    let mode = if args.enforce || config.prolog.enforce {
        "It enforces"
    } else {
        "It only observes, unless the partition is one of `enforce_partitions`"
    };
    steps.take(
        "Remove that file",
        (!switch.exists())
            .then(|| ((), mode.into()))
            .with_context(|| format!("{} turns netcheck off", switch.display())),
    );

    let history = config.history.or_in(args.history.as_deref());
    let written =
        std::fs::create_dir_all(&history.dir).and_then(|()| tempfile::tempfile_in(&history.dir));
    let written = written
        .map_err(Into::into)
        .and_then(|_| history.remember(JOB, &Trial::Waiting))
        .map(|()| ((), format!("Reports are kept in {}", history.dir.display())));
    steps.take(
        "Give that folder to the hook's user",
        written.with_context(|| format!("No report can be kept in {}", history.dir.display())),
    );

    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm).and_then(|site| {
        let said = format!(
            "It finds {}",
            site.path
                .as_ref()
                .context("It finds no slurm.conf, as Slurm gives this hook no SLURM_CONF")?
                .display()
        );
        Ok((site, said))
    });
    let site = steps.take(
        "Set `conf` under [slurm] in netcheck.toml to a file that the hook's user can read",
        site,
    )?;
    steps.take(
        "Let the hook's user read a current identity, the operator's on the controller, and see \
         `netcheck status`",
        try_a_check(args, &config, &site),
    );
    let right = site
        .client(SLURM_TIMEOUT)
        .may_drain()
        .map(|()| ((), "It may drain nodes".into()))
        .context("It cannot drain a node");
    steps.take(
        "Run the hook as root or SlurmUser, and set `bin` under [slurm] if scontrol is elsewhere",
        right,
    )
}

fn try_a_check(args: &Args, config: &Config, site: &Site) -> Result<((), String)> {
    let mut nodes = site.client(SLURM_TIMEOUT).nodes()?;
    let own = netcheck_agent::hostname();
    nodes.retain(|node| !node.is_absent() && !node.is_out_of_service());
    nodes.sort_by_key(|node| *node.host.hostname.as_ref().unwrap_or(&node.host.name) != own);
    ensure!(!nodes.is_empty(), "No node is in service to try a check on");
    let options = JobOptions {
        pki: args.pki.clone(),
        probes: vec![netcheck_check::job::Probe::Latency],
        ..Default::default()
    };
    let mut job = options.job_of(
        nodes.into_iter().take(NODES).map(|node| site.with_settings(node.host)).collect(),
        config,
        site,
        Vec::new(),
    )?;
    job.forget_controller();
    let report =
        measure(options.identity(config, &mut job)?, &job, site, None, Instant::now(), &|_| {})?;
    match report.findings.iter().find(|finding| finding.kind == Kind::AgentDown) {
        Some(finding) => Err(anyhow!("{}", finding.summary)),
        None if report.verdict == Verdict::Incomplete => Err(anyhow!("{}", report.summary)),
        None => Ok((
            (),
            format!(
                "The agents of {} take its identity",
                words::nodes(job.nodes().map(|host| &host.name))
            ),
        )),
    }
}

/// Slurm can list a hook and never run it, so only a job shows that it does.
fn is_called(
    site: &Site,
    history: &History,
    daemon: &str,
    node: Option<&str>,
) -> Result<((), String)> {
    let ran = site.client(JOB_WAIT).run_empty_job(JOB, node);
    if history.recall::<Trial>(JOB) == Trial::Called {
        return Ok(((), format!("{daemon} called it for a test job")));
    }
    let Err(error) = ran else {
        anyhow::bail!("A test job ran, and {daemon} did not call the hook")
    };
    let lately = history.read(&Query {
        since: Some(SystemTime::now() - Duration::from_secs(3600)),
        ..Default::default()
    });
    ensure!(
        lately.is_ok_and(|it| it.summary.jobs > 0),
        "No test job could show that {daemon} calls the hook: {error:#}"
    );
    Ok(((), format!("{daemon} has called it within the last hour")))
}
