//! The hosts of a check, and how contact with each went.

use std::net::IpAddr;
use std::time::SystemTime;

use netcheck_proto::calls::Greeting;
use netcheck_proto::inventory::{Interface, Inventory, Mac, RdmaPort};
use serde::{Deserialize, Serialize};

use super::ids::HostId;
use super::kind::Kind;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The name or address that is dialled: Slurm's NodeAddr, else its NodeHostname, else `name`.
    pub dial: String,
    /// Slurm's NodeHostname, where it differs from `name`.
    pub hostname: Option<String>,
    /// Slurm's Features and Gres, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// The config group that lists this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The ports of slurmd and slurmctld in slurm.conf, if they run on this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurmd_port: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurmctld_ports: Option<(u16, u16)>,
    /// The host is outside the job, and checked only as a witness.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrowed: bool,
    /// Slurm has no node of this name, so there is nothing to drain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_foreign: bool,
    /// The kinds of failure that lasted a second in the check before this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub has_failed: Vec<Kind>,
    /// The host was silent, and broadcasts were seen to work where it was searched for by name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_sought: bool,
    /// Slurm has the node as not responding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unresponsive: bool,
    /// Where a host that does not answer was last seen to be plugged in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_cables: Vec<super::SwitchPort>,
    /// False for a controller that runs no jobs.
    pub in_job: bool,
    pub resolution: Resolution,
    /// The other node whose agent answered at this host's address.
    pub answered_by: Option<String>,
    pub contact: Contact,
    /// The results of peers' pings, if the agent was silent.
    pub peer_pings: Vec<WitnessPing>,
    /// The queries that peers sent to the agent, if it was unreachable or dropped out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queries: Option<QueryCount>,
    pub agent: Option<Agent>,
}

impl Host {
    pub fn node(name: &str) -> Self {
        Self { name: name.into(), dial: name.into(), in_job: true, ..Default::default() }
    }

    /// The host's agent took part to the end, under this name or another.
    pub fn was_checked(&self) -> bool {
        matches!(self.contact, Contact::Reached | Contact::SameHost(_))
    }

    /// Nothing is known of the host's interfaces, under this name or another.
    pub fn is_unknown(&self) -> bool {
        self.agent.is_none() && !matches!(self.contact, Contact::SameHost(_))
    }

    /// A node with slurm.conf's NodeHostname and NodeAddr.
    pub fn slurm_node(name: &str, hostname: Option<String>, address: Option<String>) -> Self {
        let dial = address.or(hostname.clone()).unwrap_or(name.into());
        Self { dial, hostname: hostname.filter(|hostname| hostname != name), ..Self::node(name) }
    }

    /// A firewall is possible if peers could try neither ARP nor slurmd's port, which every working
    /// node's firewall allows.
    pub fn may_be_firewalled(&self) -> bool {
        self.peer_pings.iter().filter_map(|ping| ping.link_asked).max() == Some(false)
            && !self.peer_pings.iter().any(|ping| ping.slurmd_tried)
    }

    /// The name that Slurm gives programs for this node.
    pub fn slurm_name(&self) -> &str {
        self.hostname.as_ref().unwrap_or(&self.name)
    }

    pub fn interface_with(&self, mac: &Mac) -> Option<&Interface> {
        self.agent.as_ref()?.inventory.interfaces.iter().find(|interface| interface.mac == *mac)
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Resolution::Address(address) = self.resolution { Some(address) } else { None }
    }

    /// Whether its agent, which was reached another way, lacks the address that its name leads to.
    pub fn has_moved(&self) -> bool {
        self.agent.as_ref().zip(self.address()).is_some_and(|(agent, address)| {
            agent.via.is_some() && agent.inventory.holder_of(address).is_none()
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    #[default]
    NoAnswer,
    NotFound,
    Address(IpAddr),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contact {
    #[default]
    Silent,
    Reached,
    /// Another name for a host that is checked under this index.
    SameHost(HostId),
    /// The agent would not take part, or could not be trusted.
    Refused(String),
    /// The two versions have no protocol in common.
    OtherVersion {
        agent: String,
        coordinator: String,
    },
    Busy,
    /// The agent took part at first, then dropped out.
    Lost(String),
    /// A short-lived agent could not be started there.
    NotLaunched(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryCount {
    pub sent: u16,
    pub answered: u16,
}

/// What one peer found when it pinged a host whose agent was silent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WitnessPing {
    pub witness: HostId,
    pub host_answered: bool,
    pub agent_answered: bool,
    /// Whether the witness could ask for the host's link address; `None` if on another link.
    #[serde(default)]
    pub link_asked: Option<bool>,
    /// slurmd's port was tried too.
    #[serde(default)]
    pub slurmd_tried: bool,
    /// The host refused the ping at netcheck's probe port.
    #[serde(default)]
    pub port_closed: bool,
    /// When the witness gave its answer, from the start of the check.
    #[serde(default)]
    pub at_ms: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub greeting: Greeting,
    pub inventory: Inventory,

    /// The address of the control connection, and the peer that relayed it, if any.
    pub address: IpAddr,
    pub via: Option<HostId>,
    #[serde(with = "humantime_serde")]
    pub identity_expires: SystemTime,
    /// How far its clock is ahead of the coordinator's.
    pub clock_offset_ms: i64,
    pub listener_port: Option<u16>,
    #[serde(default)]
    pub job_ports: netcheck_proto::calls::JobPorts,
    /// The slowest answer to a call that needs no waiting.
    pub slowest_call_us: u32,
    /// The RDMA ports as read at the end of the check.
    pub rdma_after: Vec<RdmaPort>,
    /// The latest reading of a host that was read again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub later: Option<LaterInventory>,
    /// When the agent's clock was read again, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_read_ms: Option<u32>,
    /// When the agent dropped out, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_ms: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaterInventory {
    /// When it was read, from the start of the check.
    pub at_ms: u32,
    pub inventory: Inventory,
}

impl Agent {
    /// The interfaces that a bond or a bridge is made of.
    pub fn members_of(&self, interface: &Interface) -> impl Iterator<Item = &Interface> + Clone {
        self.inventory.interfaces.iter().filter(|it| it.master == Some(interface.index))
    }

    /// See [`Inventory::port_of`].
    pub fn port_of<'a>(&'a self, interface: &'a Interface) -> &'a Interface {
        self.inventory.port_of(interface)
    }
    pub fn latest_inventory(&self) -> &Inventory {
        self.later.as_ref().map_or(&self.inventory, |later| &later.inventory)
    }
}

/// How one host resolves the name that another is dialled by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub by: HostId,
    pub of: HostId,
    pub addresses: Vec<IpAddr>,
    pub timed_out: bool,
}

/// How a host resolves a name that another gives itself or has in Slurm, and is not dialled by.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NameLookup {
    pub by: HostId,
    pub of: HostId,
    pub name: String,
    pub addresses: Vec<IpAddr>,
}
