//! What to check and how: everything that is settled before a packet is sent.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use netcheck_core::model::{ByHost, FabricMap, Host, HostId, Policy, Record, Switch};
use netcheck_core::networks::Naming;
use serde::{Deserialize, Serialize};

/// Up to this size, a default check probes every pair.
pub const ALL_PAIRS_NODES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    /// Reachability, loss, round trip and MTU; the other probes build on it, so it always runs
    Latency,
    /// The broadcasts of a job's start; when named, real ARP, for which a switch may shut a port
    ArpBurst,
    /// The connections of Slurm and of a job, against Slurm's timeouts; servers and daemons
    MessageTimeout,
    /// Ramp broadcasts up to the switches' limit; some switches shut a port for it
    Storm,
    /// Every probe but bandwidth
    All,
    /// Datagrams and a write over verbs, where RDMA ports are active
    Rdma,
    /// Fill each link, and then each uplink
    Bandwidth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Pairs {
    /// All pairs up to 256 nodes; otherwise a sample
    #[default]
    Auto,
    /// All pairs, in waves that the neighbour tables can hold
    All,
    /// A few peers for each node, inside and outside its leaf
    Sample,
}

/// The config's `[rdma]` table: the queue that jobs use, so that probes use it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RdmaSettings {
    pub traffic_class: u8,
    pub service_level: u8,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// The nodes, the controllers that are not among them, and any borrowed witnesses.
    pub hosts: ByHost<Host>,
    pub slurm_job: Option<String>,
    pub controller: Option<HostId>,
    /// The user named the controller, so it is waited for like a node.
    pub controller_required: bool,
    pub switches: Vec<Switch>,
    /// How many leaves of the topology have no node in the job.
    pub unasked_leaves: usize,
    pub infiniband: std::sync::Arc<FabricMap>,
    pub policy: Policy,
    pub naming: Naming,
    pub probes: Vec<Probe>,
    pub pairs: Pairs,
    /// Servers that every node must reach, each as HOST:PORT.
    pub services: Vec<String>,
    /// Where nodes call whichever controller is active, as HOST:PORT.
    pub slurmctld_addr: Option<String>,
    /// Have the nodes look names up.
    pub looks_up_names: bool,
    /// Empty to let the planner choose.
    pub storm_senders: Vec<HostId>,
    pub storm_cap: u32,
    /// The user named the RDMA probe, so the check cannot pass without it.
    pub needs_rdma: bool,
    /// The user named the ARP burst, so it is real ARP whatever the caches hold.
    pub sends_real_arp: bool,
    pub rdma: RdmaSettings,
    /// Nodes that run other jobs, and are left out of the bandwidth probe.
    pub in_use: BTreeSet<HostId>,
    /// Send no more broadcasts than the job's own launch would.
    pub prolog_grade: bool,
    pub control_port: u16,
    /// Where launched agents listen, which may be elsewhere.
    pub control_ports: HashMap<HostId, u16>,
    pub probe_port: u16,
    pub deadline: Duration,
    /// How long launched agents are needed beyond the deadline.
    pub lifetime: Duration,
    pub notes: Vec<String>,
    /// Ask Slurm about silent nodes before blaming them.
    pub asks_slurm: bool,
}

impl Job {
    /// The default probes that need only IP.
    pub const DEFAULT_PROBES: [Probe; 3] = [Probe::Latency, Probe::ArpBurst, Probe::MessageTimeout];

    /// The probes that run unless others are named.
    pub fn default_probes() -> Vec<Probe> {
        [&Self::DEFAULT_PROBES[..], &[Probe::Rdma]].concat()
    }

