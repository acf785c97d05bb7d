//! Short-lived agents, started through ssh or srun for one command.
//! They end when their standard input does.

pub mod guest;
mod own_jobs;
mod session;
mod srun;
mod ssh;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use netcheck_check::job::Job;
use netcheck_core::model::{Contact, Host, HostId};
use netcheck_proto::identity::Identity;
use netcheck_slurm::Site;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use session::{Kit, Outcomes, SOME_NODE, Session};

use crate::config::Config;

/// Below the ephemeral ports, and above those that services usually take.
const PORTS: (u16, u16) = (20_000, 32_000);
/// How long the agents get to end by themselves.
const PARTING: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Launcher {
    /// Your own ssh, which must log in without asking
    Ssh,
    /// A step of the allocation or of --job, else a short job of its own
    Srun,
}

/// The running agents. Dropping this ends them.
pub struct Launched {
    sessions: Vec<Session>,
    /// How long the drop may wait for them.
    pub parting: Duration,
}

/// The time that launching may add to the default deadline.
pub fn allowance(nodes: usize) -> Duration {
    Duration::from_secs(30) + Duration::from_millis(100) * nodes.min(1000) as u32
}

/// Starts agents on the job's hosts by `until`, and notes in the job where each is.
/// Returns the identity that they obey.
pub fn start(
    launcher: Launcher,
    job: &mut Job,
    config: &Config,
    site: &Site,
    reservation: Option<&str>,
    until: Instant,
) -> Result<(Identity, Launched)> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    if !job.controller_required {
        job.forget_controller();
    }
    // A firewall that lets srun work has SrunPortRange open.
    let (first, last) =
        job.policy.slurm.srun_ports.filter(|(first, last)| first < last).unwrap_or(PORTS);
    job.control_port = fastrand::u16(first..last);
    job.probe_port = job.control_port + 1;
    let (operator, identity) = netcheck_store::pki::throwaway()?;
    let settings = netcheck_agent::Settings {
        control_port: job.control_port,
        probe_port: job.probe_port,
        ..config.agent.clone()
    };
    let binary = std::fs::read("/proc/self/exe").context("cannot read netcheck's own binary")?;
    let kit = Arc::new(Kit {
        path: std::env::current_exe()?,
        binary,
        orders: guest::Orders { identity, settings },
    });

    // Slurm nodes that share a host share its agent.
    let mut keepers = HashMap::<&str, &Host>::new();
    let hosts: Vec<&Host> = job
        .hosts
        .iter()
        .filter(|host| keepers.entry(&host.dial).or_insert(host).name == host.name)
        .collect();
    for host in &hosts {
        ensure!(
            ![&host.dial, &host.name, host.hostname.as_ref().unwrap_or(&host.name)]
                .iter()
                .any(|it| it.starts_with('-'))
                && !host.name.contains('/'),
            "{:?} is not a host's name",
            host.dial
        );
    }
    let (mut outcomes, sessions) = match launcher {
        Launcher::Ssh => ssh::launch(&hosts, &kit, until)?,
        Launcher::Srun => srun::launch(&hosts, job, reservation, site, &kit, until)?,
    };
    name_lone_failures(&mut outcomes);
    let outcomes: Vec<_> = job
        .hosts
        .iter()
        .map(|host| outcomes.get(&keepers[host.dial.as_str()].name).cloned())
        .collect();
    for (id, outcome) in outcomes.into_iter().enumerate().map(|(id, outcome)| (HostId(id), outcome))
    {
        match outcome.unwrap_or(Err("the deadline came before its turn".into())) {
            Ok(port) => job.control_ports.extend([(id, port)]),
            Err(why) => job.hosts[id].contact = Contact::NotLaunched(why),
        }
    }
    Ok((Identity::from_pem(&operator)?, Launched { sessions, parting: PARTING }))
}

/// Puts the node's name back into a failure reason that no other node shares.
fn name_lone_failures(outcomes: &mut Outcomes) {
    let mut counts = HashMap::<String, usize>::new();
    for why in outcomes.values().filter_map(|outcome| outcome.as_ref().err()) {
        *counts.entry(why.clone()).or_default() += 1;
    }
    for (node, outcome) in outcomes {
        if let Err(why) = outcome
            && counts[why.as_str()] == 1
        {
            *why = why
                .replace(&format!(" {SOME_NODE}:"), &format!(" {node}:"))
                .replace(&format!(" {SOME_NODE} "), &format!(" {node} "));
        }
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.sessions.iter_mut().for_each(Session::hang_up);
        let until = Instant::now() + self.parting;
        self.sessions.iter_mut().for_each(|session| session.reap(until));
    }
}
