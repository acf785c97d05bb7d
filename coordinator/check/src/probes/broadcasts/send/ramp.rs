//! Sends the storm's ramps.

use std::time::Duration;

use netcheck_core::model::{HostId, NetId, Ramp, RampStep};
use netcheck_proto::limits::RAMP_STEP;

use super::Broadcaster;
use crate::probes::broadcasts::storm;
use crate::session::order::short_wait;

const STORM: &str = "the broadcast storm";

impl Broadcaster<'_, '_> {
    /// Ramps on each network in turn, so that a short deadline still leaves every network a sender.
    pub async fn storm(&mut self) {
        let (evidence, causes, before) = (self.evidence, self.causes, self.evidence.record);
        let mut tried = vec![Vec::new(); evidence.fabrics.len()];
        for fabric in &evidence.fabrics {
            let unable = self
                .session
                .job
                .storm_senders
                .iter()
                .filter(|host| fabric.end(**host).is_some() && !fabric.works(**host));
            for host in unable {
                self.session.record.note(format!(
                    "{} sent no ramp on {}, where it reaches no peer.",
                    before.name(*host),
                    fabric.label
                ));
            }
        }
        let mut any = true;
        while std::mem::take(&mut any) {
            for (fabric, tried) in evidence.fabrics.iter().zip(&mut tried) {
                let Some(from) = storm::next_sender(
                    fabric,
                    causes,
                    &self.session.record.ramps,
                    &self.session.job.storm_senders,
                    tried,
                )
                .filter(|_| self.may_burst(fabric)) else {
                    continue;
                };
                any = true;
                tried.push(from);
                let own_cap = before.hosts[from]
                    .agent
                    .as_ref()
                    .map_or(0, |agent| agent.greeting.broadcasts_per_second);
                let cap = self.session.job.storm_cap.min(own_cap);
                let Some(to) = storm::counter(fabric, causes, from).filter(|_| cap >= 2) else {
                    self.session.record.note(format!(
                        "{} sent no ramp on {}: its broadcasts are turned off, or it has no peer \
                         to count them.",
                        before.name(from),
                        fabric.label
                    ));
                    continue;
                };
                if self.session.agents.time_left() < storm::most(cap).1 / 2 + RAMP_STEP {
                    let note = format!(
                        "The deadline left no time for every sender of {STORM}; raise \
                         `--deadline`."
                    );
                    let is_covered =
                        self.session.record.ramps.iter().any(|ramp| ramp.net == fabric.net)
                            && self.session.job.storm_senders.is_empty();
                    return if is_covered {
                        self.session.record.note(note)
                    } else {
                        self.session.record.left_undone(note)
                    };
                }
                (self.session.progress)(&format!(
                    "ramping broadcasts from {} on {}",
                    netcheck_core::words::printable(before.name(from)),
                    netcheck_core::words::printable(&fabric.label)
                ));
                let steps = self.ramp((fabric.net, from, to), cap, short_wait(fabric)).await;
                let was_cut_off = steps.last().is_some_and(|it| 2 * it.controls_received < it.sent);
                if was_cut_off || !self.session.record.is_present(from) {
                    self.see_if_shut(fabric, from).await;
                }
                self.session.record.ramps.extend((!steps.is_empty()).then_some(Ramp {
                    net: fabric.net,
                    from,
                    to,
                    steps,
                }));
            }
        }
    }

    async fn ramp(
        &mut self,
        path: (NetId, HostId, HostId),
        cap: u32,
        wait: Duration,
    ) -> Vec<RampStep> {
        let mut steps = Vec::new();
        for (rate, frames) in storm::steps(cap) {
            let Some(step) = self.step(path, (rate, frames), wait).await else { break };
            let is_limited = step.is_limited();
            steps.push(step);
            if is_limited {
                tokio::time::sleep(storm::REST.min(self.session.agents.time_left())).await;
                steps.extend(self.hold(path, rate, wait).await);
                break;
            }
        }
        steps
    }

    /// Sends the held steps back to back and counts them afterwards:
    /// a pause would refill the switch's allowance.
    async fn hold(
        &mut self,
        path: (NetId, HostId, HostId),
        rate: u32,
        wait: Duration,
    ) -> Vec<RampStep> {
        let mut sent = Vec::new();
        for _ in 0..storm::HOLDS {
            sent.extend(self.send(STORM, path, storm::hold(rate).1, Some(rate)).await);
        }
        let mut steps = Vec::new();
        for sent in sent {
            steps.extend(
                self.count(STORM, path.2, sent, wait).await.map(|counted| counted.step(rate)),
            );
        }
        steps
    }

    async fn step(
        &mut self,
        path: (NetId, HostId, HostId),
        (rate, frames): (u32, u16),
        wait: Duration,
    ) -> Option<RampStep> {
        Some(self.numbered(STORM, path, frames, Some(rate), wait).await?.step(rate))
    }
}
