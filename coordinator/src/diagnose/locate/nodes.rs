//! Blames single nodes. A wrong answer here drains a healthy one, so every doubt counts.

use std::collections::BTreeSet;

use super::{Culprit, Graph, Side};
use crate::record::HostId;

/// Without a topology, more failures than this at once are taken to share a cause.
const COINCIDENCES: usize = 4;

impl Graph<'_> {
    /// Nodes that fail even with peers that no switch could separate them from.
    pub(super) fn blame_proven_nodes(&mut self, admits: &impl Fn(HostId) -> bool) {
        for &side in self.sides {
            let accused =
                self.involved().into_iter().filter(|host| self.witnesses(*host, side).len() >= 2);
            let (placed, unplaced): (Vec<_>, Vec<_>) =
                accused.partition(|host| self.view.layout.leaf(*host).is_some());
            let proven: Vec<_> =
                placed.into_iter().filter(|host| self.fails_inside_its_leaf(*host, side)).collect();
            for host in proven {
                self.blame(Culprit::Node { host, certain: true }, side, self.open_at(host, side));
            }
            let unplaced: Vec<_> =
                unplaced.into_iter().filter(|host| self.met_its_neighbours(*host)).collect();
            if unplaced.len() > COINCIDENCES {
                let edges: Vec<_> =
                    unplaced.iter().flat_map(|host| self.open_at(*host, side)).collect();
                self.blame(Culprit::Group(unplaced), side, edges);
                continue;
            }
            for &host in &unplaced {
                // Two that were never tried together may be a rack that is fine inside.
                let certain = admits(host)
                    || unplaced.iter().all(|other| *other == host || self.have_met(host, *other));
                self.blame(Culprit::Node { host, certain }, side, self.open_at(host, side));
            }
        }
    }

    /// Nodes that no switch accounts for, but that lack the last proof.
    pub(super) fn blame_other_nodes(&mut self, admits: &impl Fn(HostId) -> bool) {
        for &side in self.sides {
            for host in self.involved() {
                let accuser = |edge: &usize| !admits(self.edges[*edge].other(host));
                let certain = admits(host)
                    && !self.has_good_edge(host, side)
                    && self.open_at(host, side).iter().any(accuser);
                if certain || self.witnesses(host, side).len() >= 2 {
                    self.blame(Culprit::Node { host, certain }, side, self.open_at(host, side));
                }
            }
        }
    }

    /// The peers that fail with `host` and work with someone else; none if anyone works with `host`.
    fn witnesses(&self, host: HostId, side: Side) -> BTreeSet<HostId> {
        if self.has_good_edge(host, side) {
            return BTreeSet::new();
        }
        let peers = self.open_at(host, side).into_iter().map(|edge| self.edges[edge].other(host));
        peers.filter(|peer| self.has_good_edge(*peer, side.opposite())).collect()
    }

    fn fails_inside_its_leaf(&self, host: HostId, side: Side) -> bool {
        let layout = &self.view.layout;
        let is_alone = layout.leaf(host).is_some_and(|leaf| layout.switches[leaf].size == 1);
        is_alone
            || self.witnesses(host, side).iter().any(|witness| layout.are_mates(host, *witness))
    }

    fn met_its_neighbours(&self, host: HostId) -> bool {
        let is_usable =
            |other: &HostId| self.view.works(*other) && self.view.record.is_present(*other);
        self.view
            .neighbours(host)
            .into_iter()
            .filter(is_usable)
            .all(|other| self.have_met(host, other))
    }

    fn have_met(&self, host: HostId, other: HostId) -> bool {
        self.incident(host, Side::Both).any(|(_, edge)| edge.other(host) == other)
    }
}
