//! Faults of links that carry too little.

use crate::infer::part::Part;
use crate::model::Transfer;
use crate::model::thresholds::BANDWIDTH_SHARES;

#[derive(Clone, Debug)]
pub struct LowBandwidth {
    pub part: Part,
    /// Its slower direction.
    pub rate: Rate,
    pub is_bidirectional: bool,
}

/// A host, or a leaf by its place in the layout.
pub type Unit = usize;

/// One direction of one unit.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub unit: Unit,
    pub is_inbound: bool,
    pub mbit: f64,
    /// `None` without enough of its like.
    pub expected: Option<f64>,
    /// The transfer that did best.
    pub best: Transfer,
    pub was_retested: bool,
}

impl Rate {
    pub fn share(&self) -> f64 {
        self.expected.map_or(1.0, |expected| self.mbit / expected)
    }

    pub fn is_slow(&self) -> bool {
        self.share() < BANDWIDTH_SHARES[0]
    }
}
