//! What jobs need besides the network: servers, each node's daemons and loopback, and libraries
//! that choose their interfaces well.
mod causes;
mod interfaces;
mod send;

use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use netcheck_core::model::thresholds::PERSISTENCE_MS;

use crate::job;
use crate::job::Job;
use crate::probes::probe::Probe;
use crate::session::Step;

pub struct Services;

impl Probe for Services {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Services, causes::servers),
            (Stage::Services, causes::hosts),
            (Stage::Setup, interfaces::find),
            (Stage::Slurm, causes::not_responding),
        ]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let hosts = known.evidence.record.agents().map(|(host, _)| host).collect();
        job.runs(job::Probe::MessageTimeout).then(|| send::step(&known.evidence, hosts, None))
    }

    /// A daemon may only be restarting, so the second look comes a second after the first.
    fn retest(&self, _: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        let looks = &known.evidence.record.services;
        let first_ms = looks.first()?.at_ms;
        let hosts = (looks.last()?.at_ms == first_ms)
            .then(|| causes::in_doubt(&known.evidence, &known.causes))?;
        (!hosts.is_empty())
            .then(|| send::step(&known.evidence, hosts, Some(first_ms + PERSISTENCE_MS)))
    }
}
