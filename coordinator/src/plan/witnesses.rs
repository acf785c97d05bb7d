//! Picks suspects, and the peers to try them against.

use std::collections::{BTreeMap, HashMap};

use crate::diagnose::view::View;
use crate::record::HostId;

/// How much each host and leaf has had to do with a symptom. The calmest make the best witnesses.
pub struct Suspicion<'a> {
    view: &'a View<'a>,
    of_host: HashMap<HostId, usize>,
    of_leaf: HashMap<usize, usize>,
}

impl<'a> Suspicion<'a> {
    pub fn new(
        view: &'a View,
        weights: impl IntoIterator<Item = ((HostId, HostId), usize)>,
    ) -> Self {
        let (mut of_host, mut of_leaf) = (HashMap::new(), HashMap::new());
        for ((a, b), weight) in weights.into_iter().filter(|(_, weight)| *weight > 0) {
            for host in [a, b] {
                *of_host.entry(host).or_insert(0) += weight;
                if let Some(leaf) = view.layout.leaf(host) {
                    *of_leaf.entry(leaf).or_insert(0) += weight;
                }
            }
        }
        Self { view, of_host, of_leaf }
    }

    /// The host's own weight, then its leaf's.
    pub fn of(&self, host: HostId) -> (usize, usize) {
        let leaf = self.view.layout.leaf(host).and_then(|leaf| self.of_leaf.get(&leaf));
        (self.of_host.get(&host).copied().unwrap_or(0), leaf.copied().unwrap_or(0))
    }

    /// Two calm peers at each distance from `suspect`: in its leaf, under each switch above that, and beyond.
    pub fn witnesses(&self, suspect: HostId, is_usable: impl Fn(HostId) -> bool) -> Vec<HostId> {
        let (view, layout) = (self.view, &self.view.layout);
        let is_usable = |host: &HostId| {
            *host != suspect
                && view.works(*host)
                && view.record.is_present(*host)
                && is_usable(*host)
        };
        let mut rings = BTreeMap::<usize, Vec<HostId>>::new();
        for host in view.network.hosts().filter(is_usable) {
            rings.entry(layout.distance(suspect, host)).or_default().push(host);
        }
        let mut chosen = Vec::new();
        if layout.leaf(suspect).is_none() {
            chosen.extend(
                view.neighbours(suspect)
                    .into_iter()
                    .filter(|host| view.works(*host) && view.record.is_present(*host)),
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
            // From another leaf where there is one, so that a single uplink cannot spoil both.
            chosen.extend(rest.min_by_key(|host| (layout.are_mates(first, *host), calm(host))));
        }
        chosen
    }
}

/// Up to `most` hosts that between them touch the most pairs. Of a pair that stands alone, both ends are suspect.
pub fn suspects(pairs: &[(HostId, HostId)], most: usize) -> Vec<HostId> {
    let (mut rest, mut chosen) = (pairs.to_vec(), Vec::new());
    while chosen.len() < most {
        let Some((host, pairs)) =
            crate::networks::commonest(rest.iter().flat_map(|(a, b)| [*a, *b]))
        else {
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

/// Every pair of `hosts`.
pub fn all_pairs(hosts: &[HostId]) -> impl Iterator<Item = (HostId, HostId)> {
    hosts.iter().enumerate().flat_map(|(place, a)| hosts[place + 1..].iter().map(move |b| (*a, *b)))
}
