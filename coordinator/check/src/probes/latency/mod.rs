//! Batches of UDP probes: reachability, loss, round trip and MTU. The other probes build on it.

pub mod causes;
pub mod flows;
pub mod plan;
pub mod port_load;
pub mod read;
mod send;

use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use netcheck_core::words;

use super::probe::Probe;
use crate::job::Job;
use crate::session::order::Round;
use crate::session::{Session, Step};

pub struct Latency;

impl Probe for Latency {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Cuts, causes::unreachable::find_shared),
            (Stage::Paths, causes::bad_path::find),
            (Stage::HostDelay, causes::slow_host::find),
            (Stage::Delay, causes::delay::find),
            (Stage::Loss, causes::loss::find),
            (Stage::Size, causes::mtu::find),
            (Stage::Dropouts, causes::dropout::find),
            (Stage::CutPairs, causes::unreachable::find_pairs),
            (Stage::Setup, causes::dropout::find_unplaced),
        ]
    }

    fn first_look(&self, job: &Job, known: &Diagnosis) -> Option<Step> {
        let peer_limit = plan::sweep::peer_limit(known.evidence.record);
        let orders = plan::sweep::first(&known.evidence, job.pairs, peer_limit);
        let doing = format!("probing {}", words::count(known.evidence.fabrics.len(), "network"));
        Some(Step::new(doing, async move |session: &mut Session<'_>| {
            send::sweep(session, orders, peer_limit).await
        }))
    }

    fn retest(&self, job: &Job, known: &Diagnosis, round: usize) -> Option<Step> {
        step(plan::retests(&known.evidence, &known.causes, round, job.reply_timeout()))
    }

    fn recheck(&self, known: &Diagnosis, causes: &[&Cause]) -> Option<Step> {
        step(plan::rechecks(&known.evidence, causes))
    }
}

fn step(round: Round) -> Option<Step> {
    let needs: Duration = round.orders.iter().map(|order| order.wait).max()?;
    let step = Step::new("retesting suspect pairs", async |session: &mut Session<'_>| {
        send::retests(session, round).await
    });
    Some(step.needing(needs))
}
