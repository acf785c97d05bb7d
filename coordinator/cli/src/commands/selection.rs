//! The flags that say which nodes are meant, and what Slurm has to say about them.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use netcheck_core::model::Host;
use netcheck_core::words;
use netcheck_slurm::Site;
use netcheck_slurm::allocation::{allocation, job_id, names};

use crate::config::Config;

/// How long slurmctld is waited for when there is no other source.
pub const SLURM_TIMEOUT: Duration = Duration::from_secs(8);
/// How long slurmctld is waited for when slurm.conf will do instead.
pub const SLURM_BRIEF_TIMEOUT: Duration = Duration::from_millis(1500);

const NO_NODES: &str = "no nodes to check: name them, as in `netcheck --nodes r1u[03-09]n[1-2]`, \
                        or use --all, --partition or --job";
/// How many unknown names get a suggestion.
const TYPOS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct Selection {
    /// The nodes, as a Slurm hostlist such as r1u[03-09]n[1-2] [default: inside an
    /// allocation, its nodes]
    #[arg(long, short = 'w', value_name = "HOSTLIST")]
    pub nodes: Vec<String>,
    /// Every node that Slurm has, less those it knows to be down or powered off
    #[arg(long, group = "chosen")]
    pub all: bool,
    /// The nodes of these partitions, likewise
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',', group = "chosen")]
    pub partition: Vec<String>,
    /// The nodes of a job, running or finished
    #[arg(long, short, value_name = "ID", value_parser = job_id, group = "chosen")]
    pub job: Option<String>,
    /// The nodes of a reservation
    #[arg(long, value_name = "NAME", group = "chosen")]
    pub reservation: Option<String>,
    /// Nodes to leave out
    #[arg(long, short = 'x', value_name = "HOSTLIST")]
    pub exclude: Vec<String>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    pub slurm_conf: Option<PathBuf>,
    /// A watch decides for itself which nodes are out of service.
    #[arg(skip)]
    pub keeps_absent: bool,
    /// A check first sees whether the nodes that do not respond to Slurm answer netcheck.
    #[arg(skip)]
    pub keeps_unresponsive: bool,
    /// A dry run asks Slurm nothing.
    #[arg(skip)]
    pub is_offline: bool,
}

impl Selection {
    /// A broken slurm.conf does not stop a check, unless it was named or the nodes come from it.
    pub fn site(&self, config: &Config) -> Result<Site> {
        let is_named = self.slurm_conf.is_some() || config.slurm.conf.is_some();
        match Site::load(self.slurm_conf.as_deref(), &config.slurm) {
            Err(error) if !is_named && !self.all && self.partition.is_empty() => Ok(
                Site::without_conf(&config.slurm, format!("slurm.conf was not used: {error:#}.")),
            ),
            loaded => loaded,
        }
    }