    pub fn new(hosts: Vec<Host>) -> Self {
        Self {
            deadline: Self::default_deadline(hosts.len()),
            hosts: hosts.into(),
            slurm_job: None,
            lifetime: Duration::ZERO,
            controller: None,
            controller_required: false,
            switches: Vec::new(),
            unasked_leaves: 0,
            infiniband: Default::default(),
            policy: Policy::default(),
            naming: Naming::default(),
            probes: Self::default_probes(),
            needs_rdma: false,
            sends_real_arp: false,
            rdma: RdmaSettings::default(),
            in_use: BTreeSet::new(),
            pairs: Pairs::Auto,
            services: Vec::new(),
            slurmctld_addr: None,
            looks_up_names: true,
            storm_senders: Vec::new(),
            storm_cap: netcheck_agent::Settings::default().broadcasts_per_second,
            prolog_grade: false,
            control_port: netcheck_proto::CONTROL_PORT,
            control_ports: HashMap::new(),
            probe_port: netcheck_proto::PROBE_PORT,
            notes: Vec::new(),
            asks_slurm: false,
        }
    }

    /// 10 s, plus 5 s per full thousand nodes, since one core may have to do all the handshakes.
    pub fn default_deadline(nodes: usize) -> Duration {
        Duration::from_secs(10 + 5 * (nodes as u64 / 1000))
    }

    /// How long a reply is waited for. At the default deadline, over twice a 700 ms round trip.
    pub fn reply_timeout(&self) -> Duration {
        (self.deadline / 6)
            .clamp(Duration::from_secs(1), Duration::from_secs(3))
            .min(self.deadline / 3)
    }

    pub fn control_port_of(&self, host: HostId) -> u16 {
        self.control_ports.get(&host).copied().unwrap_or(self.control_port)
    }

    pub fn runs(&self, probe: Probe) -> bool {
        self.probes
            .iter()
            .any(|chosen| *chosen == probe || *chosen == Probe::All && probe != Probe::Bandwidth)
    }

    /// Whether the check is harmless to begin twice.
    pub fn is_light(&self) -> bool {
        !self.sends_real_arp && !self.runs(Probe::Storm) && !self.runs(Probe::Bandwidth)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.in_job)
    }

    pub fn set_controller(&mut self, controller: Host, required: bool) {
        (self.controller, self.controller_required) =
            (Some(self.add_controller(controller)), required);
    }

    /// Adds a host that runs slurmctld, whether or not it is also a node.
    pub fn add_controller(&mut self, controller: Host) -> HostId {
        let is_it = |host: &Host| {
            host.name == controller.name || host.hostname.as_ref() == Some(&controller.name)
        };
        let Some(known) = self.hosts.position(is_it) else {
            return self.hosts.push_and_get_key(Host { in_job: false, ..controller });
        };
        self.hosts[known].slurmctld_ports =
            self.hosts[known].slurmctld_ports.or(controller.slurmctld_ports);
        known
    }

    /// Whether the check waits and searches for the host's agent.
    pub fn needs(&self, host: HostId) -> bool {
        self.hosts[host].in_job || self.controller_required && self.controller == Some(host)
    }

    pub fn forget_controller(&mut self) {
        self.hosts.retain(|host| host.in_job);
        self.controller = None;
    }

    /// Forgets hosts that are switched off on purpose, as if the topology did not list them.
    pub fn leave_out(&mut self, gone: &BTreeSet<HostId>) {
        let kept: Vec<HostId> = self.hosts.keys().filter(|id| !gone.contains(id)).collect();
        let new = |id: &HostId| kept.binary_search(id).ok().map(HostId);
        self.hosts = kept.iter().map(|id| self.hosts[*id].clone()).collect();
        self.controller = self.controller.as_ref().and_then(new);
        self.storm_senders = self.storm_senders.iter().filter_map(new).collect();
        self.in_use = self.in_use.iter().filter_map(new).collect();
        for it in &mut self.switches {
            it.size -= it.members.iter().filter(|id| gone.contains(id)).count();
            it.members = it.members.iter().filter_map(new).collect();
        }
        self.switches.retain(|it| !it.members.is_empty());
    }

    /// A record with nothing measured yet.
    pub fn record(&self) -> Record {
        Record {
            slurm_job: self.slurm_job.clone(),
            controller: self.controller,
            switches: self.switches.clone(),
            unasked_leaves: self.unasked_leaves,
            notes: self.notes.clone(),
            ..Record::new(self.hosts.clone(), self.policy.clone())
        }
    }
}
