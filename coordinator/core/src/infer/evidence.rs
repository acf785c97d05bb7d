//! A record, arranged by network, and what counts as a symptom of the UDP probes on each pair.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use netcheck_proto::inventory::Interface;

use super::overflow;
use super::pair::Pair;
use super::symptom::Symptom;
use crate::model::statistics::{Count, commonest, quantile};
use crate::model::thresholds::STRAY_PROBES;
use crate::model::{
    ByHost, ByNet, Endpoint, HardwareClasses, HostId, Layout, NetId, Network, Purpose, Record,
    Sample, pair_key,
};

type Pairs = BTreeMap<(HostId, HostId), Pair>;

pub struct Evidence<'a> {
    pub record: &'a Record,
    pub fabrics: ByNet<Fabric<'a>>,
    /// The networks that have only RDMA.
    pub without_ip: Vec<Fabric<'a>>,
    /// The network that carries Slurm's traffic.
    pub slurm_net: Option<NetId>,
    pub classes: HardwareClasses<'a>,
}

/// One network, with all that was measured on it.
pub struct Fabric<'a> {
    pub record: &'a Record,
    pub net: NetId,
    pub network: &'a Network,
    pub layout: Layout<'a>,
    /// The network's name in report sentences.
    pub label: String,
    /// The pairs of nodes, by lower and higher host.
    pub pairs: Pairs,
    /// Pairs with a controller that is not a node, and so serves only as a witness.
    controller_pairs: Pairs,
    /// The pairs of each host, indexed on first use.
    pairs_at: OnceLock<HashMap<HostId, Vec<(HostId, HostId)>>>,
    /// The networks that use the same cables and switches, including this one.
    pub on_same_cables: Vec<NetId>,
    /// The round trip of the quicker pairs (10th percentile), and of the slowest pair.
    pub usual_rtt_us: u32,
    pub slowest_rtt_us: u32,
    pub slow_above_us: u32,
    pub usual_mtu: u32,
    /// Full-size probes were lost far more often than small ones, as with bit errors.
    pub loses_full_size: bool,
    signs: ByHost<SignsOfLife>,
}

#[derive(Clone, Copy, Default)]
struct SignsOfLife {
    /// The host completed a round trip with some peer.
    works: bool,
    /// The host's responder has echoed a probe.
    responds: bool,
    answers_ping: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(record: &'a Record) -> Self {
        Self::with_samples(record, &record.samples)
    }

    /// Like [`Self::new`], for a record whose samples are held separately.
    pub fn with_samples(record: &'a Record, all: &[Sample]) -> Self {
        let mut samples = ByNet::from(vec![Vec::new(); record.networks.len()]);
        for sample in all {
            samples[sample.net].push((pair_key(sample.from, sample.to), sample));
        }
        // Building the map from sorted input packs its nodes and moves each pair only once.
        let by_pair = |mut samples: Vec<((HostId, HostId), &Sample)>| {
            samples.sort_by_key(|(ends, _)| *ends);
            let pairs = samples.chunk_by(|a, b| a.0 == b.0).map(|own| {
                let mut pair = Pair::default();
                own.iter().for_each(|(_, sample)| pair.add(sample));
                (own[0].0, pair)
            });
            pairs.collect()
        };
        let mut pairs: ByNet<Pairs> = samples.into_iter().map(by_pair).collect();
        for ping in &record.pings {
            let pair = pairs[ping.net].entry(pair_key(ping.from, ping.to)).or_default();
            let known = &mut pair.directions[usize::from(ping.from > ping.to)].ping;
            *known = (*known).max(Some(ping.answered));
        }
        let fabric = |(net, pairs)| Fabric::new(record, net, pairs);
        let mut fabrics: ByNet<Fabric> = pairs.into_iter_enumerated().map(fabric).collect();
        for net in fabrics.keys() {
            let sharing = fabrics
                .iter()
                .filter(|other| other.net == net || fabrics[net].shares_cables(other));
            fabrics[net].on_same_cables = sharing.map(|other| other.net).collect();
        }
        let without_ip = (fabrics.len()..record.all_networks().count()).map(NetId).map(|net| {
            Fabric { on_same_cables: vec![net], ..Fabric::new(record, net, Pairs::new()) }
        });
        Self {
            record,
            slurm_net: record.slurm_net(),
            classes: HardwareClasses::of(record),
            without_ip: without_ip.collect(),
            fabrics,
        }
    }

    /// Any network, with or without IP.
    pub fn fabric(&self, net: NetId) -> &Fabric<'a> {
        self.fabrics.get(net).unwrap_or_else(|| &self.without_ip[net.0 - self.fabrics.len()])
    }

    pub fn all_fabrics(&self) -> impl Iterator<Item = &Fabric<'a>> {
        self.fabrics.iter().chain(&self.without_ip)
    }
}

