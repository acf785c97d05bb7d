//! Chooses the few peers that a node is checked against.

use std::collections::{HashMap, HashSet};

use crate::topology::Span;

/// With seven witnesses, a job of eight has every pair probed, and five healthy
/// ones outvote an odd one.
pub const WITNESSES: usize = 7;
/// Two are enough to tell a node from its leaf's uplink; the third is a spare.
const LEAF_MATES: usize = 3;

/// The leaf of each node.
pub struct Leaves<'a>(HashMap<&'a str, usize>);

impl<'a> Leaves<'a> {
    pub fn new(spans: &'a [Span]) -> Self {
        let leaves = spans.iter().enumerate().filter(|(_, span)| span.level == 0);
        Self(
            leaves
                .flat_map(|(leaf, span)| span.nodes.iter().map(move |node| (node.as_str(), leaf)))
                .collect(),
        )
    }

    /// Up to `most` of `pool`: some from the node's leaf, or next to it, and
    /// the rest spread evenly.
    ///
    /// Each node starts from its own place in the pool, so that no node is everyone's witness.
    pub fn witnesses<'p>(&self, node: &str, pool: &'p [String], most: usize) -> Vec<&'p String> {
        let place = pool.iter().position(|name| name == node).unwrap_or(0);
        let ring: Vec<&String> =
            pool[place..].iter().chain(&pool[..place]).filter(|name| *name != node).collect();
        let leaf = self.0.get(node);
        let mut near: Vec<&String> = ring
            .iter()
            .copied()
            .filter(|name| leaf.is_some() && self.0.get(name.as_str()) == leaf)
            .take(LEAF_MATES)
            .collect();
        if leaf.is_none() {
            near.extend(ring.first().into_iter().chain(ring.last()));
        }
        let step = (ring.len() / (most.saturating_sub(near.len()) + 1)).max(1);
        let spread = ring.iter().skip(step).step_by(step).chain(&ring).copied();
        let mut seen = HashSet::new();
        near.into_iter().chain(spread).filter(|name| seen.insert(*name)).take(most).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes(count: usize) -> Vec<String> {
        (0..count).map(|number| format!("n{number}")).collect()
    }

    #[test]
    fn every_node_gets_its_witnesses_and_none_is_asked_by_many() {
        for count in [2, 3, 8, 9, 17, 100, 1000] {
            let pool = nodes(count);
            let spans: Vec<_> = pool
                .chunks(16)
                .map(|nodes| Span { name: String::new(), level: 0, nodes: nodes.to_vec() })
                .collect();
            for leaves in [Leaves::new(&spans), Leaves::new(&[])] {
                let mut asked = HashMap::<&String, usize>::new();
                for node in &pool {
                    let witnesses = leaves.witnesses(node, &pool, WITNESSES);
                    assert_eq!(witnesses.len(), WITNESSES.min(count - 1));
                    assert!(!witnesses.contains(&node));
                    witnesses
                        .into_iter()
                        .for_each(|witness| *asked.entry(witness).or_default() += 1);
                }
                assert!(asked.values().all(|times| *times <= 2 * WITNESSES), "{count}: {asked:?}");
            }
        }
    }
}
