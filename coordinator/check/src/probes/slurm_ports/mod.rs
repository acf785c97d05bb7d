//! The connections that a launch needs: to each slurmd, to each slurmctld, and back to srun.

mod causes;
mod plan;
mod read;
mod send;

use netcheck_core::faults::Fault;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};

use super::probe::Probe;
use crate::job;
use crate::job::Job;
use crate::session::Step;

pub struct SlurmPorts;

impl Probe for SlurmPorts {
    fn rules(&self) -> &'static [Rule] {
        &[(Stage::Timeouts, causes::find)]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let paths =
            job.runs(job::Probe::MessageTimeout).then(|| plan::first(job, &known.evidence))?;
        send::step(&known.evidence, paths, true)
    }

    fn retest(&self, _: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        send::step(&known.evidence, plan::retests(known), false)
    }

    fn recheck(&self, known: &Diagnosis, due: &[&Cause]) -> Option<Step> {
        let blocked = due.iter().filter_map(|cause| {
            if let Fault::SlurmPortBlocked(it) = &cause.fault { Some(it) } else { None }
        });
        send::step(
            &known.evidence,
            blocked.flat_map(|it| it.paths.iter().copied().take(plan::RETESTS)).collect(),
            false,
        )
    }
}
