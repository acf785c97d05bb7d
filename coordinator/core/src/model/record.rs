//! Everything that a check measured, as plain data.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::hosts::{Agent, Contact, Host, Lookup};
use super::ids::{HostId, NetId};
use super::kind::Kind;
use super::network::{LeftOut, Network, Switch};
use super::paths::{RouteAnswer, Try};
use super::policy::Policy;
use super::samples::{Burst, Message, PairPing, Ramp, Sample, WrongEntry};
use super::statistics::commonest;
use super::{FlowPorts, RdmaRecord, Transfer};
use crate::model::{ByHost, ByNet, PortLoad};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "humantime_serde")]
    pub started: SystemTime,
    pub elapsed_ms: u64,
    /// The host name of the machine that led the check.
    pub coordinator: String,
    /// The id of the Slurm job whose nodes these are.
    pub slurm_job: Option<String>,
    pub policy: Policy,
    /// The job's nodes in order, then the controller if it is not one of them.
    pub hosts: ByHost<Host>,
    pub controller: Option<HostId>,
    pub switches: Vec<Switch>,
    /// How many leaves of the topology have no node in the check.
    #[serde(default)]
    pub unasked_leaves: usize,
    pub networks: ByNet<Network>,
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
    pub samples: Vec<Sample>,
    pub pings: Vec<PairPing>,
    pub wrong_entries: Vec<WrongEntry>,
    pub messages: Vec<Message>,
    pub bursts: Vec<Burst>,
    pub ramps: Vec<Ramp>,
    pub lookups: Vec<Lookup>,
    #[serde(default)]
    pub tries: Vec<Try>,
    #[serde(default)]
    pub routes: Vec<RouteAnswer>,
    #[serde(default)]
    pub rdma: RdmaRecord,
    #[serde(default)]
    pub transfers: Vec<Transfer>,
    #[serde(default)]
    pub flow_ports: Vec<FlowPorts>,
    #[serde(default)]
    pub port_loads: Vec<PortLoad>,
    /// Saved by a release that did not measure load, and judged as it was then: as if ports were quiet.
    #[serde(default)]
    pub predates_port_loads: bool,

    #[serde(default)]
    pub services: Vec<super::ServiceLook>,
    #[serde(default)]
    pub name_lookups: Vec<super::NameLookup>,
    #[serde(default)]
    pub arp_requests: Vec<super::ArpRequest>,
    /// The senders that fell silent on a network just after their own broadcasts.
    #[serde(default)]
    pub shut_ports: Vec<(NetId, HostId)>,
    /// What was skipped or done differently, and why.
    pub notes: Vec<String>,
    /// Something that was asked for could not be measured, so the check cannot pass.
    pub unfinished: bool,
    /// The measurements have timestamps.
    /// Records of the first release have none, and are judged as if every fault had been constant.
    #[serde(default)]
    pub timed: bool,
    /// By when the first inventories had been taken, from the start of the check.
    #[serde(default)]
    pub connected_ms: u32,
    #[serde(default)]
    pub rechecks: Vec<Recheck>,
    /// In reports of 0.1.0, why a second check that they called for could not be made.
    #[serde(default)]
    pub unconfirmed: Option<String>,
}

/// A node that all the evidence blamed, and that was therefore measured once more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub host: HostId,
    pub kind: Kind,
}

impl Record {
    /// The version of the JSON form. To change the form, raise this and add a
    /// migration to the store.
    pub const VERSION: u32 = 2;

