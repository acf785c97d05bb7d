//! The flags that say how to check, and how they combine with the config and with Slurm's files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use netcheck_check::job::{Job, Pairs, Probe};
use netcheck_check::probes::bandwidth;
use netcheck_check::probes::broadcasts::storm;
use netcheck_core::model::{Host, HostId, Policy};
use netcheck_core::words;
use netcheck_proto::calls::JOB_SETTINGS;
use netcheck_proto::identity::{Identity, IdentityError, Role};
use netcheck_proto::limits;
use netcheck_slurm::Site;
use netcheck_slurm::allocation::names;
use netcheck_slurm::job::add_topology;
use netcheck_slurm::topology::Topology;

use super::selection::{SLURM_BRIEF_TIMEOUT, SLURM_TIMEOUT, Selection};
use crate::config::Config;
use crate::launch;
use crate::launch::{Launched, Launcher};

const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub selection: Selection,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR", help_heading = "Check")]
    pub pki: Option<PathBuf>,
    /// Start short-lived agents for this check, where none is installed
    #[arg(long, value_enum, value_name = "HOW", conflicts_with = "pki", help_heading = "Check")]
    pub launch: Option<Launcher>,
    /// Report by then, whatever is known [default: 10s, more for thousands of nodes]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Check")]
    pub deadline: Option<Duration>,
    /// Which pairs to probe [default: auto]
    #[arg(long, value_enum, help_heading = "Probes")]
    pub pairs: Option<Pairs>,
    /// A topology file; tied to a network (id or interface), its switches are blamed by name
    #[arg(long, value_name = "[NETWORK=]FILE", help_heading = "Check")]
    pub topology: Vec<String>,
    /// The probes to run. Named here, arp-burst sends real ARP, for which a switch may shut a port
    /// [default: latency, message-timeout, rdma, and a burst of UDP]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "LIST", help_heading = "Probes")]
    pub probes: Vec<Probe>,
    /// A server that every node must reach, besides those of its mounts
    #[arg(long, value_name = "HOST:PORT", value_parser = crate::config::service, help_heading = "Check")]
    pub service: Vec<String>,
    /// The host that runs slurmctld [default: from slurm.conf, else the first node stands in]
    #[arg(long, value_name = "HOST", help_heading = "Check")]
    pub controller: Option<String>,
    /// Slurm's MessageTimeout [default: from slurm.conf, else 10s]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Probes")]
    pub message_timeout: Option<Duration>,
    /// Slurm's TCPTimeout [default: from slurm.conf, else 2s]
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Probes")]
    pub tcp_timeout: Option<Duration>,
    /// The nodes that send the storm [default: the first of up to four leaves]
    #[arg(long, value_name = "HOSTLIST", help_heading = "Probes")]
    pub storm_senders: Vec<String>,
    /// The rate that the storm rises to, in frames a second;
    /// an agent's own cap still holds [default: 2000]
    #[arg(long, value_name = "RATE", value_parser = clap::value_parser!(u32).range(2..=20_000), help_heading = "Probes")]
    pub storm_rate: Option<u32>,
    /// The traffic class of RDMA probes, as in NCCL_IB_TC [default: 0]
    #[arg(long, value_name = "CLASS", help_heading = "Probes")]
    pub traffic_class: Option<u8>,
    /// Their service level, as in NCCL_IB_SL [default: 0]
    #[arg(long, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=15), help_heading = "Probes")]
    pub service_level: Option<u8>,
    /// Measure bandwidth on nodes that run other people's jobs too
    #[arg(long, help_heading = "Probes")]
    pub force: bool,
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

