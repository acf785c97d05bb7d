//! Sends the bursts: of real ARP where that is named, and otherwise of numbered frames.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::infer::evidence::Fabric;
use netcheck_core::model::{Burst, HostId, NetId, Purpose};
use netcheck_proto::calls::{ArpAnswers, ArpBurst};
use netcheck_proto::limits::BURST_GAP;

use super::Broadcaster;
use crate::job::ALL_PAIRS_NODES;
use crate::probes::broadcasts::{bursts, storm};
use crate::session::millis;
use crate::session::order::{close_look, short_wait};

const BURST: &str = "the ARP burst";
/// How many of a burst's missed targets are then tried with plain traffic.
const CONTROLS: usize = 4;
/// The kernel waits this long for an answer to ARP before it asks again.
const LATE_ANSWER: Duration = Duration::from_secs(1);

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
        super::arp::restore_entries(self.session, &disputed).await;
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
}
