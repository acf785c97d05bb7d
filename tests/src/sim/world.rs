//! A cluster with its faults, and what they do to a packet. Nothing here changes during a check.

use fastrand::Rng;

use super::cluster::{Cluster, Subnets};
use super::faults::{Fault, Place, What};

/// The share of packets that a healthy path loses, each way.
const BACKGROUND_LOSS: f64 = 0.0001;

#[derive(Debug)]
pub struct World {
    pub cluster: Cluster,
    pub faults: Vec<Fault>,
}

/// One direction between two hosts.
pub struct Way {
    pub delay_us: u32,
    pub mtu: u16,
    loss: f64,
    /// For each LAG with a dead member, its width and what seeds its hash.
    lags: Vec<(u64, u64)>,
}

impl Way {
    /// Whether one packet arrives. Those of one `flow` all take the same LAG members.
    pub fn carries(&self, flow: u64, size: u16, rng: &mut Rng) -> bool {
        size <= self.mtu && self.is_alive(flow) && rng.f64() >= self.loss
    }

    pub fn is_alive(&self, flow: u64) -> bool {
        self.lags.iter().all(|(width, salt)| Rng::with_seed(salt ^ flow).u64(..*width) != 0)
    }
}

impl World {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let cluster = Cluster::draw(&mut rng);
        Self { faults: Fault::draw_some(&cluster, &mut rng), cluster }
    }

    pub fn faults_of(&self, host: usize) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |fault| fault.place == Place::Host(host))
    }

    pub fn suffers(&self, host: usize, what: What) -> bool {
        self.faults_of(host).any(|fault| fault.what == what)
    }

    pub fn suffers_on(&self, host: usize, net: usize, what: What) -> bool {
        self.faults_of(host).any(|fault| fault.what == what && fault.net == Some(net))
    }

    /// The fault is in the cables of `net`, or in the whole host.
    pub fn touches(&self, fault: &Fault, net: usize) -> bool {
        fault.net.is_none_or(|own| own == self.cluster.nets[net].fabric)
    }

    pub fn runs_agent(&self, host: usize) -> bool {
        (host != self.cluster.head() || self.cluster.has_controller)
            && !self.suffers(host, What::NodeDown)
            && !self.suffers(host, What::AgentDown)
    }

    /// How long a packet waits in `host` before it is handled.
    pub fn dwell_us(&self, host: usize) -> u32 {
        let delay = |fault: &Fault| match fault.what {
            What::SlowHost { delay_ms } => 1000 * delay_ms,
            _ => 0,
        };
        30 + self.faults_of(host).map(delay).sum::<u32>()
    }

    /// How many broadcasts a port passes at once.
    pub fn allowance(&self, net: usize) -> usize {
        let limit = |fault: &Fault| match fault.what {
            What::StormControl { allowance } if self.touches(fault, net) => allowance,
            _ => usize::MAX,
        };
        self.faults.iter().map(limit).min().unwrap_or(usize::MAX)
    }

    pub fn has_route(&self, net: usize, from: usize, to: usize) -> bool {
        let is_confined = self.suffers_on(from, net, What::Netmask)
            || self.suffers_on(from, net, What::MissingRoute);
        self.cluster.has(from, net)
            && !self.suffers_on(from, net, What::AbsentInterface)
            && (!is_confined || self.cluster.leaf(from) == self.cluster.leaf(to))
    }

    /// The ways there and back for IP packets, if both are open.
    pub fn round_trip(&self, net: usize, from: usize, to: usize) -> Option<[Way; 2]> {
        Some([self.way(net, from, to)?, self.way(net, to, from)?])
    }

    /// The way of an IP packet, which needs a route and the right neighbour entry.
    pub fn way(&self, net: usize, from: usize, to: usize) -> Option<Way> {
        let is_misdirected = self.suffers_on(from, net, What::WrongNeighbour { peer: to });
        self.wire(net, from, to).filter(|_| self.has_route(net, from, to) && !is_misdirected)
    }

    /// The way of a frame that no router forwards.
    pub fn link_way(&self, net: usize, from: usize, to: usize) -> Option<Way> {
        let is_routed = self.cluster.nets[net].subnets == Subnets::PerRack
            && self.cluster.leaf(from) != self.cluster.leaf(to);
        self.wire(net, from, to).filter(|_| !is_routed)
    }

    fn wire(&self, net: usize, from: usize, to: usize) -> Option<Way> {
        let cluster = &self.cluster;
        if !cluster.has(from, net) || !cluster.has(to, net) {
            return None;
        }
        let leaves = (cluster.leaf(from), cluster.leaf(to));
        let mut way = Way {
            delay_us: if leaves.0 == leaves.1 { 15 } else { 40 },
            mtu: cluster.nets[net].mtu,
            loss: BACKGROUND_LOSS,
            lags: Vec::new(),
        };
        for (number, fault) in
            self.faults.iter().enumerate().filter(|(_, it)| self.touches(it, net))
        {
            let (leaving, entering) = match fault.place {
                Place::Host(host) => (from == host, to == host),
                Place::Uplink(leaf) => (leaves.0 == leaf, leaves.1 == leaf),
                Place::Pair(a, b) => ((from, to) == (a, b), (from, to) == (b, a)),
                Place::EveryPort => continue,
            };
            match fault.what {
                _ if leaving == entering => {}
                _ if fault.severs() => return None,
                What::OneWay if leaving => return None,
                What::Loss { percent, inbound, outbound }
                    if if leaving { outbound } else { inbound } =>
                {
                    way.loss += (1.0 - way.loss) * f64::from(percent) / 100.0;
                }
                What::DeadLagMember { of } => {
                    let ends = ((number * 8 + net) << 40 | from << 20 | to) as u64;
                    way.lags.push((of, Rng::with_seed(ends).u64(..)));
                }
                What::MtuHole { passes } => way.mtu = way.mtu.min(passes),
                What::Congestion { delay_ms } if entering => way.delay_us += 1000 * delay_ms,
                _ => {}
            }
        }
        Some(way)
    }
}