impl JobOptions {
    /// Builds the job. With `offline`, nothing is sent on the network.
    pub fn job(&self, config: &Config, offline: bool) -> Result<Job> {
        let (site, mut notes) = (self.selection.site(config)?, Vec::new());
        let hosts = self.selection.hosts(config, &site, offline, &mut notes)?;
        let mut options = self.clone();
        options.selection.is_offline = offline;
        let mut job = options.job_of(hosts, config, &site, notes)?;
        if job.runs(Probe::Bandwidth) && !self.force && !offline && site.path.is_some() {
            spare_others_jobs(&site, &mut job)?;
        }
        Ok(job)
    }

    pub fn job_of(
        &self,
        hosts: Vec<Host>,
        config: &Config,
        site: &Site,
        mut notes: Vec<String>,
    ) -> Result<Job> {
        let mut job = Job::new(hosts);
        let is_listed = self.selection.all || !self.selection.partition.is_empty();
        job.asks_slurm = site.path.is_some() && self.launch.is_none() && !is_listed;
        let mut slurm = site.limits(job.hosts.len());
        slurm.message_timeout = self.message_timeout.unwrap_or(slurm.message_timeout);
        slurm.tcp_timeout = self.tcp_timeout.unwrap_or(slurm.tcp_timeout);
        job.policy = Policy {
            thresholds: config.thresholds.clone(),
            silences: config.all_silences()?,
            slurm,
            groups: config.group.clone(),
            ignored_rdma_ports: config.ignore_rdma_ports.clone(),
            environment: JOB_SETTINGS
                .iter()
                .filter_map(|name| {
                    Some((
                        name.to_string(),
                        std::env::var(name).ok().or(config.environment.get(*name).cloned())?,
                    ))
                })
                .collect(),
        };
        job.services = [&self.service[..], &config.services].concat();
        job.slurmctld_addr = site.conf.slurmctld_addr.clone();
        ensure!(
            job.services.len() <= limits::SERVICES,
            "over {} services are named",
            limits::SERVICES
        );
        let groups = config.group_members()?;
        for host in &mut job.hosts {
            host.group = groups.get(&host.name).map(|name| name.to_string());
            host.is_foreign = !is_listed && site.is_foreign(&host.name);
        }
        job.naming = config.naming();
        job.pairs = self.pairs.unwrap_or(config.pairs);
        job.slurm_job.clone_from(&self.selection.job);
        (job.control_port, job.probe_port) = (config.agent.control_port, config.agent.probe_port);
        // What was last seen of the cabling only adds to a check.
        let (map, mut cables) =
            config.history.cabling(job.hosts.iter().map(|it| &it.name)).unwrap_or_default();
        job.infiniband = map.into();
        job.hosts
            .iter_mut()
            .for_each(|it| it.last_cables = cables.remove(&it.name).unwrap_or_default());
        for (network, topology) in self.topologies(config, site, &mut notes)? {
            add_topology(&mut job, &topology, network);
        }
        match (
            self.controller.as_ref().or(config.controller.as_ref()),
            site.conf.controllers.first(),
        ) {
            (Some(name), _) => job.set_controller(site.host(name), true),
            (None, Some(primary)) => job.set_controller(primary.clone(), false),
            (None, None) => {}
        }
        for controller in &site.conf.controllers {
            job.add_controller(controller.clone());
        }
        self.choose_probes(config, &mut job)?;
        job.deadline =
            self.deadline.or(config.deadline).unwrap_or(job.deadline).min(LONGEST_DURATION);
        job.notes = [notes, site.conf.warnings.clone()].concat();
        Ok(job)
    }

    /// The names of all nodes that slurm.conf or a topology lists, less the excluded ones.
    pub fn cluster(&self, config: &Config, site: &Site) -> Result<Vec<String>> {
        let topologies = self.topologies(config, site, &mut Vec::new())?;
        let placed = topologies.into_iter().flat_map(|(_, it)| it.switches).flat_map(|it| it.nodes);
        let listed =
            site.conf.nodes.iter().filter(|it| !it.is_absent).map(|it| it.host.name.clone());
        let mut seen: HashSet<String> =
            names("--exclude", &self.selection.exclude)?.into_iter().collect();
        let is_node = |name: &String| {
            !site.is_foreign(name) && site.conf.node(name).is_none_or(|it| !it.is_absent)
        };
        Ok(listed.chain(placed.filter(is_node)).filter(|name| seen.insert(name.clone())).collect())
    }

