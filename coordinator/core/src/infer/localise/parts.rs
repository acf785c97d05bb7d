//! The parts that could be at fault, and what each costs an explanation.

use std::collections::{BTreeMap, BTreeSet};

use super::index::Index;
use super::score::Candidate;
use crate::infer::blame::Observation;
use crate::infer::evidence::Fabric;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::thresholds::*;
use crate::model::{ByHost, HostId, SwitchId};

/// The most faulty parts that are paired up as one hidden uplink, and the most islands tried.
const COMBINED: usize = 8;

pub struct Parts<'a> {
    fabric: &'a Fabric<'a>,
    symptom: Symptom,
    observations: &'a [Observation],

    at: Index<'a>,
    /// The checked nodes that have any observation.
    nodes: BTreeSet<HostId>,
    /// On a routed network, the nodes of each subnet, which are behind one router port.
    subnets: Vec<Vec<HostId>>,
}

impl<'a> Parts<'a> {
    pub fn new(fabric: &'a Fabric<'a>, symptom: Symptom, observations: &'a [Observation]) -> Self {
        let at = Index::new(observations);
        let is_node =
            |host: &HostId| fabric.record.hosts.get(*host).is_some_and(|host| host.in_job);
        let nodes = at.hosts().filter(is_node).collect();
        let mut subnets = BTreeMap::<_, Vec<HostId>>::new();
        for end in fabric.network.ends.iter().filter(|_| fabric.network.subnets.len() > 1) {
            subnets.entry(end.subnet).or_default().push(end.host);
        }
        let subnets = subnets.into_values().filter(|hosts| hosts.len() > 1).collect();
        Self { fabric, symptom, observations, at, nodes, subnets }
    }

    /// The ports and switches on the path of any bad pair, and the network.
    pub fn known(&self) -> BTreeSet<Part> {
        let bad = self.observations.iter().filter(|it| it.is_bad());
        let hosts: BTreeSet<HostId> = bad.flat_map(|it| [it.from, it.to]).collect();
        let layout = &self.fabric.layout;
        let switches: BTreeSet<SwitchId> =
            hosts.iter().flat_map(|host| layout.chain(*host)).copied().collect();
        let holds_all =
            |switch: &SwitchId| self.nodes.iter().all(|host| layout.chain(*host).contains(switch));
        let is_one_leaf =
            switches.iter().any(|it| layout.switches[*it].level == 0 && holds_all(it));
        let subnets =
            self.subnets.iter().filter(|members| members.iter().any(|host| hosts.contains(host)));
        // The coordinator reached the other hosts, so its own port works.
        let ports = hosts.iter().copied().filter(|host| *host != self.fabric.record.leader());
        ports
            .map(Part::Port)
            .chain(
                switches.iter().flat_map(|switch| [Part::Uplink(*switch), Part::Switch(*switch)]),
            )
            .chain((!is_one_leaf).then_some(Part::Network))
            .chain(subnets.map(|hosts| Part::HiddenUplink(hosts.clone())))
            .collect()
    }

    /// Uplinks that the topology may not show: to each island of good pairs, to the hosts of the
    /// `faulty` parts (alone and together), and to all other hosts.
    pub fn hidden(&self, faulty: &[&Part]) -> BTreeSet<Part> {
        let hosts_of = |part: &&Part| -> BTreeSet<HostId> {
            self.held_by(part).filter(|host| self.is_node(*host)).collect()
        };
        let sets: Vec<BTreeSet<HostId>> =
            faulty.iter().filter(|part| ***part != Part::Network).map(hosts_of).collect();
        let mut unions = vec![sets.iter().flatten().copied().collect()];
        for (place, one) in sets.iter().enumerate().filter(|_| sets.len() <= COMBINED) {
            unions.extend(sets[..place].iter().map(|other| one ^ other));
        }
        let hidden = faulty.iter().filter(|part| matches!(part, Part::HiddenUplink(_)));
        unions.extend(hidden.map(|part| &self.nodes - &hosts_of(part)));
        let ports: BTreeSet<HostId> =
            sets.iter().filter(|hosts| hosts.len() == 1).flatten().copied().collect();
        // A leaf's uplink, in case the topology wrongly lists another node under that leaf.
        let mut by_leaf = BTreeMap::<_, BTreeSet<HostId>>::new();
        for host in &ports {
            by_leaf.entry(self.fabric.layout.leaf(*host)).or_default().insert(*host);
        }
        unions.extend(by_leaf.into_values());
        let (mainland, islands) = self.islands();
        unions.extend(mainland.map(|mainland| &(&self.nodes - &mainland) - &ports));
        let alone = sets.into_iter().filter(|hosts| hosts.len() == 1);
        let all = alone
            .chain(unions)
            .chain(islands)
            .filter(|hosts| (1..self.nodes.len()).contains(&hosts.len()));
        all.map(|hosts| Part::HiddenUplink(hosts.into_iter().collect())).collect()
    }

