//! A record, arranged by network, and what counts as a symptom on each pair.

use std::collections::{BTreeMap, HashSet};

use netcheck_proto::inventory::Interface;

use super::evidence::Pair;
use super::locate::Edge;
use crate::networks::{Layout, commonest};
use crate::record::{End, HostId, NetId, Network, Purpose, Record, quantile};

/// What can be wrong between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// No round trip either way, after a retest.
    Silence,
    /// Probes get no echo although the host answers in other ways.
    Filtered,
    Loss,
    DeadFlows,
    Slow,
    /// Small packets pass and full-size ones do not.
    Oversize,
    /// No TCP connection to a port that srun could have.
    SrunPort,
    /// No TCP connection to netcheck's own port.
    ProbePort,
    /// A Slurm-like exchange comes near its timeout.
    Overdue,
}

impl Symptom {
    pub fn is_directed(self) -> bool {
        matches!(self, Self::Filtered | Self::SrunPort | Self::ProbePort)
    }
}

pub struct Case<'a> {
    pub record: &'a Record,
    pub views: Vec<View<'a>>,
}

pub struct View<'a> {
    pub record: &'a Record,
    pub net: NetId,
    pub network: &'a Network,
    pub layout: Layout<'a>,
    /// What to call it in a sentence.
    pub label: String,
    /// By lower and higher host.
    pub pairs: BTreeMap<(HostId, HostId), Pair>,
    /// The round trip of its quicker pairs, and of its slowest.
    pub usual_rtt_us: u32,
    pub slowest_rtt_us: u32,
    pub slow_above_us: u32,
    pub usual_mtu: u32,
    /// Hosts that completed a round trip with anyone.
    working: HashSet<HostId>,
    /// Hosts whose responders have answered, and hosts that answered a knock.
    responding: HashSet<HostId>,
    knocked_up: HashSet<HostId>,
}

impl<'a> Case<'a> {
    pub fn new(record: &'a Record) -> Self {
        let mut pairs = vec![BTreeMap::<_, Pair>::new(); record.networks.len()];
        for sample in &record.samples {
            pairs[sample.net].entry(key(sample.from, sample.to)).or_default().add(sample);
        }
        for knock in &record.knocks {
            let pair = pairs[knock.net].entry(key(knock.from, knock.to)).or_default();
            let known = &mut pair.directions[usize::from(knock.from > knock.to)].knock;
            *known = (*known).max(Some(knock.answered));
        }
        Self {
            record,
            views: pairs
                .into_iter()
                .enumerate()
                .map(|(net, pairs)| View::new(record, net, pairs))
                .collect(),
        }
    }
}

pub fn key(a: HostId, b: HostId) -> (HostId, HostId) {
    (a.min(b), a.max(b))
}

impl<'a> View<'a> {
    fn new(record: &'a Record, net: NetId, pairs: BTreeMap<(HostId, HostId), Pair>) -> Self {
        let network = &record.networks[net];
        let mut rtts: Vec<u32> = pairs.values().filter_map(|pair| pair.rtt_us).collect();
        let usual_rtt_us = quantile(&mut rtts, 0.1).unwrap_or(0);
        let limits = &record.policy.thresholds;
        let relative = f64::from(usual_rtt_us) * limits.latency_factor;
        let slow_above = relative
            .max(limits.latency_floor.as_micros() as f64)
            .min(limits.latency_ceiling.as_micros() as f64);
        let (mut working, mut responding, mut knocked_up) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        for (&(a, b), pair) in &pairs {
            for (direction, (from, to)) in pair.directions.iter().zip([(a, b), (b, a)]) {
                if direction.answered {
                    working.extend([from, to]);
                    responding.insert(to);
                }
                knocked_up.extend((direction.knock == Some(true)).then_some(to));
            }
        }
        let is_unique =
            record.networks.iter().filter(|other| other.interface == network.interface).count()
                == 1;
        let label = match network.id.parse::<ipnet::IpNet>() {
            Err(_) => network.id.clone(),
            Ok(_) if is_unique => network.interface.clone(),
            Ok(_) => format!("{} ({})", network.interface, network.id),
        };
        Self {
            layout: Layout::of(record, Some(network)),
            slowest_rtt_us: rtts.into_iter().max().unwrap_or(0),
            slow_above_us: slow_above as u32,
            usual_mtu: commonest(network.ends.iter().map(|end| end.mtu)).map_or(0, |(mtu, _)| mtu),
            record,
            net,
            network,
            label,
            pairs,
            usual_rtt_us,
            working,
            responding,
            knocked_up,
        }
    }

