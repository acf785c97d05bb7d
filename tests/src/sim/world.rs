//! A cluster with its faults, and which of them lie between two hosts.

use fastrand::Rng;

use super::cluster::Cluster;
use super::faults::{Fault, Harm, Place, What};
use super::site::Arp;
use super::timing::Moment;

#[derive(Clone, Debug)]
pub struct World {
    pub cluster: Cluster,
    pub faults: Vec<Fault>,
}

/// One direction between two hosts.
#[derive(Clone)]
pub struct Route {
    pub delay_us: u32,
    /// The faults that drop only some packets: each one's number, and whether this direction is
    /// outbound from the fault's place.
    pub hazards: Vec<(usize, bool)>,
    mtu: u16,
    /// For each LAG with a dead member, its width and what seeds its hash.
    lags: Vec<(u64, u64)>,
}

impl Route {
    /// Whether a packet of this flow and size fits the MTU, and hashes onto no dead LAG member.
    pub fn admits(&self, flow: u64, size: u16) -> bool {
        size <= self.mtu
            && self.lags.iter().all(|(width, salt)| Rng::with_seed(salt ^ flow).u64(..*width) != 0)
    }
}

impl World {
    /// The same world, with the `chosen` unsteady faults there all the time.
    pub fn steadied(&self, chosen: impl Fn(&Fault) -> bool) -> Self {
        let faults = self.faults.iter().map(|it| if chosen(it) { it.at_worst() } else { *it });
        Self { cluster: self.cluster.clone(), faults: faults.collect() }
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
            && !self
                .faults
                .iter()
                .any(|it| it.what == What::RackOff && it.hosts(&self.cluster).contains(&host))
    }

    /// How often a port has lost or regained its carrier through a fault.
    pub fn carrier_changes(&self, host: usize, net: usize, now: Moment) -> u32 {
        let changes = |fault: &Fault| match fault.what {
            What::Unplugged | What::RdmaDown => 1,
            What::Unsteady { harm: Harm::Unplugged, timing } => timing.changes(now),
            _ => 0,
        };
        let is_dark = self.faults.iter().any(|it| {
            it.cuts_power() && self.touches(it, net) && it.hosts(&self.cluster).contains(&host)
        });
        if is_dark {
            return 1;
        }
        self.faults_of(host).filter(|fault| self.touches(fault, net)).map(changes).sum()
    }

    pub fn has_carrier(&self, host: usize, net: usize, now: Moment) -> bool {
        self.carrier_changes(host, net, now).is_multiple_of(2)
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
        let of_the_site = match self.cluster.site.arp {
            Arp::Proxied => 0,
            Arp::Static => 2,
            Arp::Plain | Arp::Suppressed { .. } => usize::MAX,
        };
        self.faults.iter().map(limit).fold(of_the_site, usize::min)
    }

    pub fn has_route(&self, net: usize, from: usize, to: usize) -> bool {
        let is_confined = self.suffers_on(from, net, What::Netmask)
            || self.suffers_on(from, net, What::MissingRoute);
        self.cluster.has(from, net)
            && !self.suffers_on(from, net, What::AbsentInterface)
            && (!is_confined || self.cluster.leaf(from) == self.cluster.leaf(to))
    }

    /// No steady fault stops all IP packets in either direction.
    pub fn connects(&self, net: usize, a: usize, b: usize) -> bool {
        self.route(net, a, b).is_some() && self.route(net, b, a).is_some()
    }

    /// Some frames pass in this direction at that moment.
    pub fn is_link_open(&self, net: usize, from: usize, to: usize, now: Moment) -> bool {
        let cuts = |fault: &Fault| {
            fault.at_worst().severs() && fault.timing().is_some_and(|timing| timing.is_on(now))
        };
        self.link_route(net, from, to)
            .is_some_and(|route| !route.hazards.iter().any(|(fault, _)| cuts(&self.faults[*fault])))
    }

    /// The route of an IP packet, which needs a routing entry and the right neighbour entry.
    pub fn route(&self, net: usize, from: usize, to: usize) -> Option<Route> {
        let is_misdirected = self.suffers_on(from, net, What::WrongNeighbour { peer: to });
        self.wire(net, from, to).filter(|_| self.has_route(net, from, to) && !is_misdirected)
    }

    /// The route of a frame that no router forwards.
    pub fn link_route(&self, net: usize, from: usize, to: usize) -> Option<Route> {
        self.wire(net, from, to).filter(|_| self.cluster.shares_link(net, from, to))
    }

    pub(super) fn wire(&self, net: usize, from: usize, to: usize) -> Option<Route> {
        let cluster = &self.cluster;
        if !cluster.has(from, net) || !cluster.has(to, net) {
            return None;
        }
        let leaves = (cluster.leaf(from), cluster.leaf(to));
        let mut route = Route {
            delay_us: if leaves.0 == leaves.1 { 15 } else { 40 },
            mtu: cluster.nets[net].mtu,
            hazards: Vec::new(),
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
                _ if fault.cuts_power() && (leaving || entering) => return None,
                _ if leaving == entering => {}
                _ if fault.severs() => return None,
                What::OneWay if leaving => return None,
                // An address change leaves the other networks on the same cable alone.
                What::AddressChange { .. } if fault.net != Some(net) => {}
                _ if fault.timing().is_some()
                    || fault.loss_per_mille()[usize::from(leaving)] > 0 =>
                {
                    route.hazards.push((number, leaving));
                }
                What::DeadLagMember { of } => {
                    let ends = ((number * 16 + net) << 40 | from << 20 | to) as u64;
                    route.lags.push((of, Rng::with_seed(ends).u64(..)));
                }
                What::MtuHole { passes } => route.mtu = route.mtu.min(passes),
                What::Congestion { delay_ms } if entering => route.delay_us += 1000 * delay_ms,
                _ => {}
            }
        }
        Some(route)
    }
}
