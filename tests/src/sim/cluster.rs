//! The shape of a healthy cluster: its hosts, leaves and networks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use super::site::Site;

/// The third byte of the head host's address, which no leaf has.
pub const HEAD_LEAF: usize = 254;
pub const LEAVES_PER_SPINE: usize = 4;

/// Hosts count from 0. The one after the last is the head host, above the leaves:
/// the coordinator runs there.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub hosts: usize,
    /// From 2 to 120, and enough for 250 leaves to hold all hosts.
    pub per_leaf: usize,
    pub last_leaf: LastLeaf,
    pub has_topology: bool,
    /// Hosts that the topology lists under a wrong leaf, and that leaf.
    pub misplaced: BTreeMap<usize, usize>,
    /// The hosts in the order of the job's node list; empty for rack by rack.
    pub order: Vec<usize>,
    /// The hosts of a job that is only a part of the cluster; empty for all.
    pub job_hosts: BTreeSet<usize>,
    /// The number in each host's name. If empty, each host is named by its index.
    pub name_numbers: Vec<usize>,
    /// The head host is Slurm's controller, and runs an agent.
    pub has_controller: bool,
    /// If false, the head host is only on the first network.
    pub head_is_on_all_networks: bool,
    /// The hosts whose agents lack CAP_NET_RAW.
    pub without_raw_sockets: BTreeSet<usize>,
    /// Every host already knows its neighbours' link addresses.
    pub has_warm_caches: bool,
    /// Each host is two Slurm nodes.
    pub shares_hosts: bool,
    pub has_docker: bool,
    /// Each interface has a second address in its subnet.
    pub has_second_addresses: bool,
    /// The neighbour tables' `gc_thresh2`.
    pub table_size: u32,
    pub nets: Vec<Net>,
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastLeaf {
    /// The last leaf has at least two hosts, like the others.
    Ordinary,
    OneHost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Net {
    pub medium: Medium,
    pub subnets: Subnets,
    /// The network whose cables and switches this one uses: itself, unless it rides on the first.
    pub fabric: usize,
    /// The hosts below this number are on the network.
    pub hosts: usize,
    pub mtu: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Medium {
    Ethernet,
    Bond,
    Infiniband,
    Vlan,
    /// Another subnet on the fabric's own interface.
    SecondSubnet,
    /// The other half of a dual stack, on the fabric's own interface.
    Ipv6,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subnets {
    Flat,
    PerRack,
    /// Each host is routed to, and has its address on the loopback.
    PerHost,
    /// A rail in one subnet with the other rails.
    Shared,
}

impl Cluster {
    /// Plain Ethernet networks under a known topology.
    pub fn plain(hosts: usize, networks: usize) -> Self {
        let net = |fabric| Net {
            medium: Medium::Ethernet,
            subnets: Subnets::Flat,
            fabric,
            hosts,
            mtu: 1500,
        };
        Self {
            hosts,
            per_leaf: hosts.div_ceil(250).max(32),
            last_leaf: LastLeaf::Ordinary,
            has_topology: true,
            misplaced: BTreeMap::new(),
            order: Vec::new(),
            job_hosts: BTreeSet::new(),
            name_numbers: Vec::new(),
            has_controller: false,
            head_is_on_all_networks: false,
            without_raw_sockets: BTreeSet::new(),
            has_warm_caches: false,
            shares_hosts: false,
            has_docker: false,
            has_second_addresses: false,
            table_size: (hosts * networks).next_power_of_two().max(512) as u32,
            nets: (0..networks).map(net).collect(),
            site: Site::default(),
        }
    }

    pub fn head(&self) -> usize {
        self.hosts
    }

    pub fn leaves(&self) -> usize {
        self.ordinary_leaves() + self.hosts - self.ordinary_hosts()
    }

    /// The number of hosts, less any that is meant to be alone under its leaf.
    fn ordinary_hosts(&self) -> usize {
        self.hosts - usize::from(self.last_leaf != LastLeaf::Ordinary)
    }

    /// A host that would be alone by chance joins the leaf before it.
    fn ordinary_leaves(&self) -> usize {
        (self.ordinary_hosts() - 1).div_ceil(self.per_leaf).max(1)
    }

    pub fn leaf(&self, host: usize) -> usize {
        match host {
            _ if host == self.head() => HEAD_LEAF,
            _ if host == self.ordinary_hosts() => self.ordinary_leaves(),
            _ => (host / self.per_leaf).min(self.ordinary_leaves() - 1),
        }
    }

    pub fn members(&self, leaf: usize) -> Range<usize> {
        match leaf {
            HEAD_LEAF => self.head()..self.head() + 1,
            _ if leaf == self.ordinary_leaves() => self.ordinary_hosts()..self.hosts,
            _ if leaf + 1 == self.ordinary_leaves() => leaf * self.per_leaf..self.ordinary_hosts(),
            _ => leaf * self.per_leaf..(leaf + 1) * self.per_leaf,
        }
    }

    pub fn has(&self, host: usize, net: usize) -> bool {
        host < self.nets[net].hosts
            || host == self.head() && (net == 0 || self.head_is_on_all_networks)
    }

    /// The controller has an agent on the cables of `net`.
    pub fn has_witness_above_the_leaves(&self, net: usize) -> bool {
        self.has_controller && self.has(self.head(), self.nets[net].fabric)
    }

    pub fn has_raw_sockets(&self, host: usize) -> bool {
        !self.without_raw_sockets.contains(&host)
    }

    pub fn can_send_arp(&self, host: usize, net: usize) -> bool {
        self.has_raw_sockets(host)
            && !matches!(self.nets[net].medium, Medium::Infiniband | Medium::Ipv6)
    }

    /// The networks that use the same cables as `net`, itself included.
    pub fn riders(&self, net: usize) -> impl Iterator<Item = usize> {
        (0..self.nets.len()).filter(move |other| self.nets[*other].fabric == self.nets[net].fabric)
    }

    /// The hosts that share a link with `host`, itself included.
    pub fn link(&self, host: usize, net: usize) -> Range<usize> {
        match self.nets[net].subnets {
            Subnets::PerRack => self.members(self.leaf(host)),
            Subnets::PerHost => host..host + 1,
            _ => 0..self.nets[net].hosts,
        }
    }

    /// Whether no router lies between hosts `a` and `b`.
    pub fn shares_link(&self, net: usize, a: usize, b: usize) -> bool {
        match self.nets[net].subnets {
            Subnets::PerRack => self.leaf(a) == self.leaf(b),
            Subnets::PerHost => a == b,
            Subnets::Flat | Subnets::Shared => true,
        }
    }

    /// The IPv4 neighbour entries that `host` needs to talk to everyone.
    pub fn neighbours(&self, host: usize) -> usize {
        let counts = |net: &usize| self.has(host, *net) && self.nets[*net].medium != Medium::Ipv6;
        (0..self.nets.len()).filter(counts).map(|net| self.link(host, net).len() - 1).sum()
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hosts, {} a leaf, {} leaves", self.hosts, self.per_leaf, self.leaves())?;
        let unprivileged = self.without_raw_sockets.len();
        let traits = [
            (self.last_leaf == LastLeaf::OneHost, "last host alone"),
            (self.has_topology, "topology"),
            (self.has_controller, "controller"),
            (self.head_is_on_all_networks, "head on all networks"),
            (self.shares_hosts, "shared hosts"),
            (!self.order.is_empty(), "shuffled"),
            (!self.name_numbers.is_empty(), "renamed"),
            (self.has_warm_caches, "warm caches"),
            (unprivileged > self.hosts, "no raw sockets"),
            ((1..=self.hosts).contains(&unprivileged), "some without raw sockets"),
        ];
        for (_, name) in traits.iter().filter(|(holds, _)| *holds) {
            write!(f, ", {name}")?;
        }
        if !self.job_hosts.is_empty() {
            write!(f, ", a job on hosts {:?}", self.job_hosts)?;
        }
        for (host, listed) in &self.misplaced {
            write!(
                f,
                ", {} of leaf{} listed under leaf{listed}",
                self.name(*host),
                self.leaf(*host)
            )?;
        }
        for alike in self.nets.chunk_by(|a, b| (a.medium, a.subnets) == (b.medium, b.subnets)) {
            write!(f, ", {} {:?} {:?}", alike.len(), alike[0].subnets, alike[0].medium)?;
            if alike[0].hosts < self.hosts {
                write!(f, " on {} hosts", alike[0].hosts)?;
            }
        }
        if self.site != Site::default() {
            write!(f, ", {:?}", self.site)?;
        }
        Ok(())
    }
}