impl<'a> Fabric<'a> {
    fn new(record: &'a Record, net: NetId, mut pairs: Pairs) -> Self {
        let network = record.network(net);
        pairs.values_mut().for_each(Pair::find_stopped_loss);
        let is_node = |host: HostId| record.hosts[host].in_job;
        let mut controller_pairs: Pairs =
            pairs.extract_if(.., |(a, b), _| !is_node(*a) || !is_node(*b)).collect();
        let mut rtts: Vec<u32> = pairs.values().filter_map(|pair| pair.rtt_us).collect();
        let usual_rtt_us = quantile(&mut rtts, 0.1).unwrap_or(0);
        let limits = &record.policy.thresholds;
        let relative = f64::from(usual_rtt_us) * limits.latency_factor;
        let slow_above_us = relative
            .max(limits.latency_floor.as_micros() as f64)
            .min(limits.latency_ceiling.as_micros() as f64) as u32;
        if pairs.values().chain(controller_pairs.values()).any(|pair| pair.stray_losses > 0) {
            let mut all: Vec<_> = pairs.iter_mut().chain(&mut controller_pairs).collect();
            overflow::discount(&mut all, slow_above_us);
        }
        let mut signs = ByHost::from(vec![SignsOfLife::default(); record.hosts.len()]);
        for (&(a, b), pair) in &pairs {
            for (direction, (from, to)) in pair.directions.iter().zip([(a, b), (b, a)]) {
                if direction.answered {
                    (signs[from].works, signs[to].works, signs[to].responds) = (true, true, true);
                }
                signs[to].answers_ping |= direction.ping == Some(true);
            }
        }
        if net.0 >= record.networks.len() {
            for batch in record.rdma.batches.iter().filter(|it| it.net == net && it.echoed > 0) {
                (signs[batch.from].works, signs[batch.to].works) = (true, true);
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
        let first = |purpose| -> Count {
            pairs
                .values()
                .flat_map(|pair| &pair.batches)
                .filter(|it| it.purpose == purpose && it.arrived)
                .map(|it| it.count)
                .sum()
        };
        let (small, full) = (first(Purpose::Sweep), first(Purpose::FullSize));
        Self {
            loses_full_size: full.lost > STRAY_PROBES && full.share() > 3.0 * small.share(),
            layout: Layout::of(record, Some(network)),
            slowest_rtt_us: rtts.into_iter().max().unwrap_or(0),
            slow_above_us,
            usual_mtu: commonest(network.ends.iter().map(|end| end.mtu)).map_or(0, |(mtu, _)| mtu),
            record,
            net,
            network,
            label,
            pairs,
            controller_pairs,
            pairs_at: OnceLock::new(),
            on_same_cables: Vec::new(),
            usual_rtt_us,
            signs,
        }
    }

    pub fn pair(&self, a: HostId, b: HostId) -> Option<&Pair> {
        let ends = pair_key(a, b);
        self.pairs.get(&ends).or_else(|| self.controller_pairs.get(&ends))
    }

    /// The pairs of nodes, and those with the controller.
    pub fn all_pairs(&self) -> impl Iterator<Item = ((HostId, HostId), &Pair)> {
        self.pairs.iter().chain(&self.controller_pairs).map(|(ends, pair)| (*ends, pair))
    }

    /// Those of [`Self::all_pairs`] that have this host at one end.
    pub fn pairs_at(&self, host: HostId) -> impl Iterator<Item = ((HostId, HostId), &Pair)> {
        let index = self.pairs_at.get_or_init(|| {
            let mut index = HashMap::<_, Vec<_>>::new();
            for ((a, b), _) in self.all_pairs() {
                [a, b].into_iter().for_each(|end| index.entry(end).or_default().push((a, b)));
            }
            index
        });
        index
            .get(&host)
            .into_iter()
            .flatten()
            .filter_map(|&(a, b)| Some(((a, b), self.pair(a, b)?)))
    }

    /// The host's interface in its latest inventory; `None` if it has disappeared.
    pub fn latest_interface(&self, host: HostId) -> Option<&'a Interface> {
        self.record
            .hosts
            .get(host)?
            .agent
            .as_ref()?
            .latest_inventory()
            .interface(self.end(host)?.index)
    }

    /// Whether the host itself reports no link on this network.
    pub fn is_link_down(&self, host: HostId) -> bool {
        self.latest_interface(host).is_some_and(|interface| !interface.is_live())
    }

    fn shares_cables(&self, other: &Self) -> bool {
        let key = |it: &&'a crate::model::Switch| (&it.name, &it.members);
        let host = self.network.hosts().find(|host| other.end(*host).is_some());
        host.is_some_and(|host| self.cable(host) == other.cable(host))
            && self.layout.switches.iter().map(key).eq(other.layout.switches.iter().map(key))
    }

    /// The interface that the host's cable plugs into. VLANs and second addresses share one.
    pub fn cable(&self, host: HostId) -> Option<u32> {
        Some(self.record.hosts[host].agent.as_ref()?.port_of(self.interface(host)?).index)
    }

    pub fn end(&self, host: HostId) -> Option<&'a Endpoint> {
        self.network.end(host)
    }

