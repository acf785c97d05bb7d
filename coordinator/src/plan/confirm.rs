//! Confirms what the sweep hinted at, then tries each suspect against witnesses until its place is clear.

use std::collections::HashMap;

use super::sweep::at_offsets;
use super::witnesses::{Suspicion, all_pairs, suspects};
use super::{Round, close_look};
use crate::diagnose::Causes;
use crate::diagnose::evidence::Pair;
use crate::diagnose::locate::{Blame, Culprit};
use crate::diagnose::view::{Symptom, View, key};
use crate::record::{HostId, Purpose};

/// Hinted pairs that one host is in, in one round.
const HINTS_PER_HOST: usize = 3;
/// Suspects that are tried against witnesses in one round.
const SUSPECTS: usize = 8;
/// Up to this size, every node is tried against both ends of a bad pair to find a group's members.
const GROUP_SEARCH_NODES: usize = 128;

/// A way of looking closely at a pair.
pub struct Test {
    purpose: Purpose,
    /// What it can confirm.
    symptoms: &'static [Symptom],
    /// How strongly the first look at a pair hints at them; 0 for not at all.
    hint: fn(&View, &Pair) -> usize,
    /// The first look is proof enough that a pair is good.
    trusts_first_look: bool,
    pairs_per_round: usize,
}

pub const TESTS: &[Test] = &[
    Test {
        purpose: Purpose::Timing,
        symptoms: &[Symptom::Slow],
        hint: |view, pair| usize::from(pair.rtt_us.is_some_and(|rtt| rtt > view.slow_above_us)),
        trusts_first_look: true,
        pairs_per_round: 256,
    },
    Test {
        purpose: Purpose::Deep,
        symptoms: &[Symptom::Loss, Symptom::DeadFlows],
        hint: |_, pair| pair.stray_losses,
        trusts_first_look: false,
        pairs_per_round: 48,
    },
    Test {
        purpose: Purpose::FullSizeAgain,
        symptoms: &[Symptom::Oversize],
        hint: |_, pair| usize::from(pair.sizes.smallest_lost().is_some()),
        trusts_first_look: true,
        pairs_per_round: 256,
    },
];

impl Test {
    pub fn plan(&self, view: &View, causes: &Causes, number: usize, round: &mut Round) {
        let hinted = view.pairs.iter().map(|(ends, pair)| {
            (*ends, if pair.has_round_trip() { (self.hint)(view, pair) } else { 0 })
        });
        let hinted: Vec<_> = hinted.filter(|(_, hint)| *hint > 0).collect();
        if hinted.is_empty() {
            return;
        }
        let suspicion = Suspicion::new(view, hinted.iter().copied());
        let blames: Vec<&Blame> = causes.blames(view, self.symptoms).collect();

        let is_open = |(a, b): &(HostId, HostId)| {
            let is_explained =
                self.symptoms.iter().any(|symptom| causes.explain(view, *symptom, *a, *b));
            self.is_due(view, *a, *b)
                && !is_explained
                && !blames.iter().any(|blame| blame.culprit.covers(view, *a, *b))
        };
        let mut open: Vec<_> = hinted.iter().map(|(ends, _)| *ends).filter(is_open).collect();
        let weight = |(a, b): &(HostId, HostId)| suspicion.of(*a).max(suspicion.of(*b));
        open.sort_by_key(|ends| std::cmp::Reverse(weight(ends)));
        // One stray packet on two otherwise clean hosts is background noise, worth one round at most.
        open.retain(|ends| number == 0 || self.trusts_first_look || weight(ends).0 > 1);
        let mut load = HashMap::<HostId, usize>::new();
        open.retain(|(a, b)| {
            let has_room = [a, b]
                .iter()
                .all(|host| load.get(host).is_none_or(|pairs| *pairs < HINTS_PER_HOST));
            if has_room {
                [a, b].into_iter().for_each(|host| *load.entry(*host).or_insert(0) += 1);
            }
            has_room
        });
        open.truncate(self.pairs_per_round);

        open.extend(self.trials(view, &blames, &suspicion));
        open.extend(self.survey(view, &blames));
        for (a, b) in open {
            let order = close_look(view, a, b, self.purpose);
            // Lost full-size packets mean nothing until a small one has passed.
            if order.size > 0 && view.pair(a, b).is_none() {
                round.orders.push(close_look(view, a, b, Purpose::Reach));
            }
            round.orders.push(order);
        }
    }

