//! The flags that say what to check, and how they combine with the config.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use netcheck_proto::hostlist;
use netcheck_proto::identity::{Identity, Role};

use crate::config::Config;
use crate::job::{Job, Pairs};
use crate::record::{Host, Policy};
use crate::slurm::topology::Topology;

const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Default, clap::Args)]
pub struct JobOptions {
    /// The nodes to check, as a Slurm hostlist such as r1u[03-09]n[1-2]
    #[arg(long, short = 'w', value_name = "HOSTLIST")]
    pub nodes: Vec<String>,
    /// Nodes to leave out
    #[arg(long, short = 'x', value_name = "HOSTLIST")]
    pub exclude: Vec<String>,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pub pki: Option<PathBuf>,
    /// Report by then, whatever is known [default: 10s, more for thousands of nodes]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub deadline: Option<Duration>,
    /// Which pairs to probe [default: auto]
    #[arg(long, value_enum)]
    pub pairs: Option<Pairs>,
    /// A topology file; tied to a network (id or interface), its switches are blamed by name
    #[arg(long, value_name = "[NETWORK=]FILE")]
    pub topology: Vec<String>,
}

/// "10s", "500ms", "2m"; a bare number is seconds, as in slurm.conf.
pub fn duration(text: &str) -> Result<Duration> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    ensure!(
        !duration.is_zero() && duration <= LONGEST_DURATION,
        "it must be above zero and at most a day"
    );
    Ok(duration)
}

/// The names in some hostlists, in order, without repeats.
pub fn names(flag: &str, hostlists: &[String]) -> Result<Vec<String>> {
    let mut names = hostlist::expand(&hostlists.join(",")).with_context(|| format!("in {flag}"))?;
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

impl JobOptions {
    pub fn job(&self, config: &Config) -> Result<Job> {
        let mut nodes = names("--nodes", &self.nodes)?;
        ensure!(
            !nodes.is_empty(),
            "no nodes to check: name them, as in `netcheck --nodes r1u[03-09]n[1-2]`"
        );
        let excluded: HashSet<String> = names("--exclude", &self.exclude)?.into_iter().collect();
        nodes.retain(|name| !excluded.contains(name));
        ensure!(!nodes.is_empty(), "--exclude leaves no nodes to check");

        let mut job = Job::new(nodes.iter().map(|name| Host::node(name)).collect());
        job.policy = Policy {
            thresholds: config.thresholds.clone(),
            silences: config.silences()?,
            ..Default::default()
        };
        job.naming = config.naming();
        job.pairs = self.pairs.unwrap_or(config.pairs);
        (job.control_port, job.probe_port) = (config.agent.control_port, config.agent.probe_port);
        for entry in if self.topology.is_empty() { &config.topology } else { &self.topology } {
            let (network, path) = tied_file(entry);
            job.add_topology(&Topology::read(path)?, network);
        }
        job.deadline =
            self.deadline.or(config.deadline).unwrap_or(job.deadline).min(LONGEST_DURATION);
        Ok(job)
    }

    /// Loads the identity to lead `job` with.
    pub fn identity(&self, config: &Config, job: &Job) -> Result<Identity> {
        let only_node = !config.operator_identity.exists() && config.node_identity.exists();
        let dir = self.pki.as_ref().unwrap_or(if only_node {
            &config.node_identity
        } else {
            &config.operator_identity
        });
        let identity = Identity::load(dir)?;
        let own = &identity.holder.name;
        if identity.holder.role == Role::Node
            && !job.nodes().any(|host| host.name == *own || host.hostname.as_ref() == Some(own))
        {
            bail!(
                "{} is the identity of the node {own}, which may lead only a check that includes itself: add {own}, or use an operator's",
                dir.display()
            );
        }
        Ok(identity)
    }
}

/// Splits `[NETWORK=]FILE`.
pub fn tied_file(entry: &str) -> (Option<&str>, &Path) {
    match entry.split_once('=').filter(|_| !Path::new(entry).exists()) {
        Some((network, path)) => (Some(network), Path::new(path)),
        None => (None, Path::new(entry)),
    }
}
