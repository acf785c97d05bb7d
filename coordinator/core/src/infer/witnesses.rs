//! Picks suspects, the peers to try them against, and the pairs on which two explanations differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::blame::Blame;
use super::evidence::Fabric;
use super::part::Part;
use crate::model::statistics::commonest;
use crate::model::thresholds::SETTLED_MARGIN;
use crate::model::{HostId, SwitchId, pair_key};

/// How many pairs are tried for each of two explanations, among those that only it would fail.
const DECIDERS: usize = 2;

/// How much each host and leaf is involved in a symptom. The least involved are the best witnesses.
pub struct Suspicion<'a> {
    fabric: &'a Fabric<'a>,
    of_host: HashMap<HostId, usize>,
    of_leaf: HashMap<SwitchId, usize>,
}

impl<'a> Suspicion<'a> {
    pub fn new(
        fabric: &'a Fabric,
        weights: impl IntoIterator<Item = ((HostId, HostId), usize)>,
    ) -> Self {
        let (mut of_host, mut of_leaf) = (HashMap::new(), HashMap::new());
        for ((a, b), weight) in weights.into_iter().filter(|(_, weight)| *weight > 0) {
            for host in [a, b] {
                *of_host.entry(host).or_insert(0) += weight;
                if let Some(leaf) = fabric.layout.leaf(host) {
                    *of_leaf.entry(leaf).or_insert(0) += weight;
                }
            }
        }
        Self { fabric, of_host, of_leaf }
    }

    /// The host's own weight, then its leaf's.
    pub fn of(&self, host: HostId) -> (usize, usize) {
        let leaf = self.fabric.layout.leaf(host).and_then(|leaf| self.of_leaf.get(&leaf));
        (self.of_host.get(&host).copied().unwrap_or(0), leaf.copied().unwrap_or(0))
    }

    /// The two least suspect peers at each distance from `suspect`:
    /// in its leaf, under each higher switch, and beyond.
    pub fn witnesses(&self, suspect: HostId, is_usable: impl Fn(HostId) -> bool) -> Vec<HostId> {
        let (fabric, layout) = (self.fabric, &self.fabric.layout);
        let is_usable = |host: &HostId| {
            *host != suspect
                && fabric.works(*host)
                && fabric.record.is_present(*host)
                && is_usable(*host)
        };
        let mut rings = BTreeMap::<usize, Vec<HostId>>::new();
        for host in fabric.network.hosts().filter(is_usable) {
            rings.entry(layout.distance(suspect, host)).or_default().push(host);
        }
        let mut chosen = Vec::new();
        if layout.leaf(suspect).is_none() {
            chosen.extend(
                fabric
                    .neighbours(suspect)
                    .into_iter()
                    .filter(|host| fabric.works(*host) && fabric.record.is_present(*host)),
            );
        }
        for ring in rings.values() {
            let calm = |host: &HostId| (self.of(*host), *host);
            let Some(first) =
                ring.iter().copied().filter(|host| !chosen.contains(host)).min_by_key(calm)
            else {
                continue;
            };
            chosen.push(first);
            let rest = ring.iter().copied().filter(|host| !chosen.contains(host));
            // Prefer another leaf for the second witness, so that one uplink cannot spoil both.
            chosen.extend(rest.min_by_key(|host| (layout.are_mates(first, *host), calm(host))));
        }
        chosen
    }

    /// Pairs that would tell a blame from its close rivals. `is_due` gets the rival and the pair.
    pub fn deciders(
        &self,
        blame: &Blame,
        is_due: impl Fn(Option<&Part>, HostId, HostId) -> bool,
    ) -> Vec<(HostId, HostId)> {
        let (fabric, layout) = (self.fabric, &self.fabric.layout);
        let is_present =
            |host: &HostId| fabric.end(*host).is_some() && fabric.record.is_present(*host);
        let controller = fabric.network.controller.iter().map(|end| end.host).filter(is_present);
        let mut circles = HashMap::<HostId, Vec<HostId>>::new();
        let mut chosen = BTreeSet::new();
        for rival in blame.rivals.iter().filter(|rival| rival.margin < SETTLED_MARGIN) {
            let other = rival.part();
            let covers = |part: Option<&Part>, (a, b): &(HostId, HostId)| {
                part.is_some_and(|it| it.covers(layout, *a, *b))
            };
            let accusing =
                blame.pairs.iter().find(|pair| covers(other, pair)).unwrap_or(&blame.pairs[0]);
            let members = [Some(&blame.part), other]
                .into_iter()
                .flatten()
                .filter(|part| **part != Part::Network);
            // Hosts that only one of the two parts holds come first.
            let is_shared = |host: &HostId| {
                blame.part.holds(layout, *host) && other.is_some_and(|it| it.holds(layout, *host))
            };
            let members = members.flat_map(|part| {
                let (shared, own): (Vec<_>, Vec<_>) =
                    part.hosts(fabric).into_iter().filter(is_present).partition(is_shared);
                own.into_iter().take(2).chain(shared.into_iter().take(2))
            });
            let anchors: Vec<HostId> =
                [accusing.0, accusing.1].into_iter().filter(is_present).chain(members).collect();
            let mut pool = Vec::new();
            for &anchor in &anchors {
                let circle =
                    circles.entry(anchor).or_insert_with(|| self.witnesses(anchor, |_| true));
                let peers = circle.iter().chain(&anchors).copied().chain(controller.clone());
                pool.extend(
                    peers.filter(|peer| *peer != anchor).map(|peer| pair_key(anchor, peer)),
                );
                pool.extend(circle.windows(2).map(|two| pair_key(two[0], two[1])));
            }
            pool.sort_unstable();
            pool.dedup();
            pool.retain(|pair| {
                covers(Some(&blame.part), pair) != covers(other, pair)
                    && is_due(other, pair.0, pair.1)
            });
            // Prefer pairs that are already chosen, then the least suspect.
            pool.sort_by_key(|(a, b)| (!chosen.contains(&(*a, *b)), self.of(*a).min(self.of(*b))));
            let (own, others): (Vec<_>, Vec<_>) =
                pool.into_iter().partition(|pair| !covers(other, pair));
            chosen.extend(own.into_iter().take(DECIDERS).chain(others.into_iter().take(DECIDERS)));
        }
        chosen.into_iter().collect()
    }
}

/// Up to `most` hosts that together touch the most pairs. Both ends of a lone pair are suspects.
pub fn suspects(pairs: &[(HostId, HostId)], most: usize) -> Vec<HostId> {
    let (mut rest, mut chosen) = (pairs.to_vec(), Vec::new());
    while chosen.len() < most {
        let Some((host, pairs)) = commonest(rest.iter().flat_map(|(a, b)| [*a, *b])) else {
            break;
        };
        chosen.push(host);
        if pairs == 1 {
            chosen.extend(
                rest.iter()
                    .find(|(a, b)| *a == host || *b == host)
                    .map(|(a, b)| if *a == host { *b } else { *a }),
            );
        }
        rest.retain(|(a, b)| *a != host && *b != host);
    }
    chosen
}
