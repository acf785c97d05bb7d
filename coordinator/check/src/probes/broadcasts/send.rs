//! Carries out ARP bursts and storm ramps, one sender at a time.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::{Burst, HostId, NetId, Purpose, Ramp, RampStep};
use netcheck_proto::calls::{ArpAnswers, ArpBurst, Broadcast, CountArrivals};
use netcheck_proto::limits::{BURST_GAP, RAMP_STEP};

use super::{bursts, storm};
use crate::job::ALL_PAIRS_NODES;
use crate::session::order::{close_look, short_wait};
use crate::session::{Need, Session, millis};

const BURST: &str = "the ARP burst";
const STORM: &str = "the broadcast storm";

/// How many of a burst's missed targets are then tried with plain traffic.
const CONTROLS: usize = 4;
/// The kernel waits this long for an answer to ARP before it asks again.
const LATE_ANSWER: Duration = Duration::from_secs(1);

/// `evidence` and `causes` are what was known before the first broadcast.
pub struct Broadcaster<'a, 's> {
    pub session: &'a mut Session<'s>,
    pub evidence: &'a Evidence<'a>,
    pub causes: &'a Causes,
    /// The last burst's targets that answered neither the broadcast nor the unicast request.
    pub unanswered: Vec<HostId>,
    /// Whether answers on this network come late, once a burst has shown it.
    pub are_answers_late: Option<bool>,
}

/// The numbered frames and controls that one host counted.
struct Counted {
    sent: u16,
    elapsed_us: u32,
    frames: HashSet<u16>,
    controls: HashSet<u16>,
}

impl Broadcaster<'_, '_> {
    pub async fn bursts(&mut self) {
        let (evidence, causes, mut were_late) = (self.evidence, self.causes, false);
        let mut may_wait = self.session.job.sends_real_arp;
        for fabric in &evidence.fabrics {
            let mut rehearsal = bursts::Rehearsal::new(fabric, causes, self.session.job);
            let wait = short_wait(fabric);
            were_late |= self.are_answers_late.take() == Some(true);
            while let Some(mut plan) = rehearsal.next().filter(|_| self.may_burst(fabric)) {
                // With late answers, a burst takes up to a second and tests the switch's processor,
                // not its broadcast limit.
                if self.are_answers_late == Some(true) && !rehearsal.has_misses()
                    || were_late && self.session.agents.time_left() < 3 * LATE_ANSWER
                {
                    self.session.record.note(
                        "ARP is answered late, as under ARP suppression, so fewer bursts were \
                         sent."
                            .into(),
                    );
                    break;
                }
                if self.session.agents.time_left() < 2 * wait {
                    return self.session.record.left_undone(format!(
                        "The deadline left no time to finish {BURST}; raise `--deadline`."
                    ));
                }
                if !self.session.job.sends_real_arp {
                    plan.targets.truncate(self.cold_peers(fabric, plan.from).await);
                }
                let burst = match self.can_send_arp(fabric.net, &plan) {
                    true => {
                        self.arp_burst(fabric.net, &plan, wait, |host| {
                            causes.troubles(fabric, host)
                        })
                        .await
                    }
                    false => {
                        self.udp_burst(
                            fabric.net,
                            &plan,
                            storm::counter(fabric, causes, plan.from),
                            wait,
                        )
                        .await
                    }
                };
                match burst {
                    Some(mut burst) => {
                        let met_outage = self.met_outage(fabric, &burst).await;
                        burst.void |= met_outage;
                        rehearsal.on_burst(burst.clone());
                        self.session.record.bursts.push(burst);
                        if met_outage {
                            self.see_if_shut(fabric, plan.from).await;
                        }
                    }
                    None if !self.session.record.is_present(plan.from) => {
                        self.see_if_shut(fabric, plan.from).await;
                        rehearsal.on_refusal(plan.from);
                    }
                    // Another check may just have used the senders. A burst that was asked for waits its turn.
                    None if may_wait && self.session.agents.time_left() > 2 * BURST_GAP => {
                        may_wait = false;
                        tokio::time::sleep(BURST_GAP).await;
                    }
                    // A job has only one first node.
                    None if self.session.job.prolog_grade => break,
                    None => rehearsal.on_refusal(plan.from),
                }
            }
        }
    }

    /// How many peers a launch from `sender` would have to ask for now.
    async fn cold_peers(&mut self, fabric: &Fabric<'_>, sender: HostId) -> usize {
        let hops =
            fabric.network.hosts().take(ALL_PAIRS_NODES).map(|peer| (fabric.net, sender, peer));
        let hops: Vec<_> = hops.collect();
        self.session.read_entries(hops.iter().copied()).await;
        hops.into_iter().filter(|hop| self.session.neighbours.lacks_entry(*hop)).count()
    }

