//! The few statistics that diagnosis needs.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, RangeInclusive};

use super::thresholds::STANDARD_ERRORS;

/// The value that `share` of `values` do not exceed.
pub fn quantile<T: Ord + Copy>(values: &mut [T], share: f64) -> Option<T> {
    let rank = ((values.len() as f64 * share).ceil() as usize).max(1) - 1;
    (rank < values.len()).then(|| *values.select_nth_unstable(rank).1)
}

/// The commonest of some values, and how often it occurs. Ties go to the least.
pub fn commonest<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts.into_iter().rev().max_by_key(|(_, count)| *count)
}

/// Packets sent and lost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub sent: f64,
    pub lost: f64,
}

impl Count {
    pub fn new(sent: usize, lost: usize) -> Self {
        Self { sent: sent as f64, lost: lost as f64 }
    }

    pub fn share(self) -> f64 {
        if self.sent > 0.0 { self.lost / self.sent } else { 0.0 }
    }

    /// The effective count when packets are lost `burst` at a time: each burst is one event.
    pub fn in_bursts_of(self, burst: f64) -> Self {
        Self { sent: self.sent / burst, lost: self.lost / burst }
    }

    /// Where the true share lies, by Wilson's score interval.
    pub fn bounds(self) -> RangeInclusive<f64> {
        let square = STANDARD_ERRORS * STANDARD_ERRORS;
        let centre = self.lost + square / 2.0;
        let spread = STANDARD_ERRORS * (self.lost * (1.0 - self.share()) + square / 4.0).sqrt();
        (centre - spread) / (self.sent + square)..=(centre + spread) / (self.sent + square)
    }

    /// A threshold is passed when the lower end of the estimate passes it.
    pub fn passes(self, percent: f64) -> bool {
        100.0 * self.bounds().start() >= percent
    }

    /// The natural logarithm of the odds against a true share no higher than the threshold.
    pub fn odds_above(self, percent: f64) -> f64 {
        let (share, line) = (self.share().min(0.999), percent / 100.0);
        if share <= line {
            return 0.0;
        }
        self.lost * (share / line).ln()
            + (self.sent - self.lost) * ((1.0 - share) / (1.0 - line)).ln()
    }

    /// Whether more packets could still put the share on either side of the threshold.
    pub fn straddles(self, percent: f64) -> bool {
        self.bounds().contains(&(percent / 100.0))
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { sent: self.sent + other.sent, lost: self.lost + other.lost }
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Self::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn less_evidence_never_passes_a_threshold_sooner() {
        let passes = |sent: usize, percent| Count::new(sent, sent * percent / 100).passes(3.0);
        assert!([100, 400, 10_000].iter().all(|sent| !passes(*sent, 2)));
        assert!(!passes(100, 5) && passes(2000, 5));
    }

    #[test]
    fn loss_in_bursts_proves_less() {
        let count = Count::new(1000, 60);
        assert!(count.passes(3.0) && !count.in_bursts_of(20.0).passes(3.0));
    }
}
