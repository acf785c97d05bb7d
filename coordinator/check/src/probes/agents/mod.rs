//! Finds out whether the hosts of absent agents are up. Agents that are silent from the start are
//! searched for as the session opens; those that drop out later are pinged here.

mod causes;
mod lossy_path;
pub mod read;

use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};
use netcheck_core::infer::witnesses::Suspicion;

use super::probe::Probe;
use crate::job::Job;
use crate::session::order::Round;
use crate::session::{Session, Step};

/// Hosts that are pinged in one round.
const HOSTS: usize = 64;

pub struct Agents;

impl Probe for Agents {
    fn rules(&self) -> &'static [Rule] {
        &[(Stage::Agents, lossy_path::find), (Stage::Agents, causes::find)]
    }

    fn retest(&self, job: &Job, known: &Diagnosis, _: usize) -> Option<Step> {
        let mut round = Round::default();
        for fabric in &known.evidence.fabrics {
            let suspicion = Suspicion::new(fabric, []);
            let lost = fabric.network.hosts().filter(|host| {
                read::pings_since_lost(fabric, *host).is_some_and(|it| it.is_empty())
            });
            for host in lost.take(HOSTS) {
                let witnesses =
                    suspicion.witnesses(host, |peer| !known.causes.troubles(fabric, peer));
                round.pings.extend(witnesses.into_iter().map(|peer| (fabric.net, peer, host)));
            }
        }
        let pings = (!round.is_empty()).then(|| {
            Step::new("pinging the hosts that dropped out", async |session: &mut Session<'_>| {
                let before = session.record.pings.len();
                session.send(round).await;
                let answering: Vec<_> = session.record.pings[before..]
                    .iter()
                    .filter(|it| it.answered)
                    .map(|it| it.to)
                    .collect();
                session.agents.readmit(&mut session.record, answering.into_iter()).await;
            })
        });
        pings.or_else(|| lossy_path::plan(job, known))
    }
}