    /// Whether plain traffic fails too, just afterwards, to the targets that a burst missed.
    async fn met_outage(&mut self, fabric: &Fabric<'_>, burst: &Burst) -> bool {
        let missed: BTreeSet<HostId> = burst
            .missed
            .iter()
            .map(|frame| burst.targets[*frame])
            .chain(self.unanswered.drain(..))
            .collect();
        let echoes = |host: &&HostId| {
            fabric.responds(**host)
                && fabric.pair(burst.from, **host).is_none_or(|it| it.has_round_trip())
        };
        let tried = missed.iter().filter(echoes).take(CONTROLS);
        let orders: Vec<_> =
            tried.map(|host| close_look(fabric, burst.from, *host, Purpose::Control)).collect();
        let before = self.session.record.samples.len();
        if !orders.is_empty() {
            self.session.send(orders).await;
        }
        // After a UDP burst, unresolved peers are no outage: a broadcast limit throttles ARP too.
        let mut controls = self.session.record.samples[before..].iter();
        controls.any(|sample| {
            sample.lost.starts_with(&[0, 1, 2, 3, 4, 5, 6, 7]) && (burst.arp || !sample.unresolved)
        })
    }

    /// Only when it is named, from raw sockets, and within a budget that the site has set.
    fn can_send_arp(&self, net: NetId, plan: &bursts::Plan) -> bool {
        let host = plan.from;
        let is_ethernet = self.session.record.networks[net]
            .end(host)
            .is_some_and(|end| end.mac.ethernet().is_some() && end.address.addr().is_ipv4());
        self.session.job.sends_real_arp
            && is_ethernet
            && self.session.record.hosts[host].agent.as_ref().is_some_and(|it| {
                it.greeting.raw_sockets
                    && netcheck_proto::arp::allows_burst(
                        it.greeting.arp_per_second,
                        plan.targets.len(),
                    )
            })
    }

    async fn arp_burst(
        &mut self,
        net: NetId,
        plan: &bursts::Plan,
        wait: Duration,
        is_troubled: impl Fn(HostId) -> bool,
    ) -> Option<Burst> {
        let network = &self.session.record.networks[net];
        let target =
            |host: &HostId| match network.end(*host).map(|end| (end.address.addr(), &end.mac))? {
                (IpAddr::V4(address), mac) => Some((address, mac.clone())),
                _ => None,
            };
        let targets: Vec<_> = plan.targets.iter().map(target).collect::<Option<_>>()?;
        let call = ArpBurst {
            source: network.end(plan.from)?.source(),
            targets: targets.clone(),
            how: netcheck_proto::calls::Asking::Burst,
            wait_ms: millis(wait),
            extra_ms: 0,
        };
        let answers = self.ask_by_arp(plan.from, call, wait).await?;

        let mut burst = Burst {
            net,
            from: plan.from,
            arp: true,
            targets: plan.targets.clone(),
            ..Default::default()
        };
        for (frame, ((host, (_, mac)), answer)) in
            plan.targets.iter().zip(&targets).zip(answers).enumerate()
        {
            // A single answer from another MAC is proxy ARP by a cloud or a router.
            let is_disputed = answer.broadcast.len() > 1;
            burst.strangers.extend(
                answer
                    .broadcast
                    .iter()
                    .filter(|other| is_disputed && *other != mac)
                    .take(16)
                    .map(|other| (*host, other.clone())),
            );
            // A peer that answers neither is dead, which says nothing about broadcasts.
            match (answer.unicast, answer.broadcast.is_empty()) {
                _ if is_troubled(*host) => {}
                (true, true) => burst.missed.push(frame),
                (false, false) => burst.controls_missed += 1,
                (false, true) => self.unanswered.push(*host),
                (true, false) => {}
            }
        }
        let disputed: Vec<_> =
            burst.strangers.iter().map(|(owner, _)| (net, *owner, plan.from)).collect();
        super::requests::restore_entries(self.session, &disputed).await;
        Some(burst)
    }

    /// Waits for late answers, until a burst has shown that missing answers never come.
    async fn ask_by_arp(
        &mut self,
        from: HostId,
        burst: ArpBurst,
        wait: Duration,
    ) -> Option<Vec<ArpAnswers>> {
        let is_awaited = self.are_answers_late != Some(false);
        let extra = if is_awaited {
            LATE_ANSWER.min(self.session.agents.time_left() / 3)
        } else {
            Duration::ZERO
        };
        let call = ArpBurst { extra_ms: millis(extra), ..burst };
        let reply = self.session.ask_one(BURST, from, call, 3 * wait + extra).await?;
        if reply.late || reply.answers.iter().any(|it| it.unicast && it.broadcast.is_empty()) {
            self.are_answers_late = self.are_answers_late.max(Some(reply.late));
        }
        Some(reply.answers)
    }

