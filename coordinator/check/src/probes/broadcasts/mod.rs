//! The broadcasts of a job's start, one real ARP request for each address and, when asked for, a
//! ramp of broadcasts up to the switches' limit.

pub mod bursts;
mod causes;
pub mod read;
mod requests;
mod send;
mod shut;
pub mod storm;

use netcheck_core::infer::cause::Cause;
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
            (Stage::ShutPorts, causes::shut_port::find),
            (Stage::Arp, causes::no_arp_reply::find),
            (Stage::Addresses, causes::duplicate_address::find),
            (Stage::Broadcasts, causes::storm_control::find),
            (Stage::Setup, causes::no_broadcast::find),
            (Stage::Setup, causes::wrong_interface::find),
        ]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        job.runs(job::Probe::ArpBurst).then(|| {
            step("rehearsing a job's broadcasts", known, async |it| {
                it.update_holds().await;
                it.bursts().await;
                let hops = requests::first(it.evidence, it.causes, &it.session.neighbours);
                send::arp::first(it.session, hops).await;
            })
        })
    }

    fn retest(&self, _: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        send::arp::retest(requests::retests(known))
    }

    fn recheck(&self, _: &Diagnosis, causes: &[&Cause]) -> Option<Step> {
        send::arp::retest(requests::rechecks(causes))
    }
}

pub struct Storm;

impl Probe for Storm {
    fn rules(&self) -> &'static [Rule] {
        &[]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        job.runs(job::Probe::Storm)
            .then(|| step("ramping broadcasts", known, async |it| it.storm().await))
    }
}

/// Each sender is chosen from the previous one's result, so the step plans as it goes.
fn step(
    doing: &str,
    known: &Diagnosis,
    work: impl AsyncFnOnce(&mut send::Broadcaster) + 'static,
) -> Step {
    let causes = known.causes.clone();
    Step::new(doing, async move |session: &mut Session<'_>| {
        // Avoid cloning the samples: they are most of a record, and planning needs only sums.
        let samples = std::mem::take(&mut session.record.samples);
        let before = session.record.clone();
        let evidence = Evidence::with_samples(&before, &samples);
        session.record.samples = samples;
        work(&mut send::Broadcaster {
            session,
            evidence: &evidence,
            causes: &causes,
            unanswered: Vec::new(),
            are_answers_late: None,
        })
        .await;
    })
}
