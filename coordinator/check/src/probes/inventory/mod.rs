//! The hosts' own inventories: read at the start, and again where traffic fails or a drain is due.

mod causes;
mod plan;
mod send;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use netcheck_core::model::Kind;

use super::probe::Probe;
use crate::job::Job;
use crate::session::{Session, Step};

const DOING: &str = "reading the hosts again";

pub struct Inventories;

impl Probe for Inventories {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Changes, causes::changes::find),
            (Stage::Interfaces, causes::rdma_port::find),
            (Stage::Interfaces, causes::routing::find),
            (Stage::Interfaces, causes::absent_interface::find),
            (Stage::Interfaces, causes::wrong_entry::find),
            (Stage::Interfaces, causes::missing_adapter::find),
            (Stage::Interfaces, causes::no_carrier::find),
            (Stage::Setup, causes::last_hour::find),
            (Stage::Setup, causes::adapter_mismatch::find),
            (Stage::Setup, causes::dead_member::find),
            (Stage::Setup, causes::interface_mismatch::find),
            (Stage::Setup, causes::table_size::find),
            (Stage::Setup, causes::clock_skew::find),
            (Stage::Setup, causes::split_control::find),
            (Stage::Setup, causes::unmet::find),
            (Stage::Setup, causes::intended::find),
        ]
    }

    fn first_look(&self, _: &Job, known: &Diagnosis) -> Option<Step> {
        let hosts = plan::with_rdma(known.evidence.record);
        (!hosts.is_empty()).then(|| {
            Step::new(DOING, async |session: &mut Session<'_>| {
                send::read_rdma_counters(session, hosts).await
            })
        })
    }

    fn retest(&self, _: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        let (hosts, cuts) = (plan::troubled(&known.evidence), plan::cuts_to_explain(known));
        (!hosts.is_empty() || !cuts.is_empty()).then(|| {
            Step::new(DOING, async |session: &mut Session<'_>| {
                send::read_again(session, hosts).await;
                send::ask_routes(session, cuts).await;
            })
        })
    }

    fn recheck(&self, known: &Diagnosis, causes: &[&Cause]) -> Option<Step> {
        let record = known.evidence.record;
        let hosts = plan::named_by(record, causes.iter().copied());
        let clocks = plan::named_by(
            record,
            causes.iter().copied().filter(|cause| cause.kind == Kind::ClockSkew),
        );
        (!hosts.is_empty()).then(|| {
            Step::new(DOING, async |session: &mut Session<'_>| {
                send::read_again(session, hosts).await;
                send::read_clocks(session, clocks).await;
            })
        })
    }
}