    pub fn new(hosts: ByHost<Host>, policy: Policy) -> Self {
        Self {
            started: SystemTime::UNIX_EPOCH,
            elapsed_ms: 0,
            coordinator: String::new(),
            slurm_job: None,
            policy,
            hosts,
            controller: None,
            switches: Vec::new(),
            networks: ByNet::new(),
            left_out: Vec::new(),
            samples: Vec::new(),
            pings: Vec::new(),
            wrong_entries: Vec::new(),
            messages: Vec::new(),
            bursts: Vec::new(),
            ramps: Vec::new(),
            lookups: Vec::new(),
            tries: Vec::new(),
            routes: Vec::new(),
            rdma: RdmaRecord::default(),
            transfers: Vec::new(),
            flow_ports: Vec::new(),
            port_loads: Vec::new(),
            predates_port_loads: false,

            services: Vec::new(),
            name_lookups: Vec::new(),
            arp_requests: Vec::new(),
            shut_ports: Vec::new(),
            unasked_leaves: 0,
            notes: Vec::new(),
            unfinished: false,
            timed: false,
            connected_ms: 0,
            rechecks: Vec::new(),
            unconfirmed: None,
        }
    }

    /// The id that stands for the coordinator as a witness. It is not an index into `hosts`.
    pub fn leader(&self) -> HostId {
        self.hosts.next_key()
    }

    /// The job's nodes.
    pub fn nodes(&self) -> impl Iterator<Item = (HostId, &Host)> + Clone {
        self.hosts.iter_enumerated().filter(|(_, host)| host.in_job)
    }

    /// The nodes that are judged: all but the borrowed witnesses.
    pub fn own_nodes(&self) -> impl Iterator<Item = (HostId, &Host)> {
        self.nodes().filter(|(_, host)| !host.borrowed)
    }

    /// The job's nodes whose agents described them.
    pub fn agents(&self) -> impl Iterator<Item = (HostId, &Agent)> + Clone {
        self.nodes().filter_map(|(id, host)| Some((id, host.agent.as_ref()?)))
    }

    pub fn name(&self, host: HostId) -> &str {
        &self.hosts[host].name
    }

    /// The names of some hosts, in order, including other Slurm nodes on the same machines.
    pub fn node_names(&self, hosts: &[HostId]) -> Vec<String> {
        let hosts: BTreeSet<&HostId> = hosts.iter().collect();
        let is_meant = |(id, host): &(HostId, &Host)| {
            hosts.contains(id)
                || host.in_job
                    && matches!(&host.contact, Contact::SameHost(keeper) if hosts.contains(keeper))
        };
        self.hosts.iter_enumerated().filter(is_meant).map(|(_, host)| host.name.clone()).collect()
    }

    /// Whether the host's agent is still taking part.
    pub fn is_present(&self, host: HostId) -> bool {
        self.hosts[host].contact == Contact::Reached
    }

    /// The hosts that answered late while serving other checks, whose load may be to blame.
    pub fn crowded(&self) -> BTreeSet<HostId> {
        let limit = self.policy.thresholds.slow_host.as_micros();
        let is_late = |it: &&Sample| it.crowded && u128::from(it.dwell_us.max_us) > limit;
        self.samples.iter().filter(is_late).map(|sample| sample.to).collect()
    }

    /// The network that a host's name leads to, which is the one Slurm uses for it.
    pub fn slurm_net_of(&self, host: HostId) -> Option<NetId> {
        let address = self.hosts[host].address()?;
        let ends = || self.networks.iter().map(|network| network.end(host));
        let exact = ends().position(|end| end.is_some_and(|end| end.address.addr() == address));
        exact
            .or_else(|| ends().position(|end| end.is_some_and(|end| end.subnet.contains(&address))))
            .map(NetId)
    }

    /// The network that carries Slurm's traffic to most nodes.
    pub fn slurm_net(&self) -> Option<NetId> {
        commonest(self.agents().filter_map(|(host, _)| self.slurm_net_of(host))).map(|(net, _)| net)
    }

    /// Each node's value of a variable for jobs: the check's own, or else that of its library's config.
    pub fn job_setting<'a>(&'a self, host: HostId, name: &str) -> Option<&'a str> {
        let own = || {
            self.services
                .iter()
                .find(|it| it.host == host)?
                .found
                .settings
                .iter()
                .rfind(|it| it.0 == name)
                .map(|it| &it.1)
        };
        self.policy.environment.get(name).or_else(own).map(String::as_str)
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes something that was asked for and not done.
    pub fn left_undone(&mut self, note: String) {
        self.unfinished = true;
        self.note(note);
    }
}
