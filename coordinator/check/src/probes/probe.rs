//! The interface of a probe. Its methods are pure: IO happens when a returned step is run.

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule};

use crate::job::Job;
use crate::session::Step;

pub trait Probe {
    /// The rules that name this probe's causes.
    fn rules(&self) -> &'static [Rule];

    /// The probe's first, light measurement, sized for a healthy cluster.
    fn first_look(&self, _job: &Job, _known: &Diagnosis) -> Option<Step> {
        None
    }

    /// The step that would settle the remaining doubts. `round` counts from 0.
    fn retest(&self, _job: &Job, _known: &Diagnosis, _round: usize) -> Option<Step> {
        None
    }

    /// The step that shows whether `causes` persist, for those that this probe can measure.
    fn recheck(&self, _known: &Diagnosis, _causes: &[&Cause]) -> Option<Step> {
        None
    }
}
