//! The shape of a healthy cluster: its hosts, leaves, networks, names and addresses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use fastrand::Rng;
use netcheck_coordinator::job::Job;
use netcheck_coordinator::record::Host;
use netcheck_coordinator::slurm::topology::{Switch, Topology};

/// The third byte of the head host's address, which no leaf has.
const HEAD_LEAF: usize = 254;
pub const LEAVES_PER_SPINE: usize = 4;

/// Hosts count from 0. The one after the last is the head host, on the spines of the first network:
/// the coordinator runs there.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub hosts: usize,
    /// From 2 to 120, and enough for 250 leaves to hold all hosts.
    pub per_leaf: usize,
    pub has_topology: bool,
    /// The head host is Slurm's controller, and runs an agent.
    pub has_controller: bool,
    /// Each host is two Slurm nodes.
    pub shares_hosts: bool,
    pub has_docker: bool,
    /// Each interface has a second address in its subnet.
    pub has_second_addresses: bool,
    /// The neighbour tables' `gc_thresh2`.
    pub table_size: u32,
    pub nets: Vec<Net>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Net {
    pub medium: Medium,
    pub subnets: Subnets,
    /// The network whose cables and switches it uses: itself, unless it is a VLAN or a second subnet.
    pub fabric: usize,
    /// The hosts below this number have it.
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subnets {
    Flat,
    PerRack,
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
            has_topology: true,
            has_controller: false,
            shares_hosts: false,
            has_docker: false,
            has_second_addresses: false,
            table_size: (hosts * networks).next_power_of_two().max(512) as u32,
            nets: (0..networks).map(net).collect(),
        }
    }

    pub fn draw(rng: &mut Rng) -> Self {
        let (hosts, per_leaf) = match rng.u32(..200) {
            0..16 => (rng.usize(2..=5), rng.usize(2..=8)),
            16..120 => (rng.usize(6..=32), rng.usize(2..=8)),
            120..180 => (rng.usize(33..=96), rng.usize(4..=24)),
            180..192 => (rng.usize(97..=256), rng.usize(8..=32)),
            192..198 => (rng.usize(257..=1023), rng.usize(16..=48)),
            _ => (1024, 32),
        };
        let networks = [1, 1, 2, 2, 2, 2, 3, 3, 4, rng.usize(5..=8)][rng.usize(..10)];
        let mut cluster = Self {
            per_leaf,
            has_topology: rng.u32(..10) < 7,
            has_controller: rng.bool(),
            shares_hosts: hosts <= 96 && rng.u32(..12) == 0,
            has_docker: rng.u32(..5) == 0,
            has_second_addresses: rng.u32(..8) == 0,
            ..Self::plain(hosts, networks)
        };
        cluster.table_size *= [1, 4][rng.usize(..2)];
        cluster.draw_networks(rng);
        cluster
    }

    /// The first network carries the names; the others are alike, as rails are.
    fn draw_networks(&mut self, rng: &mut Rng) {
        use {Medium::*, Subnets::*};
        self.nets[0].medium = [Ethernet, Ethernet, Bond][rng.usize(..3)];
        self.nets[0].subnets = [Flat, Flat, Flat, PerRack][rng.usize(..4)];
        let rider = [None, None, None, None, Some(Vlan), Some(SecondSubnet)][rng.usize(..6)];
        let rails = self.nets.len().saturating_sub(1 + usize::from(rider.is_some()));
        let medium = [Ethernet, Infiniband][rng.usize(..2)];
        let subnets = match rng.u32(..4) {
            0 if medium == Ethernet => PerRack,
            1 | 2 if rails >= 2 => Shared,
            _ => Flat,
        };
        // Lacking a network that over three quarters of the nodes have is a fault.
        let some = self.leaves() / 2 * self.per_leaf;
        let is_partial = some > 0 && rng.u32(..6) == 0 && 4 * some <= 3 * self.hosts;
        let hosts = if is_partial { some } else { self.hosts };
        let mtu = if medium == Infiniband { 2044 } else { [1500, 9000][rng.usize(..2)] };
        for (fabric, net) in self.nets.iter_mut().enumerate().skip(1) {
            *net = match rider.filter(|_| fabric > rails) {
                Some(medium) => Net { medium, fabric: 0, ..*net },
                None => Net { medium, subnets, fabric, hosts, mtu },
            };
        }
    }

    pub fn head(&self) -> usize {
        self.hosts
    }

    /// A last host that would be alone joins the leaf before it.
    pub fn leaves(&self) -> usize {
        (self.hosts - 1).div_ceil(self.per_leaf).max(1)
    }

    pub fn leaf(&self, host: usize) -> usize {
        if host == self.head() { HEAD_LEAF } else { (host / self.per_leaf).min(self.leaves() - 1) }
    }

    pub fn members(&self, leaf: usize) -> Range<usize> {
        let end = if leaf + 1 == self.leaves() { self.hosts } else { (leaf + 1) * self.per_leaf };
        leaf * self.per_leaf..end
    }

    pub fn has(&self, host: usize, net: usize) -> bool {
        host < self.nets[net].hosts || host == self.head() && net == 0
    }

    /// The networks that use the same cables as `net`, itself included.
    pub fn riders(&self, net: usize) -> impl Iterator<Item = usize> {
        (0..self.nets.len()).filter(move |other| self.nets[*other].fabric == self.nets[net].fabric)
    }

    /// The hosts that share a link with `host`, itself included.
    pub fn link(&self, host: usize, net: usize) -> Range<usize> {
        match self.nets[net].subnets {
            Subnets::PerRack => self.members(self.leaf(host)),
            _ => 0..self.nets[net].hosts,
        }
    }

    /// The neighbour entries that `host` needs to talk to everyone.
    pub fn neighbours(&self, host: usize) -> usize {
        let nets = (0..self.nets.len()).filter(|net| self.has(host, *net));
        nets.map(|net| self.link(host, net).len() - 1).sum()
    }

    pub fn address(&self, host: usize, net: usize) -> Ipv4Addr {
        let leaf = self.leaf(host);
        let place = if host == self.head() { 0 } else { host - leaf * self.per_leaf };
        let block = if self.nets[net].subnets == Subnets::Shared { 65 } else { 1 };
        Ipv4Addr::new(10, block + net as u8, leaf as u8, place as u8 + 1)
    }

    /// The host and the network of an address.
    pub fn owner(&self, address: IpAddr) -> Option<(usize, usize)> {
        let IpAddr::V4(address) = address else { return None };
        let [_, block, leaf, place] = address.octets().map(usize::from);
        let (net, place) = ((block % 64).checked_sub(1)?, (place % 128).checked_sub(1)?);
        let host = if leaf == HEAD_LEAF { self.head() } else { leaf * self.per_leaf + place };
        (net < self.nets.len() && self.has(host, net)).then_some((host, net))
    }

    pub fn name(&self, host: usize) -> String {
        if host == self.head() { "ctl".into() } else { format!("n{host:05}") }
    }

    pub fn host_named(&self, name: &str) -> Option<usize> {
        if name == "ctl" {
            return Some(self.head());
        }
        name.strip_prefix('n')?.parse().ok().filter(|host| *host < self.hosts)
    }

    /// The Slurm nodes on a host.
    pub fn nodes(&self, host: usize) -> impl Iterator<Item = String> {
        let second = self.shares_hosts.then(|| format!("gpu{host:05}"));
        [self.name(host)].into_iter().chain(second)
    }

    pub fn leaf_name(leaf: usize) -> String {
        format!("leaf{leaf}")
    }

    /// The default check of all nodes.
    pub fn job(&self) -> Job {
        let nodes = (0..self.hosts).flat_map(|host| {
            self.nodes(host).map(move |name| {
                let dial = self.name(host);
                Host { hostname: (name != dial).then(|| dial.clone()), dial, ..Host::node(&name) }
            })
        });
        let mut job = Job::new(nodes.collect());
        if self.has_topology {
            job.add_topology(&self.topology(), None);
        }
        if self.has_controller {
            job.set_controller(Host::node(&self.name(self.head())), false);
        }
        job
    }

    pub(super) fn topology(&self) -> Topology {
        let leaf = |leaf| Switch {
            name: Self::leaf_name(leaf),
            nodes: self.members(leaf).flat_map(|host| self.nodes(host)).collect(),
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
        Topology { switches: [leaves, spines, vec![core]].concat(), is_tree: true }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hosts, {} a leaf", self.hosts, self.per_leaf)?;
        let traits = [
            (self.has_topology, "topology"),
            (self.has_controller, "controller"),
            (self.shares_hosts, "shared hosts"),
        ];
        for (_, name) in traits.iter().filter(|(holds, _)| *holds) {
            write!(f, ", {name}")?;
        }
        for alike in self.nets.chunk_by(|a, b| (a.medium, a.subnets) == (b.medium, b.subnets)) {
            write!(f, ", {} {:?} {:?}", alike.len(), alike[0].subnets, alike[0].medium)?;
        }
        Ok(())
    }
}