    /// The candidates for a part: one, or one for each direction.
    pub fn candidates(&self, part: &Part) -> Vec<Candidate> {
        let Some(cost) = self.cost(part) else { return Vec::new() };
        let sides: &[Side] = if self.symptom.is_directed() {
            &[Side::Inbound, Side::Outbound]
        } else {
            &[Side::Both]
        };
        let is_an_uplink = matches!(part, Part::Uplink(_) | Part::HiddenUplink(_));
        let near = self.at.near(&self.held_by(part).collect::<Vec<_>>(), is_an_uplink);
        let candidate = |side: &Side| {
            let passes = |place: &usize| {
                let Observation { from, to, .. } = self.observations[*place];
                part.carries(&self.fabric.layout, *side, from, to)
            };
            let observations: Vec<usize> = near.iter().copied().filter(passes).collect();
            let is_accused = observations.iter().any(|place| self.observations[*place].is_bad());
            is_accused.then(|| Candidate { part: part.clone(), side: *side, cost, observations })
        };
        sides.iter().filter_map(candidate).collect()
    }

    /// Whether `host` is one of [`Self::nodes`].
    fn is_node(&self, host: HostId) -> bool {
        !self.at.of(host).is_empty()
            && self.fabric.record.hosts.get(host).is_some_and(|it| it.in_job)
    }

    /// The observed hosts that a part lies in or cuts off.
    fn held_by(&self, part: &Part) -> impl Iterator<Item = HostId> {
        let hosts = if *part == Part::Network {
            self.at.hosts().collect()
        } else {
            part.hosts(self.fabric)
        };
        hosts.into_iter().filter(|host| !self.at.of(*host).is_empty())
    }

    /// The cost of blaming a part. `None` for a hidden uplink that duplicates a known one.
    fn cost(&self, part: &Part) -> Option<f64> {
        Some(match part {
            Part::Port(host) if self.admits_it(*host) => LINK_DOWN_COST,
            Part::Port(_) => PORT_COST,
            Part::Uplink(_) => UPLINK_COST,
            Part::Switch(_) => SWITCH_COST,
            Part::HiddenUplink(hosts) => return self.hidden_cost(hosts),
            _ => NETWORK_COST,
        })
    }

    /// The host reports no carrier, and a dead switch shared with others does not explain that.
    fn admits_it(&self, host: HostId) -> bool {
        let (fabric, layout) = (self.fabric, &self.fabric.layout);
        let shares_it = || match layout.leaf(host) {
            Some(leaf) => {
                let members = &layout.switches[leaf].members;
                let link_down = members.iter().filter(|mate| fabric.is_link_down(**mate)).count();
                link_down >= 2 && 2 * link_down > members.len()
            }
            None => self.nodes.iter().any(|other| {
                *other != host && layout.leaf(*other).is_none() && fabric.is_link_down(*other)
            }),
        };
        self.symptom == Symptom::NoEcho && fabric.is_link_down(host) && !shares_it()
    }

    fn hidden_cost(&self, hosts: &[HostId]) -> Option<f64> {
        let layout = &self.fabric.layout;
        let [one, two, further] = HIDDEN_UPLINK_COSTS;
        let is_a_subnet = self.subnets.iter().any(|members| members == hosts);
        let unknown = if hosts.len() == 1 || is_a_subnet {
            one
        } else {
            two + further * (hosts.len() - 2) as f64
        };
        let mut switches = BTreeSet::new();
        switches.extend(hosts.iter().flat_map(|host| layout.chain(*host)).copied());
        let mut is_held = ByHost::from(vec![false; self.fabric.record.hosts.len()]);
        hosts.iter().for_each(|host| is_held[*host] = true);
        let misplaced = |switch: &SwitchId| {
            let is_known = |host: &&HostId| self.is_node(**host) || is_held[**host];
            let members = layout.switches[*switch].members.iter().filter(is_known);
            let shared = members.clone().filter(|host| is_held[**host]).count();
            members.count() + hosts.len() - 2 * shared
        };
        match switches.iter().map(misplaced).min() {
            None => Some(unknown),
            Some(0) => None,
            Some(nodes) => Some(UPLINK_COST + MISPLACED_NODE_COST * nodes.min(hosts.len()) as f64),
        }
    }

    /// The largest set of nodes that good pairs connect, and the few largest such sets.
    fn islands(&self) -> (Option<BTreeSet<HostId>>, Vec<BTreeSet<HostId>>) {
        let mut is_seen = ByHost::from(vec![false; self.at.len()]);
        let mut islands = Vec::<BTreeSet<HostId>>::new();
        for first in self.at.hosts() {
            let mut island = Vec::new();
            let mut visit = |host: HostId, island: &mut Vec<HostId>| {
                island.extend((!std::mem::replace(&mut is_seen[host], true)).then_some(host))
            };
            visit(first, &mut island);
            let mut next = 0;
            while let Some(&host) = island.get(next) {
                let own = self.at.of(host).iter().map(|place| &self.observations[*place]);
                for good in own.filter(|it| it.is_good()) {
                    [good.from, good.to].into_iter().for_each(|end| visit(end, &mut island));
                }
                next += 1;
            }
            if island.len() >= 2 {
                islands.push(island.into_iter().filter(|host| self.is_node(*host)).collect());
            }
        }
        islands.sort_by_key(|island| std::cmp::Reverse(island.len()));
        islands.truncate(COMBINED);
        (islands.first().cloned(), islands)
    }
}
