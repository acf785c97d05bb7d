//! A cause: what was observed, and the other explanations that fit it.

use std::ops::{Deref, DerefMut};

use super::blame::Rival;
use super::observed::Observed;
use super::part::Part;
use crate::model::thresholds::CANDIDATE_MARGIN;

#[derive(Clone, Debug)]
pub struct Cause {
    pub observed: Observed,
    /// Other explanations, the closest first. If empty, nothing has been ruled out.
    pub rivals: Vec<Rival>,
    /// Causes in the same place that only follow from this one.
    pub consequences: Vec<Cause>,
}

impl From<Observed> for Cause {
    fn from(observed: Observed) -> Self {
        Self { observed, rivals: Vec::new(), consequences: Vec::new() }
    }
}

impl Deref for Cause {
    type Target = Observed;

    fn deref(&self) -> &Observed {
        &self.observed
    }
}

impl DerefMut for Cause {
    fn deref_mut(&mut self) -> &mut Observed {
        &mut self.observed
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.fault.identity() == other.fault.identity()
            && (self.kind, self.severity, &self.hosts, &self.switches, &self.nets)
                == (other.kind, other.severity, &other.hosts, &other.switches, &other.nets)
    }
}

impl Cause {
    /// The margin over the closest rival.
    pub fn margin(&self) -> f64 {
        self.rivals.first().map_or(0.0, |rival| rival.margin)
    }

    /// The rivals that the evidence does not rule out.
    pub fn candidates(&self) -> impl Iterator<Item = &Rival> {
        self.rivals.iter().filter(|rival| rival.margin < CANDIDATE_MARGIN)
    }

    /// The cause names one node, and a peer under the same leaf could rule out the leaf's uplink.
    pub fn needs_leaf_witness(&self) -> bool {
        self.blames.first().is_some_and(|blame| matches!(blame.part, Part::Port(_)))
            && self.candidates().any(|rival| matches!(rival.part(), Some(Part::Uplink(_))))
    }
}
