//! Records for the unit tests of every crate.

use std::time::SystemTime;

use netcheck_proto::calls::{Exchanged, Greeting, Outcome};
use netcheck_proto::inventory::{Interface, Inventory, Mac};

use crate::model::{
    Agent, Contact, Host, HostId, Kind, LaterInventory, Message, NetId, Policy, Port, PortLoad,
    Purpose, Recheck, Record, Resolution, Sample, Switch,
};

pub fn interface(name: &str, addresses: &[&str]) -> Interface {
    let addresses: Vec<ipnet::IpNet> =
        addresses.iter().map(|address| address.parse().unwrap()).collect();
    let routes = addresses.iter().map(ipnet::IpNet::trunc).collect();
    Interface {
        name: name.into(),
        addresses,
        routes,
        mtu: 1500,
        up: true,
        carrier: true,
        ..Default::default()
    }
}

/// Nodes n1, n2 and so on, with the interfaces that `of` gives each number, and their networks.
pub fn record_of(nodes: usize, of: impl Fn(usize) -> Vec<Interface>) -> Record {
    let host = |number: usize| {
        let mut interfaces = of(number);
        for (interface, index) in interfaces.iter_mut().zip(1..) {
            (interface.index, interface.mac) =
                (index, Mac(vec![2, 0, 0, 0, index as u8, number as u8]));
        }
        let (name, address) = (format!("n{number}"), interfaces[0].addresses[0].addr());
        let agent = Agent {
            greeting: Greeting { name: name.clone(), ..Default::default() },
            inventory: Inventory { interfaces, ..Default::default() },

            address,
            via: None,
            identity_expires: SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1 << 32),
            clock_offset_ms: 0,
            listener_port: None,
            job_ports: Default::default(),
            slowest_call_us: 0,
            rdma_after: Vec::new(),
            later: None,
            clock_read_ms: None,
            lost_ms: None,
        };
        Host {
            resolution: Resolution::Address(address),
            contact: Contact::Reached,
            agent: Some(agent),
            ..Host::node(&name)
        }
    };
    let mut record = Record::new((1..=nodes).map(host).collect(), Policy::default());
    crate::networks::survey(&mut record, &Default::default());
    record
}

/// What a batch of probes meets between two nodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Path {
    Untried,
    Clear,
    Cut,
    Slow,
    /// This many percent in each direction, evenly spread.
    Lossy(usize),
    LosesOne,
}

/// Some pairs of nodes, by number.
pub trait Pairs: Fn(usize, usize) -> bool + Copy {
    /// These pairs meet `path`, and the others are clear.
    fn are(self, path: Path) -> impl Fn(usize, usize) -> Path {
        move |a, b| if self(a, b) { path } else { Path::Clear }
    }

    /// These pairs meet `path`, and the others are not tried.
    fn alone(self, path: Path) -> impl Fn(usize, usize) -> Path {
        move |a, b| if self(a, b) { path } else { Path::Untried }
    }
}

impl<F: Fn(usize, usize) -> bool + Copy> Pairs for F {}

pub fn everyone() -> impl Pairs {
    |_, _| true
}

pub fn port(node: usize) -> impl Pairs {
    move |a, b| a == node || b == node
}

pub fn pair(one: usize, other: usize) -> impl Pairs {
    move |a, b| (a, b) == (one, other) || (b, a) == (one, other)
}

/// The pairs with just one end among `nodes`.
pub fn uplink(nodes: &[usize]) -> impl Pairs {
    move |a, b| nodes.contains(&a) != nodes.contains(&b)
}

/// Builds a record one round at a time. Nodes are numbered from 1: n1 is node 1 and host 0.
#[derive(Clone)]
pub struct Check {
    pub record: Record,
}

impl Check {
    /// Nodes on one network, with no topology.
    pub fn of(nodes: usize) -> Self {
        Self::with(nodes, |n| vec![interface("eth0", &[&format!("10.0.0.{n}/24")])])
    }

    pub fn with(nodes: usize, of: impl Fn(usize) -> Vec<Interface>) -> Self {
        let record = Record { timed: true, coordinator: "login".into(), ..record_of(nodes, of) };
        Self { record }
    }

    /// n1 to n3 under r1, n4 to n6 under r2, and n7 to n9 under r3.
    pub fn three_racks() -> Self {
        Self::of(9).racks(&[3, 3, 3])
    }

    /// Puts the nodes, in order, under leaves r1, r2 and so on, and those under one spine.
    pub fn racks(mut self, sizes: &[usize]) -> Self {
        let switch = |name, level, members: std::ops::Range<usize>| Switch {
            name,
            level,
            size: members.len(),
            members: members.map(HostId).collect(),
            network: None,
        };
        let mut placed = 0;
        for (size, number) in sizes.iter().zip(1..) {
            self.record.switches.push(switch(format!("r{number}"), 0, placed..placed + size));
            placed += size;
        }
        self.record.switches.push(switch("spine".into(), 1, 0..placed));
        self
    }