    pub fn interface(&self, host: HostId) -> Option<&'a Interface> {
        self.record.hosts[host].agent.as_ref()?.inventory.interface(self.end(host)?.index)
    }

    /// What most of these hosts call their interface on this network, and how many have one.
    pub fn usual_among(&self, hosts: &[HostId]) -> Option<(&'a str, usize)> {
        let names = hosts.iter().filter_map(|host| Some(self.end(*host)?.interface.as_str()));
        // A tie goes to the name that the other nodes use.
        let ((_, name), _) =
            commonest(names.clone().map(|name| (name != self.network.interface, name)))?;
        Some((name, names.count()))
    }

    /// What `host` calls its interface on this network.
    pub fn interface_of(&self, host: HostId) -> &'a str {
        self.end(host).map_or(&self.network.interface, |end| &end.interface)
    }

    pub fn works(&self, host: HostId) -> bool {
        self.signs.get(host).is_some_and(|it| it.works)
    }

    pub fn responds(&self, host: HostId) -> bool {
        self.signs.get(host).is_some_and(|it| it.responds)
    }

    /// The nodes before and after `host` in job order: without a topology, its likely rack-mates.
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
        if pair.has_round_trip() {
            return pair
                .outage()
                .is_none_or(|it| it.retested != [true; 2] || it.arrived == [true; 2]);
        }
        let ping = pair.directions.iter().filter_map(|direction| direction.ping).max();
        // Only a few peers ping each host, so their result stands for the other pairs too.
        let is_filtered =
            |host: HostId| self.signs.get(host).is_some_and(|it| it.answers_ping && !it.responds);
        let both_arrive = pair.directions.iter().all(|direction| direction.arrived);
        both_arrive || ping.unwrap_or_else(|| is_filtered(a) || is_filtered(b))
    }

    /// Whether a pair shows a symptom of the UDP probes; `None` where the evidence does not decide.
    pub fn shows(&self, symptom: Symptom, ends: (HostId, HostId), pair: &Pair) -> Option<bool> {
        let decide = |bad: bool, good: bool| (bad || good).then_some(bad);
        match symptom {
            Symptom::NoEcho => match pair.outage() {
                None => decide(false, pair.has_round_trip()),
                // An intermittent pair counts as neither good nor bad.
                Some(outage) => decide(
                    outage.retested == [true; 2]
                        && !self.is_connected(ends, pair)
                        && !pair.has_recovered(),
                    false,
                ),
            },
            Symptom::Filtered => {
                let dir = usize::from(ends.0 > ends.1);
                let direction = &pair.directions[dir];
                if direction.answered {
                    return Some(false);
                }
                // Echoes in the other direction show a working link only if they
                // came at the same moment.
                let mut retests =
                    pair.batches.iter().filter(|it| it.dir == dir && it.purpose == Purpose::Reach);
                let passed_then =
                    |at_ms| pair.batches.iter().any(|it| it.at_ms == at_ms && it.arrived);
                let was_up = direction.ping == Some(true)
                    || !pair.has_round_trip()
                    || retests.any(|it| passed_then(it.at_ms));
                decide(
                    direction.retests > self.record.timed.into()
                        && was_up
                        && self.is_connected(ends, pair),
                    false,
                )
            }
            Symptom::Loss => {
                let (count, line) =
                    (pair.random_loss(), self.record.policy.thresholds.loss_warn_percent);
                decide(count.passes(line / 5.0), count.sent > 0.0 && count.lost <= 1.0)
            }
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
                let confirmed = lost
                    && pair.directions.iter().any(|dir| dir.answered && dir.lost_full_size)
                    && self.oversize_moments(pair).next().is_some();
                // A peer with a small MTU of its own cannot vouch for a port.
                let full = self.usual_mtu.min(u16::MAX.into());
                decide(confirmed, !lost && u32::from(pair.sizes.largest_answered) >= full)
            }
            Symptom::SrunPort
            | Symptom::SlurmdPort
            | Symptom::ProbePort
            | Symptom::Overdue
            | Symptom::Dropout
            | Symptom::RdmaSilence
            | Symptom::RdmaLoss
            | Symptom::Stream
            | Symptom::Service
            | Symptom::NoArp
            | Symptom::RdmaWrite => None,
        }
    }

    /// The times at which full-size probes were lost while small ones passed.
    pub fn oversize_moments(&self, pair: &'a Pair) -> impl Iterator<Item = u32> {
        let is_proof = |at_ms: &u32| {
            !self.record.timed
                || pair.controls().any(|it| it.at_ms == *at_ms && it.passed_throughout)
        };
        pair.full_size_lost_ms.iter().copied().filter(is_proof)
    }
}
