//! Carries out ARP bursts and storm ramps, one sender at a time.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use netcheck_proto::calls::{ArpBurst, Broadcast, CountArrivals};
use netcheck_proto::limits::RAMP_STEP;

use super::crew::{Crew, millis};
use super::probing::{Prober, introduce};
use crate::diagnose::{Case, Causes};
use crate::fleet::Link;
use crate::job::Job;
use crate::plan::{self, bursts, storm};
use crate::record::{Burst, HostId, NetId, Ramp, Record, Step};

const BURST: &str = "the ARP burst";
const STORM: &str = "the broadcast storm";

pub struct Broadcaster<'a, L> {
    pub crew: &'a mut Crew<L>,
    pub prober: &'a mut Prober,
    pub record: &'a mut Record,
    pub job: &'a Job,
}

/// The numbered frames and controls that one host counted.
struct Counted {
    sent: u16,
    elapsed_us: u32,
    frames: HashSet<u16>,
    controls: HashSet<u16>,
}

impl<L: Link> Broadcaster<'_, L> {
    pub async fn bursts(&mut self, case: &Case<'_>, causes: &Causes) {
        for view in &case.views {
            let mut rehearsal = bursts::Rehearsal::new(view, causes, self.job.prolog_grade);
            let wait = plan::short_wait(view);
            while let Some(plan) = rehearsal.next() {
                if self.crew.time_left() < 2 * wait {
                    return self.record.left_undone(format!(
                        "The deadline left no time to finish {BURST}; raise `--deadline`."
                    ));
                }
                let burst = match self.can_send_arp(view.net, &plan) {
                    true => {
                        self.arp_burst(view.net, &plan, wait, |host| causes.troubles(view, host))
                            .await
                    }
                    false => {
                        self.udp_burst(
                            view.net,
                            &plan,
                            storm::counter(view, causes, plan.from),
                            wait,
                        )
                        .await
                    }
                };
                match burst {
                    Some(burst) => {
                        rehearsal.on_burst(burst.clone());
                        self.record.bursts.push(burst);
                    }
                    None => rehearsal.on_refusal(plan.from),
                }
            }
        }
    }

    /// Under a low ARP cap, the introductions leave no room for a burst and its controls.
    fn can_send_arp(&self, net: NetId, plan: &bursts::Plan) -> bool {
        let (host, needed) = (plan.from, 4 * plan.targets.len());
        let is_ethernet = self.record.networks[net]
            .end(host)
            .is_some_and(|end| end.mac.ethernet().is_some() && end.address.addr().is_ipv4());
        is_ethernet
            && self.record.hosts[host].agent.as_ref().is_some_and(|it| {
                it.greeting.raw_sockets && it.greeting.arp_per_second as usize >= needed
            })
    }

    async fn arp_burst(
        &mut self,
        net: NetId,
        plan: &bursts::Plan,
        wait: Duration,
        is_troubled: impl Fn(HostId) -> bool,
    ) -> Option<Burst> {
        let network = &self.record.networks[net];
        let target =
            |host: &HostId| match network.end(*host).map(|end| (end.address.addr(), &end.mac))? {
                (IpAddr::V4(address), mac) => Some((address, mac.clone())),
                _ => None,
            };
        let targets: Vec<_> = plan.targets.iter().map(target).collect::<Option<_>>()?;
        let call = ArpBurst {
            source: network.end(plan.from)?.source(),
            targets: targets.clone(),
            wait_ms: millis(wait),
        };
        let answers = self.crew.ask_one(self.record, BURST, plan.from, call, 3 * wait).await?;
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
            // A single answer from another MAC is a cloud's or a router's way of doing ARP.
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
                _ => {}
            }
        }
        // A stranger's reply may have replaced the sender's entry: let the true owner put it right.
        let disputed: Vec<_> =
            burst.strangers.iter().map(|(owner, _)| (net, plan.from, *owner)).collect();
        introduce(self.crew, self.record, disputed.into_iter()).await;
        Some(burst)
    }

    async fn udp_burst(
        &mut self,
        net: NetId,
        plan: &bursts::Plan,
        to: Option<HostId>,
        wait: Duration,
    ) -> Option<Burst> {
        let (from, to) = (plan.from, to?);
        let counted =
            self.numbered(BURST, (net, from, to), plan.targets.len() as u16, None, wait).await?;
        let missed = (0..counted.sent)
            .filter(|frame| !counted.frames.contains(frame) && counted.controls.contains(frame));
        Some(Burst {
            net,
            from,
            targets: vec![to; counted.sent.into()],
            missed: missed.map(usize::from).collect(),
            controls_missed: counted.frames.difference(&counted.controls).count(),
            ..Default::default()
        })
    }

    /// Ramps on each network in turn, so that a short deadline still leaves every network a sender.
    pub async fn storm(&mut self, progress: &dyn Fn(&str)) {
        let before = self.record.clone();
        let case = Case::new(&before);
        let causes = Causes::find(&case);
        let mut tried = vec![Vec::new(); case.views.len()];
        for view in &case.views {
            let unable = self
                .job
                .storm_senders
                .iter()
                .filter(|host| view.end(**host).is_some() && !view.works(**host));
            for host in unable {
                self.record.note(format!(
                    "{} sent no ramp on {}, where it reaches no peer.",
                    before.name(*host),
                    view.label
                ));
            }
        }
        let mut any = true;
        while std::mem::take(&mut any) {
            for (view, tried) in case.views.iter().zip(&mut tried) {
                let Some(from) = storm::next_sender(
                    view,
                    &causes,
                    &self.record.ramps,
                    &self.job.storm_senders,
                    tried,
                ) else {
                    continue;
                };
                any = true;
                tried.push(from);
                let own_cap = before.hosts[from]
                    .agent
                    .as_ref()
                    .map_or(0, |agent| agent.greeting.broadcasts_per_second);
                let cap = self.job.storm_cap.min(own_cap);
                let Some(to) = storm::counter(view, &causes, from).filter(|_| cap >= 2) else {
                    self.record.note(format!("{} sent no ramp on {}: its broadcasts are turned off, or it has no peer to count them.", before.name(from), view.label));
                    continue;
                };
                if self.crew.time_left() < storm::most(cap).1 / 2 + RAMP_STEP {
                    let note = format!(
                        "The deadline left no time for every sender of {STORM}; raise `--deadline`."
                    );
                    let is_covered = self.record.ramps.iter().any(|ramp| ramp.net == view.net)
                        && self.job.storm_senders.is_empty();
                    return if is_covered {
                        self.record.note(note)
                    } else {
                        self.record.left_undone(note)
                    };
                }
                progress(&format!(
                    "ramping broadcasts from {} on {}",
                    crate::words::printable(before.name(from)),
                    crate::words::printable(&view.label)
                ));
                let steps = self.ramp((view.net, from, to), cap, plan::short_wait(view)).await;
                self.record.ramps.extend((!steps.is_empty()).then_some(Ramp {
                    net: view.net,
                    from,
                    to,
                    steps,
                }));
            }
        }
    }

    async fn ramp(&mut self, path: (NetId, HostId, HostId), cap: u32, wait: Duration) -> Vec<Step> {
        let mut steps = Vec::new();
        for (rate, frames) in storm::steps(cap) {
            let Some(step) = self.step(path, (rate, frames), wait).await else { break };
            let is_limited = step.is_limited();
            steps.push(step);
            if is_limited {
                tokio::time::sleep(storm::REST.min(self.crew.time_left())).await;
                steps.extend(self.hold(path, rate, wait).await);
                break;
            }
        }
        steps
    }

    /// Sends the held steps back to back and counts them afterwards: a pause would refill the switch's allowance.
    async fn hold(
        &mut self,
        path: (NetId, HostId, HostId),
        rate: u32,
        wait: Duration,
    ) -> Vec<Step> {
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
    ) -> Option<Step> {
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
        introduce(self.crew, self.record, [path].into_iter()).await;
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
        let (network, id) = (&self.record.networks[net], self.prober.ids(2));
        let control = SocketAddr::new(
            network.end(to)?.address.addr(),
            self.record.hosts[to].agent.as_ref()?.greeting.probe_port,
        );
        let call =
            Broadcast { id, source: network.end(from)?.source(), control, count, per_second };
        let done = self.crew.ask_one(self.record, what, from, call, RAMP_STEP).await?;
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
                tokio::time::sleep(pause.min(self.crew.time_left())).await;
            }
            let tally = self
                .crew
                .ask_one(
                    self.record,
                    what,
                    counter,
                    CountArrivals { ids: vec![id, id + 1] },
                    Duration::ZERO,
                )
                .await?;
            let numbers = |id| {
                tally
                    .trains
                    .iter()
                    .filter(|train| train.id == id)
                    .flat_map(|train| &train.numbers)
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
    fn step(&self, per_second: u32) -> Step {
        Step {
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