    pub fn pair(&self, a: HostId, b: HostId) -> Option<&Pair> {
        self.pairs.get(&key(a, b))
    }

    pub fn end(&self, host: HostId) -> Option<&'a End> {
        self.network.end(host)
    }

    pub fn interface(&self, host: HostId) -> Option<&'a Interface> {
        self.record.hosts[host].agent.as_ref()?.inventory.interface(self.end(host)?.index)
    }

    /// What `host` calls its interface on this network.
    pub fn interface_of(&self, host: HostId) -> &'a str {
        self.end(host).map_or(&self.network.interface, |end| &end.interface)
    }

    pub fn works(&self, host: HostId) -> bool {
        self.working.contains(&host)
    }

    pub fn responds(&self, host: HostId) -> bool {
        self.responding.contains(&host)
    }

    /// The nodes before and after `host` in the job's order: without a topology, its likeliest rack-mates.
    pub fn neighbours(&self, host: HostId) -> Vec<HostId> {
        let ends = &self.network.ends;
        let Ok(place) = ends.binary_search_by_key(&host, |end| end.host) else { return Vec::new() };
        let mut around = vec![
            ends[(place + ends.len() - 1) % ends.len()].host,
            ends[(place + 1) % ends.len()].host,
        ];
        around.dedup();
        around.retain(|other| *other != host);
        around
    }

    /// The two hosts reach each other, whether or not netcheck's own probes do.
    pub fn is_connected(&self, (a, b): (HostId, HostId), pair: &Pair) -> bool {
        let knock = pair.directions.iter().filter_map(|direction| direction.knock).max();
        // Only a few peers knock on each host; what they found goes for the others.
        let is_filtered = |host| self.knocked_up.contains(&host) && !self.responds(host);
        let both_arrive = pair.directions.iter().all(|direction| direction.arrived);
        pair.has_round_trip()
            || both_arrive
            || knock.unwrap_or_else(|| is_filtered(a) || is_filtered(b))
    }

    /// Whether a pair shows a symptom of the UDP probes; `None` where the evidence does not decide.
    pub fn shows(&self, symptom: Symptom, ends: (HostId, HostId), pair: &Pair) -> Option<bool> {
        let decide = |bad: bool, good: bool| (bad || good).then_some(bad);
        match symptom {
            Symptom::Silence => {
                let retested = pair.directions.iter().all(|direction| direction.retests > 0);
                decide(retested && !self.is_connected(ends, pair), pair.has_round_trip())
            }
            Symptom::Filtered => {
                let direction = &pair.directions[usize::from(ends.0 > ends.1)];
                decide(
                    !direction.answered && direction.retests > 0 && self.is_connected(ends, pair),
                    direction.answered,
                )
            }
            // At 0.01% background loss a deep test loses two or more once in 350, and three once in 14,000.
            Symptom::Loss => pair
                .deep
                .and_then(|deep| decide((3..deep.sent).contains(&deep.lost), deep.lost <= 1)),
            Symptom::DeadFlows => pair.deep.and_then(|deep| {
                // Under heavy loss a few dead flows would not stand out.
                decide(deep.dead_flows >= 2, deep.dead_flows == 0 && 4 * deep.lost < deep.sent)
            }),
            Symptom::Slow => pair.rtt_us.and_then(|rtt| {
                decide(
                    rtt > self.slow_above_us && pair.was_tested(Purpose::Timing),
                    rtt <= self.slow_above_us / 10 * 7,
                )
            }),
            Symptom::Oversize => {
                let lost = pair.sizes.smallest_lost().is_some();
                let confirmed =
                    lost && pair.directions.iter().any(|way| way.answered && way.lost_full_size);
                // A peer with a small MTU of its own cannot vouch for a port.
                let full = self.usual_mtu.min(u16::MAX.into());
                decide(confirmed, !lost && u32::from(pair.sizes.largest_answered) >= full)
            }
            Symptom::SrunPort | Symptom::ProbePort | Symptom::Overdue => None,
        }
    }

    /// The pairs on which the evidence decides about a symptom.
    pub fn edges(&self, symptom: Symptom) -> Vec<Edge> {
        if matches!(symptom, Symptom::SrunPort | Symptom::ProbePort | Symptom::Overdue) {
            return super::messages::edges(self, symptom);
        }
        let ways = if symptom.is_directed() { 2 } else { 1 };
        let edges = self.pairs.iter().flat_map(|(&(a, b), pair)| {
            let both = [(a, b), (b, a)].into_iter().take(ways);
            both.filter_map(move |(from, to)| {
                Some(Edge { from, to, bad: self.shows(symptom, (from, to), pair)? })
            })
        });
        edges.collect()
    }
}
