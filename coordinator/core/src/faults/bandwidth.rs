//! Faults of links that carry too little.

use crate::infer::part::Part;
use crate::model::Transfer;
use crate::model::thresholds::BANDWIDTH_SHARES;

#[derive(Clone, Debug)]
pub struct LowBandwidth {
    pub part: Part,
    /// Its slower direction.
    pub rate: Rate<()>,
    pub is_bidirectional: bool,
}

/// One direction of a host or of a leaf.
#[derive(Clone, Copy, Debug)]
pub struct Rate<U> {
    pub unit: U,
    pub is_inbound: bool,
    pub mbit: f64,
    /// `None` without enough of its like.
    pub expected: Option<f64>,
    /// The transfer that did best.
    pub best: Transfer,
    pub was_retested: bool,
}

impl<U> Rate<U> {
    pub fn without_unit(self) -> Rate<()> {
        let Self { is_inbound, mbit, expected, best, was_retested, .. } = self;
        Rate { unit: (), is_inbound, mbit, expected, best, was_retested }
    }

    pub fn share(&self) -> f64 {
        self.expected.map_or(1.0, |expected| self.mbit / expected)
    }

    pub fn is_slow(&self) -> bool {
        self.share() < BANDWIDTH_SHARES[0]
    }
}