    async fn udp_burst(
        &mut self,
        net: NetId,
        plan: &bursts::Plan,
        to: Option<HostId>,
        wait: Duration,
    ) -> Option<Burst> {
        let (from, to) = (plan.from, to.filter(|_| plan.targets.len() > 1)?);
        let counted =
            self.numbered(BURST, (net, from, to), plan.targets.len() as u16, None, wait).await?;
        let last = counted.sent.checked_sub(1)?;
        self.unanswered.extend((!counted.controls.contains(&last)).then_some(to));
        Some(counted.burst(net, from, to))
    }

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

    async fn numbered(
        &mut self,
        what: &str,
        path: (NetId, HostId, HostId),
        count: u16,
        rate: Option<u32>,
        wait: Duration,
    ) -> Option<Counted> {
        if self.session.neighbours.direct(&self.session.record, path).is_none() {
            self.session.book_paths(&[(path, Need::Must)]).await;
        }
        let sent = self.send(what, path, count, rate).await?;
        self.count(what, path.2, sent, wait).await
    }

    /// Returns the id that the frames are counted under, how many were sent, and in what time.
    async fn send(
        &mut self,
        what: &str,
        (net, from, to): (NetId, HostId, HostId),
        count: u16,
        per_second: Option<u32>,
    ) -> Option<(u32, u16, u32)> {
        let (network, id) = (&self.session.record.networks[net], self.session.batches.ids(2));
        let control = SocketAddr::new(
            network.end(to)?.address.addr(),
            self.session.record.hosts[to].agent.as_ref()?.greeting.probe_port,
        );
        let call = Broadcast {
            id,
            source: network.end(from)?.source(),
            control,
            control_mac: self.session.neighbours.direct(&self.session.record, (net, from, to)),
            count,
            per_second,
        };
        let done = self.session.ask_one(what, from, call, RAMP_STEP).await?;
        Some((id, done.sent.min(count), done.elapsed_us))
    }

    async fn count(
        &mut self,
        what: &str,
        counter: HostId,
        (id, sent, elapsed_us): (u32, u16, u32),
        wait: Duration,
    ) -> Option<Counted> {
        let mut counted = None;
        for pause in [Duration::ZERO, wait] {
            if !pause.is_zero() {
                tokio::time::sleep(pause.min(self.session.agents.time_left())).await;
            }
            let tally = self
                .session
                .ask_one(what, counter, CountArrivals { ids: vec![id, id + 1] }, Duration::ZERO)
                .await?;
            let numbers = |id| {
                tally
                    .batches
                    .iter()
                    .filter(|batch| batch.id == id)
                    .flat_map(|batch| &batch.numbers)
                    .copied()
                    .filter(|number| *number < sent)
                    .collect()
            };
            let now = counted.insert(Counted {
                sent,
                elapsed_us,
                frames: numbers(id),
                controls: numbers(id + 1),
            });
            if now.frames.len() == usize::from(sent) {
                break;
            }
        }
        counted
    }
}

impl Counted {
    fn burst(&self, net: NetId, from: HostId, to: HostId) -> Burst {
        let lost: Vec<_> = (0..self.sent).filter(|frame| !self.frames.contains(frame)).collect();
        let missed: Vec<_> = lost
            .iter()
            .filter(|frame| self.controls.contains(frame))
            .map(|frame| usize::from(*frame))
            .collect();
        Burst {
            net,
            from,
            targets: vec![to; self.sent.into()],
            // A limit may also hold up the ARP request that the controls wait for. Such a burst did not pass.
            void: missed.is_empty() && !lost.is_empty(),
            missed,
            controls_missed: self.frames.difference(&self.controls).count(),
            none_arrived: self.frames.is_empty(),
            ..Default::default()
        }
    }

    fn step(&self, per_second: u32) -> RampStep {
        RampStep {
            per_second,
            sent: self.sent.into(),
            elapsed_us: self.elapsed_us,
            received: self.frames.len() as u32,
            controls_received: self.controls.len() as u32,
            first_lost: (0..self.sent)
                .find(|frame| !self.frames.contains(frame) && self.controls.contains(frame))
                .map(u32::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_that_lost_its_controls_too_is_neither_cut_nor_whole() {
        let read = |frames, controls| {
            let (frames, controls) = ((0..frames).collect(), (0..controls).collect());
            let burst = Counted { sent: 11, elapsed_us: 0, frames, controls }.burst(
                NetId(0),
                HostId(0),
                HostId(1),
            );
            (burst.missed.len(), burst.void)
        };
        assert_eq!([read(11, 11), read(11, 0), read(4, 11)], [(0, false), (0, false), (7, false)]);
        assert_eq!([read(4, 0), read(0, 0)], [(0, true); 2]);
    }
}
