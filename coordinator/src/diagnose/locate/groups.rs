//! Blames groups that work among themselves and not with the rest, where no known switch fits.

use std::collections::BTreeSet;

use super::{Culprit, Graph, Side};
use crate::record::HostId;

/// A network in more pieces than this is one finding, not one for each.
const PIECES: usize = 3;

impl Graph<'_> {
    pub(super) fn blame_groups(&mut self) {
        // Islands mean nothing until nearly every node has been tried with someone.
        let candidates = self.view.network.hosts().filter(|host| self.view.works(*host));
        if self.open.is_empty() || self.at.len() * 10 < candidates.count() * 9 {
            return;
        }
        let mut islands = self.islands();
        // Of equal halves, the one with the job's first node counts as the mainland.
        islands.sort_by_key(|island| std::cmp::Reverse(island.len()));
        let mut groups: Vec<_> =
            islands.into_iter().skip(1).filter(|island| self.is_cut_off(island)).collect();
        if groups.len() > PIECES {
            groups = vec![groups.into_iter().flatten().collect()];
        }
        for group in groups {
            let edges = self.leaving(&group);
            self.blame(Culprit::Group(group.into_iter().collect()), Side::Both, edges);
        }
    }

    /// The sets of hosts that good edges hold together.
    fn islands(&self) -> Vec<BTreeSet<HostId>> {
        let mut unseen: BTreeSet<HostId> = self.at.keys().copied().collect();
        let mut islands = Vec::new();
        while let Some(first) = unseen.pop_first() {
            let (mut island, mut frontier) = (BTreeSet::new(), vec![first]);
            while let Some(host) = frontier.pop() {
                island.insert(host);
                let joined = self
                    .incident(host, Side::Both)
                    .filter(|(_, edge)| !edge.bad)
                    .map(|(_, edge)| edge.other(host));
                frontier.extend(joined.filter(|other| unseen.remove(other)));
            }
            islands.push(island);
        }
        islands
    }

    fn leaving(&self, island: &BTreeSet<HostId>) -> Vec<usize> {
        let edges = island.iter().flat_map(|host| self.open_at(*host, Side::Both));
        edges
            .filter(|edge| {
                island.contains(&self.edges[*edge].from) != island.contains(&self.edges[*edge].to)
            })
            .collect()
    }

    fn is_cut_off(&self, island: &BTreeSet<HostId>) -> bool {
        let ends: BTreeSet<HostId> = self
            .leaving(island)
            .into_iter()
            .flat_map(|edge| [self.edges[edge].from, self.edges[edge].to])
            .collect();
        let inside = ends.intersection(island).count();
        inside >= 2 && ends.len() - inside >= 2
    }
}