    /// The hosts that are meant. With `offline`, slurmctld is not asked.
    pub fn hosts(
        &self,
        config: &Config,
        site: &Site,
        offline: bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Host>> {
        let mut hosts = if self.all || !self.partition.is_empty() {
            self.in_service(site, offline, notes)?
        } else {
            self.listed(config, site, offline)?.iter().map(|name| site.host(name)).collect()
        };
        hosts.extend(names("--nodes", &self.nodes)?.iter().map(|name| site.host(name)));
        ensure!(!hosts.is_empty(), NO_NODES);
        let excluded: BTreeSet<String> = names("--exclude", &self.exclude)?.into_iter().collect();
        let mut seen = HashSet::new();
        let listed = site
            .conf
            .nodes
            .iter()
            .map(|node| &node.host.name)
            .chain(site.conf.controllers.iter().map(|host| &host.name));
        let chosen: HashSet<&String> = hosts.iter().map(|host| &host.name).collect();
        let is_unknown = |name: &&String| {
            site.conf.node(name).is_none()
                && site.conf.controllers.iter().all(|host| host.name != **name)
        };
        for name in hosts
            .iter()
            .map(|host| &host.name)
            .filter(is_unknown)
            .take(if self.nodes.is_empty() { 0 } else { TYPOS })
        {
            let suggestion =
                words::suggestion(name, listed.clone().filter(|it| !chosen.contains(it)));
            notes.extend(
                (!suggestion.is_empty())
                    .then(|| format!("slurm.conf has no node {name}{suggestion}")),
            );
        }
        for name in
            excluded.iter().filter(is_unknown).filter(|name| !chosen.contains(name)).take(TYPOS)
        {
            let suggestion = words::suggestion(name, hosts.iter().map(|host| &host.name));
            notes.extend(
                (!suggestion.is_empty())
                    .then(|| format!("--exclude left nothing out for {name}{suggestion}")),
            );
        }
        hosts.retain(|host| !excluded.contains(&host.name) && seen.insert(host.name.clone()));
        ensure!(!hosts.is_empty(), "--exclude leaves no nodes to check");
        Ok(hosts)
    }

    fn listed(&self, config: &Config, site: &Site, offline: bool) -> Result<Vec<String>> {
        ensure!(
            !offline || self.job.is_none() && self.reservation.is_none(),
            "--dry-run sends nothing, so it cannot ask Slurm about a job or a reservation: use \
             --nodes"
        );
        let nodes = match (&self.job, &self.reservation) {
            (Some(id), _) => nodes_of_job(id, config, site)?,
            (_, Some(name)) => site.client(SLURM_TIMEOUT).reservation(name)?,
            _ if self.nodes.is_empty() => allocation()?,
            _ => return Ok(Vec::new()),
        };
        ensure!(!nodes.is_empty(), NO_NODES);
        Ok(nodes)
    }

    /// slurm.conf's nodes, and those that only slurmctld knows, less the ones that
    /// are known to be absent.
    fn in_service(&self, site: &Site, offline: bool, notes: &mut Vec<String>) -> Result<Vec<Host>> {
        let timeout = if site.conf.nodes.is_empty() { SLURM_TIMEOUT } else { SLURM_BRIEF_TIMEOUT };
        let mut states = match (!offline).then(|| site.client(timeout).nodes()) {
            None => Vec::new(),
            Some(Ok(states)) => states,
            Some(Err(error)) if site.conf.nodes.is_empty() => {
                return Err(error.context(
                    "no slurm.conf lists the nodes, and Slurm could not be asked; use \
                     --slurm-conf or --nodes",
                ));
            }
            Some(Err(error)) => {
                notes.push(format!(
                    "Nodes that Slurm knows to be down were not set aside: {error:#}."
                ));
                Vec::new()
            }
        };
        let mut listed: Vec<String> = site
            .conf
            .nodes
            .iter()
            .filter(|_| self.all)
            .map(|node| node.host.name.clone())
            .collect();
        for partition in self
            .partition
            .iter()
            .filter(|name| !states.iter().any(|node| node.partitions.contains(name)))
        {
            listed.extend(site.conf.partition(partition)?);
        }
        let known: HashSet<String> = states.iter().map(|node| node.host.name.clone()).collect();
        states.retain(|node| !node.state.starts_with("future"));
        states.retain(|node| {
            self.all || node.partitions.iter().any(|name| self.partition.contains(name))
        });
        let live = states.into_iter().map(|node| {
            let is_unresponsive = node.is_unresponsive() && self.keeps_unresponsive;
            (
                node.is_absent() && !self.keeps_absent && !is_unresponsive,
                Host { is_unresponsive, ..site.with_settings(node.host) },
            )
        });
        let is_future = |name: &String| site.conf.node(name).is_some_and(|node| node.is_future);
        let rest = listed.iter().filter(|name| !known.contains(*name) && !is_future(name));
        let rest = rest.map(|name| {
            (site.conf.node(name).is_some_and(|node| node.is_absent && !offline), site.host(name))
        });
        let (absent, present): (Vec<_>, Vec<_>) =
            live.chain(rest).partition(|(is_absent, _)| *is_absent);
        let absent = words::nodes(absent.iter().map(|(_, host)| &host.name));
        ensure!(
            !present.is_empty() || absent.is_empty(),
            "Slurm has all of these nodes as down or powered off: {absent}; --nodes checks them \
             all the same"
        );
        ensure!(
            !present.is_empty(),
            "Slurm has no such nodes{}: name a slurm.conf that lists them with --slurm-conf, or \
             use --nodes",
            site.conf.caveat()
        );
        notes.extend(
            (!absent.is_empty())
                .then(|| format!("Set aside, as Slurm has them down or powered off: {absent}.")),
        );
        Ok(present.into_iter().map(|(_, host)| host).collect())
    }
}

/// slurmctld forgets a job minutes after its end.
/// Then the accounting may know it, or the prolog's report.
fn nodes_of_job(id: &str, config: &Config, site: &Site) -> Result<Vec<String>> {
    let live = site.client(SLURM_TIMEOUT).job(id).map(|job| job.nodes);
    let some = |nodes: &Vec<String>| !nodes.is_empty();
    let past = || {
        site.client(SLURM_TIMEOUT)
            .past_job(id)
            .ok()
            .map(|jobs| jobs.into_iter().flat_map(|it| it.nodes).collect())
            .filter(some)
            .or_else(|| Some(config.history.nodes_of_job(id)).filter(some))
    };
    match (live.as_ref().ok().cloned().filter(some).or_else(past), live) {
        (Some(nodes), _) => Ok(nodes),
        (None, Ok(_)) => bail!("the job {id} has no nodes yet"),
        (None, Err(error)) => {
            Err(error.context(format!("neither Slurm, sacct nor the history knows the job {id}")))
        }
    }
}
