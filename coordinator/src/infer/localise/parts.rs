//! The parts that could be at fault, and what each costs an explanation.

use std::collections::{BTreeMap, BTreeSet};

use super::score::Candidate;
use crate::infer::blame::Observation;
use crate::infer::evidence::Fabric;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::HostId;
use crate::model::thresholds::*;

/// Faulty parts are tried two by two as one hidden uplink up to this many, and islands too.
const COMBINED: usize = 8;

pub struct Parts<'a> {
    fabric: &'a Fabric<'a>,
    symptom: Symptom,
    observations: &'a [Observation],
    /// The observations at each host.
    at: BTreeMap<HostId, Vec<usize>>,
    /// The checked nodes among those.
    nodes: BTreeSet<HostId>,
    /// On a routed network, the nodes of each subnet, which are behind one router port.
    subnets: Vec<Vec<HostId>>,
}

impl<'a> Parts<'a> {
    pub fn new(fabric: &'a Fabric<'a>, symptom: Symptom, observations: &'a [Observation]) -> Self {
        let mut at = BTreeMap::<HostId, Vec<usize>>::new();
        for (place, observation) in observations.iter().enumerate() {
            at.entry(observation.from).or_default().push(place);
            at.entry(observation.to).or_default().push(place);
        }
        let is_node =
            |host: &HostId| fabric.record.hosts.get(*host).is_some_and(|host| host.in_job);
        let nodes = at.keys().copied().filter(is_node).collect();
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
        let switches: BTreeSet<usize> =
            hosts.iter().flat_map(|host| layout.chain(*host)).copied().collect();
        let holds_all =
            |switch: &usize| self.nodes.iter().all(|host| layout.chain(*host).contains(switch));
        let is_one_leaf =
            switches.iter().any(|it| layout.switches[*it].level == 0 && holds_all(it));
        let subnets =
            self.subnets.iter().filter(|members| members.iter().any(|host| hosts.contains(host)));
        // The coordinator reached the other hosts, so its own port works.
        let ports = hosts.iter().copied().filter(|host| *host < self.fabric.record.hosts.len());
        ports
            .map(Part::Port)
            .chain(
                switches.iter().flat_map(|switch| [Part::Uplink(*switch), Part::Switch(*switch)]),
            )
            .chain((!is_one_leaf).then_some(Part::Network))
            .chain(subnets.map(|hosts| Part::HiddenUplink(hosts.clone())))
            .collect()
    }

    /// Uplinks that the topology may not show: to each island of good pairs, and to the hosts of
    /// the `faulty` parts, alone and together, and to all the others.
    pub fn hidden(&self, faulty: &[&Part]) -> BTreeSet<Part> {
        let hosts_of = |part: &&Part| -> BTreeSet<HostId> {
            self.held_by(part).filter(|host| self.nodes.contains(host)).collect()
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
        // A leaf's uplink, if the topology lists a stranger under it.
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

    /// The candidates that a part makes: one, or one for each direction.
    pub fn candidates(&self, part: &Part) -> Vec<Candidate> {
        let Some(cost) = self.cost(part) else { return Vec::new() };
        let sides: &[Side] = if self.symptom.is_directed() {
            &[Side::Inbound, Side::Outbound]
        } else {
            &[Side::Both]
        };
        let mut near: Vec<usize> =
            self.held_by(part).flat_map(|host| &self.at[&host]).copied().collect();
        near.sort_unstable();
        near.dedup();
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

    /// The observed hosts that a part lies in or cuts off.
    fn held_by(&self, part: &Part) -> impl Iterator<Item = HostId> {
        let hosts = if *part == Part::Network {
            self.at.keys().copied().collect()
        } else {
            part.hosts(self.fabric)
        };
        hosts.into_iter().filter(|host| self.at.contains_key(host))
    }

    /// `None` for a hidden uplink that is only a known one over again.
    fn cost(&self, part: &Part) -> Option<f64> {
        Some(match part {
            Part::Port(host) if self.admits_it(*host) => DARK_PORT_COST,
            Part::Port(_) => PORT_COST,
            Part::Uplink(_) => UPLINK_COST,
            Part::Switch(_) => SWITCH_COST,
            Part::HiddenUplink(hosts) => return self.hidden_cost(hosts),
            _ => NETWORK_COST,
        })
    }

    /// The host has no carrier, and not because a switch that it may share with others is off.
    fn admits_it(&self, host: HostId) -> bool {
        let (fabric, layout) = (self.fabric, &self.fabric.layout);
        let shares_it = || match layout.leaf(host) {
            Some(leaf) => {
                let members = &layout.switches[leaf].members;
                let dark = members.iter().filter(|mate| fabric.is_dark(**mate)).count();
                dark >= 2 && 2 * dark > members.len()
            }
            None => self.nodes.iter().any(|other| {
                *other != host && layout.leaf(*other).is_none() && fabric.is_dark(*other)
            }),
        };
        self.symptom == Symptom::NoEcho && fabric.is_dark(host) && !shares_it()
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
        let switches: BTreeSet<usize> =
            hosts.iter().flat_map(|host| layout.chain(*host)).copied().collect();
        let misplaced = |switch: &usize| {
            let is_known =
                |host: &&HostId| self.nodes.contains(host) || hosts.binary_search(host).is_ok();
            let members = layout.switches[*switch].members.iter().filter(is_known);
            let shared = members.clone().filter(|host| hosts.binary_search(host).is_ok()).count();
            members.count() + hosts.len() - 2 * shared
        };
        match switches.iter().map(misplaced).min() {
            None => Some(unknown),
            Some(0) => None,
            Some(nodes) => Some(UPLINK_COST + MISPLACED_NODE_COST * nodes.min(hosts.len()) as f64),
        }
    }

    /// The largest set of nodes that good pairs hold together, and all such sets.
    fn islands(&self) -> (Option<BTreeSet<HostId>>, Vec<BTreeSet<HostId>>) {
        let mut unseen: BTreeSet<HostId> = self.at.keys().copied().collect();
        let mut islands = Vec::new();
        while let Some(first) = unseen.pop_first() {
            let (mut island, mut frontier) = (BTreeSet::new(), vec![first]);
            while let Some(host) = frontier.pop() {
                island.insert(host);
                let good = self.at[&host]
                    .iter()
                    .map(|place| &self.observations[*place])
                    .filter(|it| it.is_good());
                frontier.extend(
                    good.flat_map(|it| [it.from, it.to]).filter(|other| unseen.remove(other)),
                );
            }
            islands.extend((island.len() >= 2).then(|| &island & &self.nodes));
        }
        islands.sort_by_key(|island| std::cmp::Reverse(island.len()));
        islands.truncate(COMBINED);
        (islands.first().cloned(), islands)
    }
}
