//! Launches agents with the user's own ssh, one connection for each host.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use netcheck_core::model::Host;

use super::session::{Kit, Outcomes, Session, script};

/// Concurrent logins.
const FAN_OUT: usize = 64;
/// Each host costs a process and two threads here for as long as the check lasts.
const MOST_HOSTS: usize = 1024;

pub fn launch(hosts: &[&Host], kit: &Arc<Kit>, until: Instant) -> Result<(Outcomes, Vec<Session>)> {
    ensure!(
        hosts.len() <= MOST_HOSTS,
        "--launch ssh takes up to {MOST_HOSTS} hosts: use --launch srun, or check a part at a time"
    );
    let queue = Mutex::new(hosts.iter());
    let next = || queue.lock().ok()?.next().filter(|_| Instant::now() < until);
    let work = || {
        std::iter::from_fn(next).map(|host| log_in(host, kit, until)).collect::<Result<Vec<_>>>()
    };
    let started = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..FAN_OUT.min(hosts.len())).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().map_err(|_| anyhow!("a launch failed"))?)
            .collect::<Result<Vec<_>>>()
    })?;
    let (sessions, outcomes): (Vec<_>, Vec<_>) = started.into_iter().flatten().unzip();
    Ok((outcomes.into_iter().flatten().collect(), sessions))
}

/// Logs in by name, so that ssh's settings for that host apply; failing that, at Slurm's address.
fn log_in(host: &Host, kit: &Arc<Kit>, until: Instant) -> Result<(Session, Outcomes)> {
    let name = host.hostname.as_ref().unwrap_or(&host.name);
    let start = |address| Session::start(command(name, address, until), &[&host.name], kit, until);
    let first = start(None)?;
    if *name == host.dial || first.1.values().any(Result::is_ok) || Instant::now() >= until {
        return Ok(first);
    }
    start(Some(&host.dial))
}

fn command(name: &str, address: Option<&String>, until: Instant) -> Command {
    // Short enough for ssh to give its own reason; long enough for two lost SYNs.
    let timeout = (until.saturating_duration_since(Instant::now()).as_secs() / 2).clamp(1, 5);
    let mut command = Command::new("ssh");
    // A master connection that ssh started would outlive the check.
    command.args([
        "-T",
        "-oBatchMode=yes",
        "-oControlMaster=no",
        "-oClearAllForwardings=yes",
        "-oForwardX11=no",
    ]);
    command
        .arg(format!("-oConnectTimeout={timeout}"))
        .args(address.map(|address| format!("-oHostName={}", address.replace('%', "%%"))))
        .arg(name)
        .arg(format!("sh -c '{}'", script()));
    command
}
