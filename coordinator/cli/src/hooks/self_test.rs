//! `netcheck prolog --self-test`: the hook, tried as Slurm's user in Slurm's empty environment.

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
const LAST_STEP: &str = "It may drain nodes";
/// The name of the job that shows that slurmctld calls the hook.
pub const JOB: &str = "netcheck-self-test";
const JOB_WAIT: Duration = Duration::from_secs(20);

/// Says how a step went, and gives its result.
fn step<T>(mend: &str, outcome: Result<(T, String)>) -> Option<T> {
    let mut page = Page::new(output::width());
    match &outcome {
        Ok((_, said)) => page.item(verdict_style(Verdict::Pass), "ok", &format!("{said}.")),
        Err(error) => {
            page.item(verdict_style(Verdict::Fail), "FAIL", &format!("{error:#}."));
            page.item(PLAIN, "", &format!("Next: {mend}."));
        }
    }
    let _ = output::print_styled(&page.finish());
    outcome.ok().map(|(value, _)| value)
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
    let found = step(mend, named.context("No prolog in slurm.conf runs netcheck"));
    let [key, context, user] = *found.as_ref().map_or(&HOOKS[0], |(hook, _)| hook);
    let mut is_sound = found.is_some();
    if key == "Prolog" {
        let has_alloc = ["alloc", "contain", "x11", "runinjob", "forcerequeueonfail"]
            .iter()
            .any(|flag| site.conf.has_flag("prologflags", flag))
            || site.conf.has_flag("prologflags", "deferbatch")
                && site.version().is_some_and(|it| it.defers_with_alloc());
        let flags = has_alloc.then(|| ((), "It runs on every node as the job is allocated".into()));
        is_sound &= step(
            "Add Alloc to the PrologFlags that you have",
            flags.context("A node runs it only when a step reaches it"),
        )
        .is_some();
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
    output::print(&String::from_utf8_lossy(&ran.stdout))?;
    if ran.stdout.is_empty() {
        let said = anyhow!(
            "As {user}, the hook did not get as far as netcheck: {}",
            String::from_utf8_lossy(&ran.stderr).trim()
        );
        step::<()>(
            "Put netcheck in /usr/bin or /usr/local/bin, and let that user run it and the hook",
            Err(said),
        );
    } else if ran.status.success() && !String::from_utf8_lossy(&ran.stdout).contains(LAST_STEP) {
        // The wrapper turns a crash into a success.
        let said = anyhow!("The hook ended early: {}", String::from_utf8_lossy(&ran.stderr).trim());
        is_sound = step::<()>("Install netcheck again", Err(said)).is_some();
    }
    if is_sound && ran.status.success() && !ran.stdout.is_empty() && key == "PrologSlurmctld" {
        is_sound = step(
            "Restart slurmctld, as `scontrol reconfigure` does not start a new hook in every \
             release; then try again while a node is free",
            is_called(&site, &history?),
        )
        .is_some();
    }
    Ok(if is_sound && ran.status.success() && !ran.stdout.is_empty() {
        Verdict::Pass
    } else {
        Verdict::Fail
    }
    .exit_status())
}

/// Exits 1 on a failure, as that is the one status which the wrapper passes on.
pub fn inside(args: &Args, config: Option<&Path>) -> Result<u8> {
    let config = Config::load(config).map(|config| (config, "The config can be read".into()));
    let Some(config) = step("Correct it, and let the hook's user read it", config) else {
        return Ok(1);
    };
    let switch = &config.prolog.kill_switch;
    let mode = if args.enforce || config.prolog.enforce {
        "It enforces"
    } else {
        "It only observes, unless the partition is one of `enforce_partitions`"
    };
    let is_on = step(
        "Remove that file",
        (!switch.exists())
            .then(|| ((), mode.into()))
            .with_context(|| format!("{} turns netcheck off", switch.display())),
    );

    let history = config.history.or_in(args.history.as_deref());
    let written =
        std::fs::create_dir_all(&history.dir).and_then(|()| tempfile::tempfile_in(&history.dir));
    let written = written.map(|_| ((), format!("Reports are kept in {}", history.dir.display())));
    let keeps = step(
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
    let Some(site) = step(
        "Set `conf` under [slurm] in netcheck.toml to a file that the hook's user can read",
        site,
    ) else {
        return Ok(1);
    };
    let checks = step(
        "Let the hook's user read a current identity, the operator's on the controller, and see \
         `netcheck status`",
        try_a_check(args, &config, &site),
    );
    let right = site
        .client(SLURM_TIMEOUT)
        .may_drain()
        .map(|()| ((), LAST_STEP.into()))
        .context("It cannot drain a node");
    let drains = step(
        "Run the hook as root or SlurmUser, and set `bin` under [slurm] if scontrol is elsewhere",
        right,
    );
    Ok([is_on, keeps, checks, drains].contains(&None).into())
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

/// slurmctld can list a hook and never run it, so only a job shows that it does.
fn is_called(site: &Site, history: &History) -> Result<((), String)> {
    let began = SystemTime::now();
    let ran = site.client(JOB_WAIT).run_empty_job(JOB);
    if history.recall::<Option<SystemTime>>(JOB) >= Some(began) {
        return Ok(((), "slurmctld called it for a test job".into()));
    }
    let Err(error) = ran else {
        anyhow::bail!("A test job ran, and slurmctld did not call the hook")
    };
    let lately = history
        .read(&Query { since: Some(began - Duration::from_secs(3600)), ..Default::default() });
    ensure!(
        lately.is_ok_and(|it| it.summary.jobs > 0),
        "No test job could show that slurmctld calls the hook: {error:#}"
    );
    Ok(((), "slurmctld has called it within the last hour".into()))
}