    /// The pair has not had this test, and could show something in it.
    fn is_due(&self, view: &View, a: HostId, b: HostId) -> bool {
        view.pair(a, b).is_none_or(|pair| {
            let is_good = || {
                self.symptoms
                    .iter()
                    .all(|symptom| view.shows(*symptom, (a, b), pair) == Some(false))
            };
            pair.has_round_trip()
                && !pair.was_tested(self.purpose)
                && !(self.trusts_first_look && is_good())
        })
    }

    /// Pairs that could refute a blame or widen it. Witnesses are tried with each other too, to know that they are good.
    fn trials(
        &self,
        view: &View,
        blames: &[&Blame],
        suspicion: &Suspicion,
    ) -> Vec<(HostId, HostId)> {
        let accused = blames.iter().flat_map(|blame| match &blame.culprit {
            Culprit::Node { certain: true, .. } => Vec::new(),
            Culprit::Node { host, .. } => vec![*host],
            Culprit::Pairs(_) => suspects(&blame.pairs, SUSPECTS),
            _ => suspects(&blame.pairs, 2),
        });
        let accused: Vec<HostId> = accused.collect();
        let is_convicted = |host| {
            blames.iter().any(|blame| blame.culprit == Culprit::Node { host, certain: true })
        };
        let mut trials = Vec::new();
        let mut tried = 0;
        for &suspect in &accused {
            let is_usable = |host| {
                !is_convicted(host) && view.pair(suspect, host).is_none_or(Pair::has_round_trip)
            };
            let circle = [vec![suspect], suspicion.witnesses(suspect, is_usable)].concat();
            let before = trials.len();
            trials.extend(all_pairs(&circle).filter(|(a, b)| self.is_due(view, *a, *b)));
            tried += usize::from(trials.len() > before);
            if tried == SUSPECTS {
                break;
            }
        }
        // Without a topology, suspects that work with each other are a group behind one uplink.
        let lone = blames.iter().filter_map(|blame| {
            if let Culprit::Node { host, .. } = blame.culprit { Some(host) } else { None }
        });
        let unplaced: Vec<_> =
            lone.filter(|host| view.layout.leaf(*host).is_none()).take(5).collect();
        trials.extend(all_pairs(&unplaced).filter(|(a, b)| self.is_due(view, *a, *b)));
        if trials.is_empty() && view.network.ends.len() <= GROUP_SEARCH_NODES {
            let is_scattered = |blame: &&&Blame| {
                matches!(blame.culprit, Culprit::Pairs(_))
                    && suspects(&blame.pairs, 2).len() > 1
                    && blame.pairs.len() >= 4
            };
            if let Some((a, b)) =
                blames.iter().find(is_scattered).and_then(|blame| self.anchors(view, blame))
            {
                let others = view
                    .network
                    .hosts()
                    .filter(|host| view.works(*host) && *host != a && *host != b);
                trials.extend(
                    others
                        .flat_map(|host| [(host, a), (host, b)])
                        .filter(|(a, b)| self.is_due(view, *a, *b)),
                );
            }
        }
        trials
    }

    /// Without a topology, a fault that no node accounts for may be a rack's. Every node is then tried with
    /// the next two, its likeliest rack-mates, and with one far away, which loads all nodes evenly.
    fn survey(&self, view: &View, blames: &[&Blame]) -> Vec<(HostId, HostId)> {
        let vague = blames
            .iter()
            .filter(|blame| !matches!(blame.culprit, Culprit::Node { certain: true, .. }));
        let pairs: Vec<_> = vague.flat_map(|blame| blame.pairs.iter().copied()).collect();
        if !view.layout.switches.is_empty() || pairs.len() < 4 || suspects(&pairs, 2).len() < 2 {
            return Vec::new();
        }
        let ring: Vec<_> = view.network.hosts().filter(|host| view.works(*host)).collect();
        let pairs = at_offsets(&ring, [1, 2, ring.len() / 3]).into_iter();
        pairs.filter(|(a, b)| self.is_due(view, *a, *b)).map(|(a, b)| key(a, b)).collect()
    }

    /// The bad pair whose ends have been tried most, so that later rounds keep to it.
    fn anchors(&self, view: &View, blame: &Blame) -> Option<(HostId, HostId)> {
        let tested = view
            .pairs
            .iter()
            .filter(|(_, pair)| pair.was_tested(self.purpose))
            .map(|(ends, _)| (*ends, 1));
        let tested = Suspicion::new(view, tested);
        blame.pairs.iter().copied().max_by_key(|(a, b)| tested.of(*a).0.min(tested.of(*b).0))
    }
}