    /// The topologies that were named, each with the network that it is tied to;
    /// otherwise the site's.
    pub fn topologies<'a>(
        &'a self,
        config: &'a Config,
        site: &Site,
        notes: &mut Vec<String>,
    ) -> Result<Vec<(Option<&'a str>, Topology)>> {
        let named = if self.topology.is_empty() { &config.topology } else { &self.topology };
        if let Some(path) = site.topology_path().filter(|_| named.is_empty()) {
            notes.extend(
                site.ignores_topology(&path).map(|why| format!("{why}, so it may be out of date.")),
            );
            let read = Topology::read_for(&path, None, &site.conf).inspect_err(|error| {
                notes.push(format!("The site's topology was not used: {error:#}."))
            });
            return Ok(read.into_iter().map(|topology| (None, topology)).collect());
        }
        // A configless client has no files. Slurm is asked only where it is known to be there.
        let has_slurm = self.selection.all
            || self.selection.job.is_some()
            || !self.selection.partition.is_empty()
            || std::env::var_os("SLURM_CONF_SERVER").is_some();
        if named.is_empty() && site.path.is_none() && has_slurm && !self.selection.is_offline {
            return Ok(Topology::ask(&site.client(SLURM_BRIEF_TIMEOUT))
                .into_iter()
                .map(|it| (None, it))
                .collect());
        }
        named
            .iter()
            .map(|entry| tied_file(entry))
            .map(|(network, path)| Ok((network, Topology::read_for(path, None, &site.conf)?)))
            .collect()
    }

    fn choose_probes(&self, config: &Config, job: &mut Job) -> Result<()> {
        job.probes.clone_from(if self.probes.is_empty() { &config.probes } else { &self.probes });
        job.sends_real_arp = !self.probes.is_empty() && job.runs(Probe::ArpBurst);
        job.needs_rdma = self.probes.contains(&Probe::Rdma);
        job.rdma.traffic_class = self.traffic_class.unwrap_or(config.rdma.traffic_class);
        job.rdma.service_level = self.service_level.unwrap_or(config.rdma.service_level);
        if job.runs(Probe::Bandwidth) {
            job.deadline += bandwidth::plan::allowance(job);
        }
        if !job.runs(Probe::Storm) {
            ensure!(
                self.storm_senders.is_empty() && self.storm_rate.is_none(),
                "the storm runs only when named: add `--probes storm`"
            );
            return Ok(());
        }
        job.storm_cap = self.storm_rate.unwrap_or(job.storm_cap);
        for name in names("--storm-senders", &self.storm_senders)? {
            let sender = job.nodes().position(|host| host.name == name).map(HostId);
            job.storm_senders.push(sender.with_context(|| {
                format!("the storm sender {name} is not among the nodes to check")
            })?);
        }
        // Enough for two networks; with more, the report says which senders had no turn.
        job.deadline += storm::most(job.storm_cap).1 * 2 * storm::senders_at_most(job) as u32;
        Ok(())
    }

    /// The same options, with `--launch srun` for a user in an allocation who has no identity.
    pub fn or_launched(&self, config: &Config) -> Self {
        let is_a_users = self.pki.is_none()
            && std::env::var_os("SLURM_JOB_ID").is_some()
            && [&config.operator_identity, &config.node_identity].iter().all(|dir| {
                matches!(
                    Identity::load(dir),
                    Err(IdentityError::Missing { .. } | IdentityError::Unreadable { .. })
                )
            });
        Self { launch: self.launch.or(is_a_users.then_some(Launcher::Srun)), ..self.clone() }
    }

    /// The identity to lead `job` with and, with `--launch`, the agents that were started for it.
    ///
    /// The check starts anew after a launch, with what is left of a deadline that the user set.
    pub fn agents(
        &self,
        config: &Config,
        job: &mut Job,
        started: &mut Instant,
    ) -> Result<(Identity, Option<Launched>)> {
        let Some(launcher) = self.launch else { return Ok((self.identity(config, job)?, None)) };
        super::output::progress("starting agents");
        let is_fixed = self.deadline.or(config.deadline).is_some();
        let until =
            *started + if is_fixed { job.deadline / 2 } else { launch::allowance(job.hosts.len()) };
        let (identity, mut launched) = launch::start(
            launcher,
            job,
            config,
            &self.selection.site(config)?,
            self.selection.reservation.as_deref(),
            until,
        )?;
        if is_fixed {
            launched.parting = launched.parting.min(job.deadline / 8);
            job.deadline = job.deadline.saturating_sub(started.elapsed() + launched.parting);
        }
        *started = Instant::now();
        Ok((identity, Some(launched)))
    }

    /// Loads the identity to lead `job` with, and holds the job to what that identity may do.
    pub fn identity(&self, config: &Config, job: &mut Job) -> Result<Identity> {
        let only_node = !config.operator_identity.exists() && config.node_identity.exists();
        let dir = self.pki.as_ref().unwrap_or(if only_node {
            &config.node_identity
        } else {
            &config.operator_identity
        });
        let identity = Identity::load(dir).map_err(|error| match error {
            IdentityError::Missing { .. } => {
                anyhow::anyhow!("{error}; or, with no agents installed, check with `--launch ssh`")
            }
            error => error.into(),
        })?;
        ensure!(
            identity.holder.role == Role::Operator || !job.runs(Probe::Storm),
            "only an operator's identity may run the storm, and {} is a node's",
            dir.display()
        );
        ensure!(
            identity.holder.role == Role::Operator || !job.runs(Probe::Bandwidth),
            "only an operator's identity may measure bandwidth, and {} is a node's",
            dir.display()
        );
        job.prolog_grade |= identity.holder.role != Role::Operator;
        job.sends_real_arp &= !job.prolog_grade;
        let own = &identity.holder.name;
        if identity.holder.role == Role::Node
            && !job.nodes().any(|host| host.name == *own || host.hostname.as_ref() == Some(own))
        {
            bail!(
                "{} is the identity of the node {own}, which may lead only a check that includes \
                 itself: add {own}, or use an operator's",
                dir.display()
            );
        }
        Ok(identity)
    }
}

