//! What the mesh knows of each pair. Both ends report, and one that was cut off reports late.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::localise::localise;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, NetId};
use tokio::time::Instant;

/// A network, and whether it is probed over RDMA.
pub type Plane = (bool, NetId);
type Ends = (HostId, HostId);

#[derive(Clone, Copy)]
struct State {
    works: bool,
    /// When it changed, unless a check has seen it so.
    since: Option<Instant>,
}

#[derive(Default)]
pub struct Pairs {
    states: BTreeMap<Plane, BTreeMap<Ends, State>>,
    /// When a path of each host last came back. An older cut of that host is over, or soon reported so.
    recovered: BTreeMap<(Plane, HostId), Instant>,
    /// When each host's latest report came.
    pub last_heard: BTreeMap<HostId, Instant>,
    /// An agent that has stopped answers no probe, and that is no cut.
    pub stopped: BTreeSet<HostId>,
}

pub struct Cut {
    pub blame: Blame,
    pub since: Instant,
    /// Nothing is heard of these hosts on any network, so their agents may merely have died.
    pub is_in_doubt: bool,
}

impl Pairs {
    pub fn add(&mut self, plane: Plane, ends: Ends, works: bool) {
        self.states.entry(plane).or_default().insert(ends, State { works, since: None });
    }

    /// Takes one end's report, and returns whether it is news.
    pub fn report(&mut self, plane: Plane, ends: Ends, works: bool, at: Instant) -> bool {
        let state = self.states.get_mut(&plane).and_then(|it| it.get_mut(&ends));
        let Some(state) = state.filter(|it| it.works != works && it.since < Some(at)) else {
            return false;
        };
        *state = State { works, since: Some(at) };
        for host in [ends.0, ends.1].into_iter().filter(|_| works) {
            let last = self.recovered.entry((plane, host)).or_insert(at);
            *last = at.max(*last);
        }
        true
    }

    /// The earliest time, from `from` on, at which a pair that works now came back.
    pub fn first_recovery(&self, from: Instant) -> Option<Instant> {
        let working = self.states.values().flat_map(BTreeMap::values).filter(|it| it.works);
        working.filter_map(|it| it.since).filter(|since| *since >= from).min()
    }

    /// A check has seen the pairs as they are.
    pub fn settle(&mut self) {
        self.states.values_mut().flatten().for_each(|(_, state)| state.since = None);
    }

    pub fn agree_with(&self, other: &Self) -> bool {
        self.stopped.is_empty() && self.all().eq(other.all())
    }

    fn all(&self) -> impl Iterator<Item = (Plane, Ends, bool)> {
        self.states
            .iter()
            .flat_map(|(plane, pairs)| pairs.iter().map(|(ends, it)| (*plane, *ends, it.works)))
    }

    /// Whether traffic has come back to the place of a cut.
    pub fn is_mended(&self, cut: &Cut) -> bool {
        let pairs = self.states.get(&(cut.blame.symptom.is_over_rdma(), cut.blame.net));
        cut.blame
            .pairs
            .iter()
            .any(|ends| pairs.and_then(|it| it.get(ends)).is_some_and(|it| it.works))
    }

    fn cut_since(&self, plane: Plane, (a, b): Ends, state: State) -> Option<Instant> {
        let stands = |since: &Instant, host| {
            !self.stopped.contains(&host)
                && self.recovered.get(&(plane, host)).is_none_or(|it| it < since)
        };
        state.since.filter(|since| !state.works && stands(since, a) && stands(since, b))
    }

    /// The hosts that have not reported a cut of their own: they are dead, or cut off from the watch.
    fn mute(&self) -> BTreeSet<HostId> {
        let cut = self.states.iter().flat_map(|(plane, pairs)| {
            pairs.iter().filter_map(|(ends, it)| Some((*ends, self.cut_since(*plane, *ends, *it)?)))
        });
        cut.flat_map(|((a, b), since)| [(a, since), (b, since)])
            .filter(|(host, since)| self.last_heard.get(host) < Some(since))
            .map(|(host, _)| host)
            .collect()
    }

