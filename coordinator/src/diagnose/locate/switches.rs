//! Blames a switch, or the way into it, when the fault follows its nodes.

use std::collections::BTreeSet;

use super::{Culprit, Graph, Side};
use crate::diagnose::view::View;
use crate::record::HostId;

/// A queue that comes and goes lets a pair through now and then: this many bad pairs outweigh a good one.
const BAD_PER_GOOD: usize = 20;

/// One host is below the switch and the other is not.
pub fn crosses(view: &View, switch: usize, a: HostId, b: HostId) -> bool {
    view.layout.chain(a).contains(&switch) != view.layout.chain(b).contains(&switch)
}

/// The shortest way between two hosts goes through the switch.
pub fn passes(view: &View, switch: usize, a: HostId, b: HostId) -> bool {
    let on_the_way_up = |host, other| {
        let chain = view.layout.chain(host);
        // Nothing is known of the way to a host that the topology leaves out, beyond the first switch.
        let height =
            if view.layout.chain(other).is_empty() { 0 } else { view.layout.distance(host, other) };
        chain.iter().take(height + 1).any(|above| *above == switch)
    };
    on_the_way_up(a, b) || on_the_way_up(b, a)
}

impl Graph<'_> {
    pub(super) fn blame_switches(&mut self) {
        loop {
            let layout = &self.view.layout;
            let switches: BTreeSet<usize> =
                self.involved().into_iter().flat_map(|host| layout.chain(host)).copied().collect();
            let uplinks = switches
                .iter()
                .map(|switch| (*switch, Culprit::Uplink { switch: *switch, or: None }));
            let boxes = switches.iter().map(|switch| (*switch, Culprit::Switch(*switch)));
            let mut fitting = Vec::new();
            for (switch, culprit) in uplinks.chain(boxes) {
                for &side in self.sides {
                    fitting.extend(
                        self.accounts_for(switch, &culprit, side)
                            .map(|edges| (culprit.clone(), side, edges)),
                    );
                }
            }
            // Among equals the first wins: an uplink before a whole switch, and the smaller before the larger.
            let Some((culprit, side, edges)) =
                fitting.iter().rev().max_by_key(|(_, _, edges)| edges.len())
            else {
                return;
            };
            let mut culprit = culprit.clone();
            if let Culprit::Uplink { switch, or } = &mut culprit {
                let is_apart = |other: usize| {
                    !layout.chain(layout.switches[*switch].members[0]).contains(&other)
                };
                *or = fitting.iter().find_map(|(twin, twin_side, same)| match twin {
                    Culprit::Uplink { switch: other, .. }
                        if same == edges && twin_side == side && is_apart(*other) =>
                    {
                        Some(*other)
                    }
                    _ => None,
                });
            }
            self.blame(culprit, *side, edges.clone());
        }
    }

    /// The open edges that `culprit` would account for, if the evidence fits it.
    fn accounts_for(
        &self,
        switch: usize,
        culprit: &Culprit,
        side: Side,
    ) -> Option<BTreeSet<usize>> {
        let (mut bad, mut good) = (BTreeSet::new(), 0);
        let (mut failing, mut clean, mut peers) = (0, 0, BTreeSet::new());
        for &member in &self.view.layout.switches[switch].members {
            let (mut fails, mut works) = (false, false);
            let passing = self
                .incident(member, side)
                .filter(|(_, edge)| culprit.covers(self.view, edge.from, edge.to));
            for (index, edge) in passing {
                if self.open.contains(&index) {
                    fails = true;
                    bad.insert(index);
                    peers.insert(edge.other(member));
                } else if !edge.bad {
                    works = true;
                    good += 1;
                }
            }
            failing += usize::from(fails);
            clean += usize::from(works && !fails);
        }
        let has_witnesses = failing >= 2 && peers.len() >= 2 && bad.len() >= 2;
        (has_witnesses && good * BAD_PER_GOOD <= bad.len() && clean * 10 <= failing).then_some(bad)
    }
}
