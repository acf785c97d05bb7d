//! Choosing a cluster's shape, and starting it.

use std::process::Command;
use std::sync::Mutex;

use super::layout::{Layout, Rack};
use super::sandbox::{Sandbox, must};
use super::{AgentOptions, ETH, IB, Lab, Network, TOPOLOGY};

/// A cluster that is not running yet.
#[must_use]
pub struct Builder {
    layout: Layout,
    agent_options: AgentOptions,
    with_agents: bool,
    alone: bool,
}

impl Default for Builder {
    fn default() -> Self {
        let layout = Layout { racks: Vec::new(), networks: vec![ETH, IB], routed: false };
        Self { layout, agent_options: AgentOptions::default(), with_agents: true, alone: false }
            .racks(3, 4)
    }
}

impl Builder {
    /// Leaves `leaf1`, `leaf2`, ... with `size` nodes each: `r1n1`, `r1n2`, ...
    pub fn racks(mut self, count: usize, size: usize) -> Self {
        let rack = |rack| Rack {
            name: format!("leaf{rack}"),
            nodes: (1..=size).map(|node| format!("r{rack}n{node}")).collect(),
        };
        self.layout.racks = (1..=count).map(rack).collect();
        self
    }

    /// Leaves and their nodes by name.
    pub fn named_racks(mut self, racks: &[(&str, &[&str])]) -> Self {
        let rack = |&(name, nodes): &(&str, &[&str])| Rack {
            name: name.to_owned(),
            nodes: nodes.iter().map(|&node| node.to_owned()).collect(),
        };
        self.layout.racks = racks.iter().map(rack).collect();
        self
    }

    /// The networks. Host names resolve to the first.
    pub fn networks(mut self, networks: &[Network]) -> Self {
        self.layout.networks = networks.to_vec();
        self
    }

    /// Gives each rack its own subnet of every network, joined by a router.
    pub fn routed(mut self) -> Self {
        self.layout.routed = true;
        self
    }

    /// How every agent is started.
    pub fn agents(mut self, options: AgentOptions) -> Self {
        self.agent_options = options;
        self
    }

    /// Starts no agent and makes no identities, so the netcheck binary need not exist.
    pub fn without_agents(mut self) -> Self {
        self.with_agents = false;
        self
    }

    /// Runs with no other lab beside it, for a test that would disturb others or be disturbed.
    pub fn alone(mut self) -> Self {
        self.alone = true;
        self
    }

    /// Waits for its turn on this machine, and starts the cluster.
    pub fn start(self) -> Lab {
        let lab = Lab {
            sandbox: Sandbox::open(self.alone),
            layout: self.layout,
            agent_options: self.agent_options,
            hosts: Mutex::default(),
            ports: Mutex::default(),
            agents: Mutex::default(),
        };
        require_neighbour_room("ipv4", "arp_cache", lab.layout.neighbour_entries(false));
        require_neighbour_room("ipv6", "ndisc_cache", lab.layout.neighbour_entries(true));
        lab.write(TOPOLOGY, &lab.layout.topology_conf());
        lab.wire();
        if self.with_agents {
            lab.issue_identities();
            lab.start_agents(&lab.hosts(), &lab.agent_options);
        }
        lab
    }
}

fn require_neighbour_room(family: &str, table: &str, needed: usize) {
    if needed == 0 {
        return;
    }
    // Netlink tells the limit even in a container, which lacks the sysctl.
    let script = format!("PATH=$PATH:/usr/sbin:/sbin ip ntable show name {table}");
    let shown = must(Command::new("sh").args(["-c", &script]), "");
    let limit = shown.split_whitespace().skip_while(|&word| word != "thresh3").nth(1);
    let limit: usize = limit.and_then(|word| word.parse().ok()).expect("ip ntable shows thresh3");
    let (soft, hard) = (2 * needed.next_power_of_two(), 4 * needed.next_power_of_two());
    assert!(
        needed <= limit,
        "this lab needs {needed} neighbour entries, and all namespaces share {limit}. Run:\n  \
         sudo sysctl -w net.{family}.neigh.default.gc_thresh2={soft} \
         net.{family}.neigh.default.gc_thresh3={hard}"
    );
}