    /// The parts that explain the pairs that were cut since the last check.
    pub fn cuts(&self, evidence: &Evidence) -> Vec<Cut> {
        // A pair of hosts that are both mute only seems to work.
        let mute = self.mute();
        let is_witnessed = |(a, b): &Ends| !(mute.contains(a) && mute.contains(b));
        let working = self.all().filter(|(_, ends, works)| *works && is_witnessed(ends));
        let heard: BTreeSet<HostId> = working.flat_map(|(_, (a, b), _)| [a, b]).collect();
        let mut cuts = Vec::<Cut>::new();
        for (&plane @ (is_rdma, net), pairs) in &self.states {
            let since = |ends: &Ends| self.cut_since(plane, *ends, *pairs.get(ends)?);
            if !pairs.keys().any(|ends| since(ends).is_some()) {
                continue;
            }
            let decided = pairs
                .iter()
                .filter(|(ends, it)| since(ends).is_some() || it.works && is_witnessed(ends));
            let observations: Vec<_> = decided
                .map(|(ends, it)| Observation::of(*ends, !it.works, Span::default()))
                .collect();
            let (fabric, symptom) = (
                evidence.fabric(net),
                if is_rdma { Symptom::RdmaSilence } else { Symptom::NoEcho },
            );
            for blame in localise(fabric, Symptom::NoEcho, &observations) {
                let is_known = cuts.iter().any(|it| {
                    it.blame.part == blame.part && fabric.on_same_cables.contains(&it.blame.net)
                });
                if let Some(since) =
                    blame.pairs.iter().filter_map(since).min().filter(|_| !is_known)
                {
                    let is_in_doubt =
                        blame.pairs.iter().all(|(a, b)| !heard.contains(a) || !heard.contains(b));
                    cuts.push(Cut { blame: Blame { symptom, ..blame }, since, is_in_doubt });
                }
            }
        }
        cuts
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use netcheck_core::infer::part::Part;
    use netcheck_core::model::testing::{interface, record_of};

    use super::*;

    const PLANE: Plane = (false, NetId(0));

    #[test]
    fn a_late_report_brings_no_cut_back_and_a_silent_host_is_in_doubt() {
        let record = record_of(5, |n| vec![interface("eth0", &[&format!("10.0.0.{n}/24")])]);
        let (evidence, start, mut pairs) =
            (Evidence::new(&record), Instant::now(), Pairs::default());
        let (at, ends) =
            (|seconds| start + Duration::from_secs(seconds), |a, b| (HostId(a), HostId(b)));
        (0..5).for_each(|a| (a + 1..5).for_each(|b| pairs.add(PLANE, ends(a, b), true)));

        assert!((1..5).all(|peer| pairs.report(PLANE, ends(0, peer), false, at(1))));
        let cuts = pairs.cuts(&evidence);
        assert!(
            cuts.len() == 1
                && cuts[0].is_in_doubt
                && cuts[0].since == at(1)
                && !pairs.is_mended(&cuts[0])
        );

        assert!(pairs.report(PLANE, ends(0, 1), true, at(3)));
        assert!(!pairs.report(PLANE, ends(0, 1), false, at(1)));
        assert!(pairs.is_mended(&cuts[0]) && pairs.cuts(&evidence).is_empty());

        assert!(pairs.report(PLANE, ends(0, 2), true, at(4)));
        let recoveries = [1, 3, 5].map(|from| pairs.first_recovery(at(from)));
        assert_eq!(recoveries, [Some(at(3)), Some(at(3)), None]);
    }

    #[test]
    fn two_hosts_that_cannot_report_are_two_cuts_in_doubt_and_no_split() {
        let record = record_of(6, |n| vec![interface("eth0", &[&format!("10.0.0.{n}/24")])]);
        let (now, mut pairs) = (Instant::now(), Pairs::default());
        (0..6)
            .for_each(|a| (a + 1..6).for_each(|b| pairs.add(PLANE, (HostId(a), HostId(b)), true)));
        for peer in (2..6).map(HostId) {
            pairs.last_heard.insert(peer, now);
            assert!((0..2).all(|cut| pairs.report(PLANE, (HostId(cut), peer), false, now)));
        }
        let cuts = pairs.cuts(&Evidence::new(&record));
        assert!(cuts.iter().all(|it| it.is_in_doubt), "two dead agents vouch for each other");
        let parts: BTreeSet<_> = cuts.into_iter().map(|it| it.blame.part).collect();
        assert_eq!(parts, [0, 1].map(|host| Part::Port(HostId(host))).into());
    }
}
