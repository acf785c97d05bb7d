//! Confirms what the sweep hinted at, then tests the pairs on which the best explanations differ.

use std::collections::HashMap;

use crate::infer::blame::Blame;
use crate::infer::causes::Causes;
use crate::infer::evidence::Fabric;
use crate::infer::pair::Pair;
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::infer::witnesses::Suspicion;
use crate::model::{HostId, Purpose};
use crate::session::order::{Round, close_look};

/// Hinted pairs that one host is in, in one round.
const HINTS_PER_HOST: usize = 3;
/// Blames that are told from their rivals in one round.
const BLAMES: usize = 16;
/// Up to this size, every node is tried against a hidden uplink to find those behind it.
const CENSUS_NODES: usize = 1024;

/// A way of looking closely at a pair.
pub struct Test {
    purpose: Purpose,
    /// What it can confirm.
    symptoms: &'static [Symptom],
    /// How strongly the first look at a pair hints at them; 0 for not at all.
    hint: fn(&Fabric, &Pair) -> usize,
    /// The first look is proof enough that a pair is good.
    trusts_first_look: bool,
    pairs_per_round: usize,
}

pub const TESTS: &[Test] = &[
    Test {
        purpose: Purpose::Timing,
        symptoms: &[Symptom::Slow],
        hint: |fabric, pair| usize::from(pair.rtt_us.is_some_and(|rtt| rtt > fabric.slow_above_us)),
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
    pub fn plan(&self, fabric: &Fabric, causes: &Causes, number: usize, round: &mut Round) {
        let hinted = fabric.pairs.iter().map(|(ends, pair)| {
            (*ends, if pair.has_round_trip() { (self.hint)(fabric, pair) } else { 0 })
        });
        let hinted: Vec<_> = hinted.filter(|(_, hint)| *hint > 0).collect();
        if hinted.is_empty() {
            return;
        }
        let suspicion = Suspicion::new(fabric, hinted.iter().copied());
        let blames: Vec<&Blame> =
            causes.blames(fabric.net, self.symptoms).map(|(_, blame)| blame).collect();

        let is_open = |(a, b): &(HostId, HostId)| {
            let is_explained =
                self.symptoms.iter().any(|symptom| causes.explain(fabric, *symptom, *a, *b));
            self.is_due(fabric, *a, *b)
                && !is_explained
                && !blames.iter().any(|blame| blame.part.covers(&fabric.layout, *a, *b))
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

        let tells = |blame: &Blame, a: HostId, b: HostId| {
            let is_others = |other: &&Blame| {
                other.part != blame.part
                    && other.symptom == blame.symptom
                    && other.part.covers(&fabric.layout, a, b)
            };
            // Only a rival that joins two blames can be told from them on a pair that passes both.
            let joins = || {
                blame.part.covers(&fabric.layout, a, b) && blame.rivals.iter().any(|it| matches!(it.part(), Some(part @ Part::HiddenUplink(_)) if part.holds(&fabric.layout, a) && part.holds(&fabric.layout, b)))
            };
            self.is_due(fabric, a, b)
                && !causes.explain(fabric, blame.symptom, a, b)
                && (!blames.iter().any(is_others) || joins())
        };
        let deciders =
            blames.iter().map(|blame| suspicion.deciders(blame, |a, b| tells(blame, a, b)));
        open.extend(deciders.filter(|pairs| !pairs.is_empty()).take(BLAMES).flatten());
        open.extend(blames.iter().flat_map(|blame| self.census(fabric, blame)));
        round.orders.extend(open.into_iter().map(|(a, b)| close_look(fabric, a, b, self.purpose)));
    }

    /// The pair has not had this test, and could show something in it.
    fn is_due(&self, fabric: &Fabric, a: HostId, b: HostId) -> bool {
        fabric.pair(a, b).is_none_or(|pair| {
            let is_good = || {
                self.symptoms
                    .iter()
                    .all(|symptom| fabric.shows(*symptom, (a, b), pair) == Some(false))
            };
            pair.has_round_trip()
                && pair.outage().is_none()
                && !pair.was_tested(self.purpose)
                && !(self.trusts_first_look && is_good())
        })
    }

    /// A node that works with one behind a hidden uplink is behind it too, and one that does not is not.
    fn census(&self, fabric: &Fabric, blame: &Blame) -> Vec<(HostId, HostId)> {
        let (Part::HiddenUplink(members), ..=CENSUS_NODES) =
            (&blame.part, fabric.network.ends.len())
        else {
            return Vec::new();
        };
        let is_placed = |host: HostId| {
            members.iter().any(|member| {
                let pair = fabric.pair(host, *member);
                pair.is_some_and(|pair| {
                    pair.was_tested(self.purpose)
                        || fabric.shows(blame.symptom, (host, *member), pair).is_some()
                })
            })
        };
        let others = fabric
            .network
            .hosts()
            .filter(|host| fabric.works(*host) && !members.contains(host) && !is_placed(*host));
        let with_member = |host: HostId| {
            let turn = members.iter().cycle().skip(host % members.len()).take(members.len());
            turn.map(|member| (host, *member)).find(|(a, b)| self.is_due(fabric, *a, *b))
        };
        others.filter_map(with_member).collect()
    }
}
