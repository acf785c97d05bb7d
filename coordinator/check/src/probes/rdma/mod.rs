//! What MPI and NCCL use: datagrams and a reliable write between the RDMA ports of each rail.

mod causes;
pub mod links;
mod open;
mod plan;
pub mod rails;
pub mod read;
mod send;
mod setup;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};

use super::probe::Probe;
use crate::job;
use crate::job::Job;
use crate::session::{Session, Step};

pub struct Rdma;

impl Probe for Rdma {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Rdma, causes::find_silence),
            (Stage::Rdma, causes::find_loss),
            (Stage::Rdma, causes::find_failed_writes),
            (Stage::Setup, setup::find),
        ]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let record = known.evidence.record;
        let hosts = record.agents().map(|(host, _)| host);
        let hosts: Vec<_> = hosts
            .filter(|host| {
                record.is_present(*host) && record.active_rdma_ports(*host).next().is_some()
            })
            .collect();
        let is_wanted = job.runs(job::Probe::Rdma) || job.runs(job::Probe::Bandwidth);
        (is_wanted && (hosts.len() >= 2 || job.needs_rdma)).then(|| {
            Step::new("opening RDMA ports", async |session: &mut Session<'_>| {
                open::open(session, hosts).await
            })
        })
    }

    fn retest(&self, job: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        send::step(plan::next(known, job.pairs, job.reply_timeout()))
    }

    fn recheck(&self, known: &Diagnosis, causes: &[&Cause]) -> Option<Step> {
        send::step(plan::rechecks(&known.evidence, causes))
    }
}