    /// Makes the last host a controller that runs no jobs.
    pub fn with_controller(mut self) -> Self {
        let last = HostId(self.record.hosts.len() - 1);
        (self.record.hosts[last].in_job, self.record.controller) = (false, Some(last));
        self.record.networks = crate::networks::find(&self.record, &Default::default());
        self
    }

    /// A batch in each direction between all hosts on all networks; a deep test goes one way.
    pub fn batches(
        mut self,
        at_ms: u32,
        purpose: Purpose,
        path: impl Fn(usize, usize) -> Path,
    ) -> Self {
        let (sent, size): (usize, u16) = match purpose {
            Purpose::Deep => (384, 0),
            Purpose::Control => (32, 0),
            Purpose::FullSize | Purpose::FullSizeAgain => (4, 1500),
            _ => (8, 0),
        };
        for (net, from, to) in self.paths() {
            let path = path(from.0 + 1, to.0 + 1);
            let losses = match path {
                Path::Untried => continue,
                _ if purpose == Purpose::Deep && from > to => continue,
                Path::Clear | Path::Slow => 0,
                Path::LosesOne => 1,
                Path::Lossy(percent) => (2 * percent * sent).div_ceil(100),
                Path::Cut => sent,
            };
            let sample = Sample {
                rtt_us: vec![if path == Path::Slow { 20_000 } else { 50 }; sent - losses],
                lost: (0..losses).map(|loss| (loss * sent / losses) as u16).collect(),
                echoes_lost: if path == Path::Cut { 0 } else { losses as u32 / 2 },
                ..Sample { net, from, to, purpose, size, at_ms, ..Default::default() }
            };
            self.record.samples.push(sample);
        }
        self
    }

    pub fn sweep(self, path: impl Fn(usize, usize) -> Path) -> Self {
        self.batches(10, Purpose::Sweep, path)
    }

    /// Retests that find `pairs` silent at each of `moments`.
    pub fn silent_at(self, moments: &[u32], pairs: impl Pairs) -> Self {
        let retest =
            |check: Self, at: &u32| check.batches(*at, Purpose::Reach, pairs.alone(Path::Cut));
        moments.iter().fold(self, retest)
    }

    /// `pairs` are silent from the sweep until over a second later.
    pub fn cut(self, pairs: impl Pairs) -> Self {
        self.sweep(pairs.are(Path::Cut)).silent_at(&[100, 1200], pairs)
    }

    /// Connections to srun's port in both directions between all hosts; `blocked` ones time out.
    pub fn messages(mut self, at_ms: u32, blocked: impl Pairs) -> Self {
        let retest = !self.record.messages.is_empty();
        for (net, from, to) in self.paths() {
            let (outcome, us) = match blocked(from.0 + 1, to.0 + 1) {
                true => (Outcome::ConnectTimedOut, 80_000),
                false => (Outcome::Done, 200),
            };
            let result = Exchanged { outcome, connect_us: us, total_us: us };
            let message = Message { net, from, to, port: Port::Srun, retest, result, at_ms };
            self.record.messages.push(message);
        }
        self
    }

    /// A later inventory, in which the node's first interface has changed.
    pub fn read_again(mut self, at_ms: u32, node: usize, change: impl Fn(&mut Interface)) -> Self {
        let agent = self.agent(node);
        let mut inventory = agent.inventory.clone();
        change(&mut inventory.interfaces[0]);
        agent.later = Some(LaterInventory { at_ms, inventory });
        self
    }

    /// The node's port carried only the probes that were sent at this moment.
    pub fn quiet(mut self, at_ms: u32, node: usize) -> Self {
        let host = HostId(node - 1);
        let own = self
            .record
            .samples
            .iter()
            .filter(|it| it.at_ms == at_ms && (it.from == host || it.to == host));
        let bytes = own.map(|it| (70 + u64::from(it.size)) * it.sent() as u64).sum();
        self.record.port_loads.push(PortLoad {
            net: NetId(0),
            host,
            from_ms: at_ms,
            until_ms: at_ms + 250,
            bytes,
            errors: 0,
        });
        self
    }

    /// Notes the recheck that every drain needs.
    pub fn rechecked(mut self, node: usize, kind: Kind) -> Self {
        self.record.rechecks.push(Recheck { host: HostId(node - 1), kind });
        self
    }

    pub fn agent(&mut self, node: usize) -> &mut Agent {
        self.record.hosts[HostId(node - 1)].agent.as_mut().unwrap()
    }

    fn paths(&self) -> Vec<(NetId, HostId, HostId)> {
        let hosts = self.record.hosts.keys();
        let pairs = hosts.clone().flat_map(|a| hosts.clone().map(move |b| (a, b)));
        let nets = self.record.networks.keys();
        let paths = nets.flat_map(|net| pairs.clone().map(move |(a, b)| (net, a, b)));
        paths.filter(|(_, a, b)| a != b).collect()
    }
}
