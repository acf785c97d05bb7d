//! What every probe is to the check. All of it is pure: IO happens when a returned step is run.

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule};

use crate::job::Job;
use crate::session::Step;

pub trait Probe {
    /// The causes that it can name.
    fn rules(&self) -> &'static [Rule];

    /// What it sends to a cluster that may well be healthy.
    fn first_look(&self, _job: &Job, _known: &Diagnosis) -> Option<Step> {
        None
    }

    /// What would settle the doubts that are left. `round` counts from 0.
    fn retest(&self, _job: &Job, _known: &Diagnosis, _round: usize) -> Option<Step> {
        None
    }

    /// What would show whether those of `causes` that it can measure are still there.
    fn recheck(&self, _known: &Diagnosis, _causes: &[&Cause]) -> Option<Step> {
        None
    }
}
