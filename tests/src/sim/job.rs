//! What the coordinator is told of a cluster: names, the node list and the topology.

use netcheck_check::job::Job;
use netcheck_core::model::Host;
use netcheck_slurm::job::add_topology;
use netcheck_slurm::topology::{Switch, Topology};

use super::cluster::{Cluster, LEAVES_PER_SPINE};

impl Cluster {
    pub fn name(&self, host: usize) -> String {
        if host == self.head() { "ctl".into() } else { format!("n{:05}", self.number(host)) }
    }

    fn number(&self, host: usize) -> usize {
        self.name_numbers.get(host).copied().unwrap_or(host)
    }

    pub fn host_named(&self, name: &str) -> Option<usize> {
        if name == "ctl" {
            return Some(self.head());
        }
        let number = name.strip_prefix('n')?.parse().ok().filter(|it| *it < self.hosts)?;
        Some(self.name_numbers.iter().position(|it| *it == number).unwrap_or(number))
    }

    /// The Slurm nodes on a host.
    pub fn nodes(&self, host: usize) -> impl Iterator<Item = String> {
        let second = self.shares_hosts.then(|| format!("gpu{:05}", self.number(host)));
        [self.name(host)].into_iter().chain(second)
    }

    pub fn leaf_name(leaf: usize) -> String {
        format!("leaf{leaf}")
    }

    /// The default check of all nodes.
    pub fn job(&self) -> Job {
        self.job_on(|_| true)
    }

    pub fn is_in_job(&self, host: usize) -> bool {
        self.job_hosts.is_empty() || self.job_hosts.contains(&host)
    }

    pub fn job_on(&self, is_chosen: impl Fn(usize) -> bool) -> Job {
        let hosts = (0..self.hosts).map(|place| self.order.get(place).copied().unwrap_or(place));
        let nodes = hosts.filter(|host| is_chosen(*host)).flat_map(|host| {
            self.nodes(host).map(move |name| {
                let dial = self.name(host);
                Host { hostname: (name != dial).then(|| dial.clone()), dial, ..Host::node(&name) }
            })
        });
        let mut job = Job::new(nodes.collect());
        // The simulator runs no jobs, so their choice of interfaces is left to the lab's real ones.
        job.policy.environment.insert("OMPI_MCA_btl".into(), "^tcp".into());
        if self.has_topology {
            add_topology(&mut job, &self.topology(), None);
        }
        if self.has_controller {
            job.set_controller(Host::node(&self.name(self.head())), false);
        }
        job
    }

    /// The hosts that the topology puts under a leaf.
    pub fn listed_under(&self, leaf: usize) -> impl Iterator<Item = usize> {
        let own = self.members(leaf).filter(|host| !self.misplaced.contains_key(host));
        let moved = self.misplaced.iter().filter(move |(_, listed)| **listed == leaf);
        own.chain(moved.map(|(host, _)| *host))
    }

    pub fn listed_leaf(&self, host: usize) -> usize {
        self.misplaced.get(&host).copied().unwrap_or(self.leaf(host))
    }

    /// There is a topology, and it is right about this leaf.
    pub fn is_listed_truly(&self, leaf: usize) -> bool {
        self.has_topology && self.listed_under(leaf).eq(self.members(leaf))
    }

    pub fn has_true_topology(&self) -> bool {
        self.has_topology && self.misplaced.is_empty()
    }

    pub(super) fn topology(&self) -> Topology {
        let leaf = |leaf| Switch {
            name: Self::leaf_name(leaf),
            nodes: self.listed_under(leaf).flat_map(|host| self.nodes(host)).collect(),
            children: Vec::new(),
        };
        let above = |name, below: &[Switch]| Switch {
            name,
            nodes: Vec::new(),
            children: below.iter().map(|switch| switch.name.clone()).collect(),
        };
        let leaves: Vec<_> = (0..self.leaves()).map(leaf).collect();
        let spines = leaves.chunks(LEAVES_PER_SPINE).enumerate();
        let spines: Vec<_> =
            spines.map(|(spine, below)| above(format!("spine{spine}"), below)).collect();
        let core = above("core".into(), &spines);
        Topology {
            switches: [leaves, spines, vec![core]].concat(),
            is_tree: true,
            infiniband: None,
        }
    }
}
