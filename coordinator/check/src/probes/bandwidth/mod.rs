//! Saturates each node's link and then each leaf's uplink, and compares rates within each class.

mod causes;
pub mod plan;
pub mod read;
mod send;

use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};

use super::probe::Probe;
use crate::job;
use crate::job::Job;
use crate::session::{Session, Step};

pub struct Bandwidth;

impl Probe for Bandwidth {
    fn rules(&self) -> &'static [Rule] {
        &[(Stage::Bandwidth, causes::find)]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let segments = job.runs(job::Probe::Bandwidth).then(|| plan::segments(job, known))?;
        Some(Step::new("measuring bandwidth", async |session: &mut Session<'_>| {
            send::measure(session, segments).await
        }))
    }
}
