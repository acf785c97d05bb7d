//! Rehearses Slurm's RPCs and a job's connections over TCP, which also shows firewalls.

mod causes;
pub mod plan;
pub mod read;
mod send;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use send::Look;

use super::probe::Probe;
use crate::job;
use crate::job::Job;
use crate::session::Step;

pub struct Messages;

impl Probe for Messages {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Dropouts, causes::stalled::find),
            (Stage::Firewalls, causes::tcp_blocked::find),
            (Stage::Firewalls, causes::broken_stream::find),
            (Stage::Firewalls, causes::probe_blocked::find),
            (Stage::Timeouts, causes::message_timeout::find),
        ]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let is_wanted = job.runs(job::Probe::MessageTimeout);
        send::step(
            &known.evidence,
            is_wanted.then(|| plan::first(&known.evidence, &known.causes))?,
            Look::First,
        )
    }

    fn retest(&self, _: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        let record = known.evidence.record;
        let is_due = record.messages.iter().all(|it| !it.retest)
            && record.messages.iter().any(|it| read::is_overdue(record, it));
        send::step(
            &known.evidence,
            is_due.then(|| plan::retests(&known.evidence, &known.causes))?,
            Look::Retest,
        )
    }

    fn recheck(&self, known: &Diagnosis, causes: &[&Cause]) -> Option<Step> {
        send::step(&known.evidence, plan::rechecks(known.evidence.record, causes), Look::Recheck)
    }
}
