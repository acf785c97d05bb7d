//! The ARP burst of a job's start and, when asked for, a ramp of broadcasts up to
//! the switches' limit.

pub mod bursts;
mod causes;
pub mod read;
mod send;
pub mod storm;

use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use netcheck_core::infer::evidence::Evidence;

use super::probe::Probe;
use crate::job;
use crate::job::Job;
use crate::session::{Session, Step};

pub struct Broadcasts;

impl Probe for Broadcasts {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Addresses, causes::duplicate_address::find),
            (Stage::Broadcasts, causes::storm_control::find),
            (Stage::Setup, causes::no_broadcast::find),
            (Stage::Setup, causes::wrong_interface::find),
        ]
    }

    /// Each sender is chosen from the previous one's result, so the step plans as it goes.
    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let [bursts, storm] =
            [job::Probe::ArpBurst, job::Probe::Storm].map(|probe| job.runs(probe));
        let causes = (bursts || storm).then(|| known.causes.clone())?;
        Some(Step::new("rehearsing a job's broadcasts", async move |session: &mut Session<'_>| {
            // Avoid cloning the samples: they are most of a record, and planning needs only sums.
            let samples = std::mem::take(&mut session.record.samples);
            let before = session.record.clone();
            let evidence = Evidence::with_samples(&before, &samples);
            session.record.samples = samples;
            let mut broadcaster = send::Broadcaster {
                session,
                evidence: &evidence,
                causes: &causes,
                unanswered: Vec::new(),
                are_answers_late: None,
            };
            if bursts {
                broadcaster.bursts().await;
            }
            if storm {
                broadcaster.storm().await;
            }
        }))
    }
}
