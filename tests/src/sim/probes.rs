//! The simulated agent's probes, packet by packet, with the real agent's waits.

use netcheck_proto::PROBE_PORT;
use netcheck_proto::calls::*;
use netcheck_proto::inventory::Mac;
use netcheck_proto::limits::FLOWS;

use super::agent::Work;
use super::cluster::Subnets;
use super::faults::What;
use super::world::Way;

/// What an answered and an unanswered probe cost: the agent's rate cap, and its window.
const ANSWERED_US: u64 = 20;
const UNANSWERED_US: u64 = 625;
/// How long a train that has had echoes waits for the rest.
const LINGER_US: u64 = 30_000;
const KNOCK_REPEAT_US: u32 = 250_000;
/// Linux's first timeouts for a lost SYN and for lost data.
const SYN_TIMEOUT_US: u32 = 1_000_000;
const DATA_TIMEOUT_US: u32 = 200_000;

impl Work<'_> {
    pub fn probe(&mut self, call: &Probe) -> Vec<Echoes> {
        let trains: Vec<Echoes> = call.trains.iter().map(|train| self.train(train)).collect();
        let cost = |rtt: &Option<u32>| if rtt.is_some() { ANSWERED_US } else { UNANSWERED_US };
        let sending_us: u64 = trains.iter().flat_map(|echoes| &echoes.rtt_us).map(cost).sum();
        for (train, echoes) in call.trains.iter().zip(&trains) {
            let spacing_us = 1000 * u64::from(train.count) * u64::from(train.gap_ms);
            let slowest = echoes.rtt_us.iter().flatten().max();
            let waiting_us = match slowest.map(|rtt| u64::from(rtt + echoes.dwell.max_us)) {
                None if echoes.halt.is_some() => 0,
                None => 1000 * u64::from(call.wait_ms),
                Some(slowest) if echoes.rtt_us.contains(&None) => LINGER_US + 2 * slowest,
                Some(slowest) => slowest,
            };
            self.lasts(sending_us + spacing_us + waiting_us);
        }
        trains
    }

    fn train(&mut self, train: &Train) -> Echoes {
        let (world, host, id) = (self.world, self.host, train.id);
        let target = world.cluster.owner(train.target.ip());
        let Some((peer, net)) = target.filter(|(peer, net)| world.has_route(*net, host, *peer))
        else {
            return Echoes { id, halt: Some(Halt::NoRoute), ..Default::default() };
        };
        let is_listening = world.runs_agent(peer) && !world.suffers(peer, What::ProbePortFiltered);
        let (there, back) = (world.way(net, host, peer), world.way(net, peer, host));
        let (rng, mut count) = (&mut self.rng, 0);
        let mut send = |number: u16| {
            let flow = (u64::from(train.first_flow) + u64::from(number)) % u64::from(FLOWS);
            let there =
                there.as_ref().filter(|way| is_listening && way.carries(flow, train.size, rng))?;
            count += 1;
            let back = back.as_ref().filter(|way| way.carries(flow, train.size, rng))?;
            let usual = there.delay_us + back.delay_us;
            // One probe in 500 meets a passing queue.
            let queue = if rng.u32(..500) == 0 { rng.u32(..20_000) } else { 0 };
            Some(usual + rng.u32(..=usual / 4) + queue)
        };
        let rtt_us: Vec<_> = (0..train.count).map(&mut send).collect();
        let is_answered = rtt_us.iter().any(Option::is_some);
        let delay = |host| {
            let us = if is_answered { world.dwell_us(host) } else { 0 };
            Delay { median_us: us, max_us: us + us / 2 }
        };
        let echoes = Echoes {
            id,
            rtt_us,
            halt: None,
            // An introduction teaches the sender, and a router is always known.
            resolved: count > 0
                || world.link_way(net, peer, host).is_some()
                || !world.cluster.link(host, net).contains(&peer),
            dwell: delay(peer),
            pickup: delay(host),
            arrived_on: world.cluster.index(net),
            crowded: false,
        };
        if echoes.rtt_us.contains(&None) {
            self.agents.ledger(host).echoes.insert(id, echoes.clone());
            self.agents
                .ledger(peer)
                .arrivals
                .insert(id, Arrivals { id, count, numbers: Vec::new() });
        }
        echoes
    }

    /// How soon a question is answered that is put up to `tries` times on one flow.
    pub fn ask(&mut self, ways: &[Way; 2], tries: u32) -> Option<u32> {
        let flow = self.rng.u64(..);
        let attempt = (0..tries).find(|_| self.passes(ways, flow))?;
        Some(attempt * KNOCK_REPEAT_US + ways[0].delay_us + ways[1].delay_us)
    }

    fn passes(&mut self, ways: &[Way; 2], flow: u64) -> bool {
        ways.iter().all(|way| way.carries(flow, 0, &mut self.rng))
    }

    pub fn knock(&mut self, door: &Door, wait_ms: u32) -> Knocked {
        let (world, host) = (self.world, self.host);
        let target = world.cluster.owner(door.target);
        let Some((peer, net)) = target.filter(|(peer, net)| world.has_route(*net, host, *peer))
        else {
            return Knocked::default();
        };
        let tries = (1000 * wait_ms).div_ceil(KNOCK_REPEAT_US).min(8);
        let ways = world.round_trip(net, host, peer);
        let mut ask = |tries| self.ask(ways.as_ref()?, tries);
        let (ping, tcp) = (ask(tries), ask(1));
        let udp = ask(tries).filter(|_| !world.suffers(peer, What::ProbePortFiltered));
        let link = world.link_way(net, host, peer).zip(world.link_way(net, peer, host));
        let arp = link.filter(|_| door.source.is_none()).and_then(|ways| self.ask(&ways.into(), 1));
        let answered_us = [ping, tcp, udp, arp].into_iter().flatten().min();
        let grace_us = if door.source.is_none() { 300_000 } else { 0 };
        self.lasts(udp.or(ping.or(tcp).map(|us| us + grace_us)).unwrap_or(1000 * wait_ms).into());
        let runs = world.runs_agent(peer);
        Knocked {
            tried: true,
            answered_us,
            agent: udp.is_some() && runs,
            closed: udp.is_some() && !runs,
            link_asked: world.cluster.link(host, net).contains(&peer).then_some(true),
        }
    }

    pub fn arp_burst(&mut self, call: &ArpBurst) -> Vec<ArpAnswers> {
        let (world, host, cluster) = (self.world, self.host, &self.world.cluster);
        let mut answers = vec![ArpAnswers::default(); call.targets.len()];
        for (frame, ((address, _), answer)) in call.targets.iter().zip(&mut answers).enumerate() {
            let Some((peer, net)) = cluster.owner((*address).into()) else { continue };
            let ways = world.link_way(net, host, peer).zip(world.link_way(net, peer, host));
            let Some(ways) = ways.map(<[Way; 2]>::from) else { continue };
            // ARP has no ports, so both requests hash alike.
            answer.unicast = self.passes(&ways, 0);
            if frame >= world.allowance(net) || !self.passes(&ways, 0) {
                continue;
            }
            self.lasts(2 * u64::from(ways[0].delay_us + ways[1].delay_us));
            answer.broadcast.push(cluster.mac(peer, net));
            if world.suffers_on(peer, net, What::DuplicateAddress) {
                answer.broadcast.push(Mac(vec![6, 0, 0, 0, (peer >> 8) as u8, peer as u8]));
            }
            let is_rail = |net: &usize| cluster.nets[*net].subnets == Subnets::Shared;
            if world.suffers(peer, What::ArpFlux) && is_rail(&net) {
                let others = (0..cluster.nets.len()).filter(is_rail).filter(|rail| *rail != net);
                answer.broadcast.extend(others.map(|rail| cluster.mac(peer, rail)));
            }
        }
        let waits = u32::from(answers.iter().any(|it| !it.unicast))
            + u32::from(answers.iter().any(|it| it.broadcast.is_empty()));
        self.waits(waits * call.wait_ms);
        answers
    }

    /// Only the control's target counts the frames, and a limit passes ten allowances a second.
    pub fn broadcast(&mut self, call: &Broadcast) -> Broadcasted {
        let (world, host) = (self.world, self.host);
        let gap_us = 1_000_000 / call.per_second.unwrap_or(200_000).max(1);
        if let Some((peer, net)) = world.cluster.owner(call.control.ip()) {
            let is_listening = !world.suffers(peer, What::ProbePortFiltered);
            let ways = [
                (call.id, world.link_way(net, host, peer), world.allowance(net) as f64),
                (call.id + 1, world.way(net, host, peer), f64::MAX),
            ];
            for (id, way, allowance) in ways {
                let (flow, mut numbers) = (self.rng.u64(..), Vec::new());
                for number in 0..call.count {
                    let allowed = allowance * (1.0 + f64::from(u32::from(number) * gap_us) / 1e5);
                    let arrives =
                        way.as_ref().is_some_and(|way| way.carries(flow, 0, &mut self.rng));
                    numbers.extend(
                        (is_listening && arrives && numbers.len() as f64 + 1.0 <= allowed)
                            .then_some(number),
                    );
                }
                let arrivals = Arrivals { id, count: numbers.len() as u32, numbers };
                self.agents.ledger(peer).arrivals.insert(id, arrivals);
            }
        }
        let elapsed_us = u32::from(call.count) * gap_us;
        self.lasts(elapsed_us.into());
        Broadcasted { sent: call.count, elapsed_us }
    }

    pub fn exchange(&mut self, dial: &Dial) -> Exchanged {
        let (outcome, connect_us, reply_us) = self.converse(dial);
        self.lasts((connect_us + reply_us).into());
        Exchanged { outcome, connect_us, total_us: connect_us + reply_us }
    }

    /// The outcome, and the time spent on the connection and then on the message.
    fn converse(&mut self, dial: &Dial) -> (Outcome, u32, u32) {
        let (world, host) = (self.world, self.host);
        let (connect_wait, wait) = (1000 * dial.connect_wait_ms, 1000 * dial.wait_ms);
        let target = world.cluster.owner(dial.target.ip());
        let Some((peer, net)) = target.filter(|(peer, net)| world.has_route(*net, host, *peer))
        else {
            return (Outcome::Rejected, 50, 0);
        };
        let filter =
            if dial.target.port() == PROBE_PORT { What::ProbePortFiltered } else { What::Firewall };
        let Some(ways) = world.round_trip(net, host, peer).filter(|_| !world.suffers(peer, filter))
        else {
            return (Outcome::ConnectTimedOut, connect_wait, 0);
        };
        let flow = self.rng.u64(..);
        let Some(connect_us) = self.retransmit(&ways, flow, SYN_TIMEOUT_US, connect_wait) else {
            return (Outcome::ConnectTimedOut, connect_wait, 0);
        };
        let is_capped = [host, peer]
            .iter()
            .any(|end| world.suffers_on(*end, world.cluster.nets[net].fabric, What::MtuSetting));
        let segment = if is_capped { 1400 } else { world.cluster.nets[net].mtu.min(8192) };
        match self.retransmit(&ways, flow, DATA_TIMEOUT_US, wait).filter(|_| segment <= ways[0].mtu)
        {
            Some(reply_us) => {
                (Outcome::Done, connect_us, reply_us + world.dwell_us(peer) + world.dwell_us(host))
            }
            None => (Outcome::ReplyTimedOut, connect_us, wait),
        }
    }

    /// When a round trip succeeds that is repeated at doubling intervals, if before `limit_us`.
    fn retransmit(
        &mut self,
        ways: &[Way; 2],
        flow: u64,
        first_us: u32,
        limit_us: u32,
    ) -> Option<u32> {
        let times =
            (0..8).map(|tries| first_us * ((1 << tries) - 1) + ways[0].delay_us + ways[1].delay_us);
        times.take_while(|us| *us < limit_us).find(|_| self.passes(ways, flow))
    }
}
