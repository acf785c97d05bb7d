//! The log-likelihood of the observations under a set of faulty parts, less the parts' costs.
//!
//! A trial passes only if every faulty part on its path lets it. Any pair may also have a fault of
//! its own, at a pair's cost, so one odd pair cannot overturn the rest.

use std::collections::BTreeMap;

use crate::infer::blame::Observation;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::statistics::Count;
use crate::model::thresholds::{
    COUNTEREXAMPLE_COST, CUT_PAIR_COST, FAINTEST_LOSS, PAIR_COST, PAUSE_COST, SETTLED_MARGIN,
};

/// The cap on the log-probability of passing, which keeps every score finite.
const NEARLY_ALWAYS: f64 = -1e-12;

pub struct Candidate {
    pub part: Part,
    pub side: Side,
    pub cost: f64,
    /// The observations whose path crosses the part.
    pub observations: Vec<usize>,
}

pub struct Score<'a> {
    pub observations: &'a [Observation],
    pub candidates: Vec<Candidate>,
    /// The faulty candidates, each with the logarithm of the share of trials that it lets pass.
    pub faulty: BTreeMap<usize, f64>,
    /// For each observation, the logarithm of the share of trials that its whole path lets pass.
    passing: Vec<f64>,
    symptom: Symptom,
    pair_cost: f64,
}

fn likelihood(count: Count, passing: f64) -> f64 {
    let failures = if count.lost > 0.0 {
        count.lost * (-passing.min(NEARLY_ALWAYS).exp_m1()).ln()
    } else {
        0.0
    };
    failures + (count.sent - count.lost) * passing
}

impl<'a> Score<'a> {
    pub fn new(observations: &'a [Observation], symptom: Symptom) -> Self {
        Self {
            passing: observations.iter().map(|it| (-it.chance).ln_1p()).collect(),
            symptom,
            pair_cost: if symptom == Symptom::NoEcho { CUT_PAIR_COST } else { PAIR_COST },
            candidates: Vec::new(),
            faulty: BTreeMap::new(),
            observations,
        }
    }

    /// A pair's score as a fault of its own, if it fails more often than its path explains.
    fn as_own_fault(&self, count: Count, passing: f64) -> Option<f64> {
        let own = (count.lost > 0.0).then(|| (-count.share()).ln_1p().max(-COUNTEREXAMPLE_COST))?;
        (own < passing).then(|| likelihood(count, own) - self.pair_cost)
    }

    /// A pair's score if it loses less than its path should, assuming that the loss had paused.
    fn in_a_pause(&self, count: Count, passing: f64) -> Option<f64> {
        let own = (self.symptom == Symptom::Loss).then(|| (-count.share()).ln_1p())?;
        (own > passing).then(|| likelihood(count, own) - PAUSE_COST)
    }

    fn value(&self, count: Count, passing: f64) -> f64 {
        let own =
            self.as_own_fault(count, passing).into_iter().chain(self.in_a_pause(count, passing));
        own.fold(likelihood(count, passing), f64::max)
    }

    /// The candidate's log pass rate that best explains what the faulty parts do not.
    pub fn fit(&self, candidate: &Candidate) -> f64 {
        if !matches!(self.symptom, Symptom::Loss | Symptom::Dropout) {
            return -COUNTEREXAMPLE_COST;
        }
        let was_paused = self.paused(candidate);
        // A path that already fails often says little about a slight extra fault: weigh it less.
        let refine = |rate: f64, _| {
            let (mut passed, mut expected) = (0.0, 0.0);
            for &place in candidate.observations.iter().filter(|place| !was_paused(**place)) {
                let (count, passing) = (self.observations[place].count, self.passing[place].exp());
                let weight = 1.0 / (1.0 - passing * (1.0 - rate));
                passed += weight * (count.sent - count.lost);
                expected += weight * count.sent * passing;
            }
            (1.0 - passed / expected.max(f64::MIN_POSITIVE)).clamp(FAINTEST_LOSS, 0.999)
        };
        (-(0..2).fold(0.1, refine)).ln_1p()
    }

    /// If most of a candidate's pairs lose heavily, a clean pair met a pause and is left out.
    fn paused(&self, candidate: &Candidate) -> impl Fn(usize) -> bool {
        let counts = candidate.observations.iter().map(|place| self.observations[*place].count);
        let lossy = counts.filter(|count| self.symptom == Symptom::Loss && count.lost > 0.0);
        let is_most = 2 * lossy.clone().count() > candidate.observations.len();
        let least = lossy.map(Count::share).reduce(f64::min).filter(|_| is_most).unwrap_or(0.0);
        move |place| {
            let count = self.observations[place].count;
            count.lost == 0.0 && count.sent * least > PAUSE_COST
        }
    }

    /// Whether a candidate can be ruled out on its own, since other faults only lower its gain.
    /// Never for loss, because a slight loss can hide under a heavy one.
    pub fn is_hopeless(&self, candidate: &Candidate) -> bool {
        self.symptom != Symptom::Loss
            && self.faulty.is_empty()
            && self.gain(candidate) < -SETTLED_MARGIN
    }

    /// What the score would gain if a candidate were faulty too.
    pub fn gain(&self, candidate: &Candidate) -> f64 {
        self.shift(candidate, self.fit(candidate)) - candidate.cost
    }

    fn shift(&self, candidate: &Candidate, by: f64) -> f64 {
        let change = |place: &usize| {
            let (count, passing) = (self.observations[*place].count, self.passing[*place]);
            self.value(count, passing + by) - self.value(count, passing)
        };
        candidate.observations.iter().map(change).sum()
    }

    /// Makes a candidate faulty or sound, and returns the change in score.
    pub fn set(&mut self, index: usize, passing: Option<f64>) -> f64 {
        let before = match passing {
            Some(passing) => self.faulty.insert(index, passing),
            None => self.faulty.remove(&index),
        };
        let (candidate, by) =
            (&self.candidates[index], passing.unwrap_or(0.0) - before.unwrap_or(0.0));
        let change = self.shift(candidate, by);
        candidate.observations.iter().for_each(|place| self.passing[*place] += by);
        change - candidate.cost * (f64::from(passing.is_some()) - f64::from(before.is_some()))
    }

    /// The observation is best explained by a fault of that pair alone. Paths through one part
    /// differ, and a fault may come and go, so it must fail ten times as often as the parts on its
    /// path account for.
    pub fn stands_alone(&self, place: usize) -> bool {
        let (count, passing) = (self.observations[place].count, self.passing[place]);
        let is_covered = passing < (-self.observations[place].chance).ln_1p() - FAINTEST_LOSS / 2.0;
        self.as_own_fault(count, passing).is_some_and(|own| own > likelihood(count, passing))
            && (!is_covered || count.share() > -10.0 * passing.exp_m1())
    }
}