/// Leaves out nodes with other users' jobs:
/// the probe would slow them, and they would look like a slow link.
fn spare_others_jobs(site: &Site, job: &mut Job) -> Result<()> {
    let busy = site.client(SLURM_TIMEOUT).nodes_of_others().context(
        "cannot tell which nodes run other people's jobs; `--force` measures bandwidth on all",
    )?;
    // Several Slurm nodes may share a host, and so its links.
    let hosts: HashSet<String> = busy.iter().map(|name| site.host(name).dial).collect();
    job.in_use = (0..job.nodes().count())
        .map(HostId)
        .filter(|id| busy.contains(&job.hosts[*id].name) || hosts.contains(&job.hosts[*id].dial))
        .collect();
    if !job.in_use.is_empty() {
        let names = words::nodes(job.in_use.iter().map(|id| &job.hosts[*id].name));
        job.notes.push(format!(
            "Bandwidth was not measured on {names}, where other people's jobs run; `--force` \
             includes them."
        ));
    }
    Ok(())
}

/// Splits `[NETWORK=]FILE`.
pub fn tied_file(entry: &str) -> (Option<&str>, &Path) {
    match entry.split_once('=').filter(|_| !Path::new(entry).exists()) {
        Some((network, path)) => (Some(network), Path::new(path)),
        None => (None, Path::new(entry)),
    }
}
