//! Faults of links with low bandwidth.

use crate::infer::part::Part;
use crate::model::Transfer;
use crate::model::thresholds::BANDWIDTH_SHARES;

#[derive(Clone, Debug)]
pub struct LowBandwidth {
    pub part: Part,
    /// The rate of the slower direction.
    pub rate: Rate<()>,
    pub is_bidirectional: bool,
}

/// One direction of a host or of a leaf.
#[derive(Clone, Copy, Debug)]
pub struct Rate<U> {
    pub unit: U,
    pub is_inbound: bool,
    pub mbit: f64,
    /// The rate of its hardware class; `None` if the class has too few members to compare.
    pub expected: Option<f64>,
    /// The fastest transfer.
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
