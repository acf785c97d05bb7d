//! Confirms what the sweep hinted at, then tests the pairs on which the best explanations differ.

use std::collections::HashMap;

use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::pair::Pair;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::{HostId, Purpose};

use crate::session::order::{Round, close_look};

/// The most suspect pairs that one host is in, in one round.
const HINTS_PER_HOST: usize = 3;
/// The most blames that are tested against their rivals in one round.
const BLAMES: usize = 16;
/// Up to this size, every node is tried against a hidden uplink to find those behind it.
const CENSUS_NODES: usize = 1024;
/// The most nodes that are tried against one host, or for one known uplink.
const CENSUS_PAIRS: usize = 128;

/// One kind of retest for a suspect pair.
pub struct Test {
    purpose: Purpose,
    /// The symptoms that it can confirm.
    symptoms: &'static [Symptom],
    /// How strongly the first look at a pair suggests those symptoms; 0 for not at all.
    hint: fn(&Fabric, &Pair) -> usize,
    /// A good first look is enough to clear a pair.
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
        // One stray packet on two otherwise clean hosts is background noise,
        // worth one round at most.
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

        // Another fault on the path would spoil the test, unless the rival explains that one too.
        let tells = |blame: &Blame, rival: Option<&Part>, a: HostId, b: HostId| {
            let is_others = |other: &&Blame| {
                other.part != blame.part
                    && other.symptom == blame.symptom
                    && other.part.covers(&fabric.layout, a, b)
            };
            let joins_both = matches!(
                rival,
                Some(part @ Part::HiddenUplink(_)) if !part.covers(&fabric.layout, a, b)
            );
            self.is_due(fabric, a, b)
                && !causes.explain(fabric, blame.symptom, a, b)
                && (joins_both || !blames.iter().any(is_others))
        };
        let further = blames.iter().map(|blame| {
            let mut pairs = suspicion.deciders(blame, |rival, a, b| tells(blame, rival, a, b));
            pairs.extend(self.census(fabric, blame, &suspicion));
            // Retest a lossy pair too: a clean test means something only while the loss goes on.
            pairs.extend(
                blame.pairs.first().filter(|_| blame.symptom == Symptom::Loss && !pairs.is_empty()),
            );
            pairs
        });
        open.extend(further.filter(|pairs| !pairs.is_empty()).take(BLAMES).flatten());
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

    /// Pairs that show which nodes are behind a fault.
    /// Only suspect pairs were tested so far, and the topology can be wrong.
    fn census(
        &self,
        fabric: &Fabric,
        blame: &Blame,
        suspicion: &Suspicion,
    ) -> Vec<(HostId, HostId)> {
        let is_tested = |a: HostId, b: HostId| {
            let pair = fabric.pair(a, b);
            pair.is_some_and(|pair| {
                pair.was_tested(self.purpose) || fabric.shows(blame.symptom, (a, b), pair).is_some()
            })
        };
        let nodes = || {
            fabric
                .network
                .hosts()
                .filter(|host| fabric.works(*host) && fabric.record.is_present(*host))
        };
        let holds = |host: &HostId| blame.part.holds(&fabric.layout, *host);
        // Pairs each of `hosts` with one of `peers`, in rotation, unless it has
        // been tried with one.
        let against = |hosts: Vec<HostId>, peers: Vec<HostId>| -> Vec<_> {
            let with_peer = |(turn, host): (usize, HostId)| {
                let peers = peers.iter().cycle().skip(turn % peers.len().max(1)).take(peers.len());
                peers.map(|peer| (host, *peer)).find(|(a, b)| a != b && self.is_due(fabric, *a, *b))
            };
            hosts
                .into_iter()
                .filter(|host| !peers.iter().any(|peer| is_tested(*host, *peer)))
                .enumerate()
                .filter_map(with_peer)
                .collect()
        };
        let (inside, mut outside): (Vec<_>, Vec<_>) = match &blame.part {
            Part::Port(_) => return Vec::new(),
            Part::Pairs(pairs) if pairs.len() < 3 => return Vec::new(),
            _ => nodes().partition(holds),
        };
        match &blame.part {
            Part::HiddenUplink(_) | Part::Uplink(_) if inside.len() <= CENSUS_PAIRS => {
                let is_unlisted =
                    matches!(blame.part, Part::HiddenUplink(_)) && outside.len() <= CENSUS_NODES;
                let mut pairs =
                    if is_unlisted { against(outside.clone(), inside.clone()) } else { Vec::new() };
                outside.retain(|host| suspicion.of(*host).0 <= inside.len());
                pairs.extend(against(inside, outside));
                pairs
            }
            Part::HiddenUplink(_) | Part::Uplink(_) => Vec::new(),
            // Try nodes against one host: all that work with it are on its side of a cut.
            _ => {
                let hub = nodes().min_by_key(|host| suspicion.of(*host));
                let step = fabric.network.ends.len().div_ceil(CENSUS_PAIRS);
                against(nodes().step_by(step).collect(), hub.into_iter().collect())
            }
        }
    }
}
