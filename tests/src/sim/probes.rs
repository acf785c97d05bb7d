//! The simulated agent's ARP bursts, broadcasts and TCP exchanges, packet by packet.

use netcheck_proto::PROBE_PORT;
use netcheck_proto::calls::*;
use netcheck_proto::inventory::Mac;

use super::agent::Work;
use super::cluster::Subnets;
use super::faults::What;
use super::site::Arp;
use super::timing::{MILLISECOND, Moment, SECOND};
use super::traffic::{Leg, Packet, Path};

/// When Linux sends and resends an unanswered SYN, and unanswered data.
pub const SYN_TIMES: [Moment; 8] = doubling(SECOND);
const DATA_TIMES: [Moment; 8] = doubling(200 * MILLISECOND);
/// The time between the frames of a burst.
const FRAME_GAP: Moment = 5;
/// Once all targets have answered a burst, how long to wait for a second MAC to claim an address.
const ARP_LINGER: Moment = MILLISECOND;

impl Work<'_> {
    pub fn arp_burst(&mut self, call: &ArpBurst) -> Result<BurstAnswers, Refusal> {
        let (world, host) = (self.world, self.host);
        let net = self.network_of(&call.source)?;
        if !world.cluster.can_send_arp(host, net) {
            return Err(Refusal::Failed("raw ARP needs CAP_NET_RAW, and IPv4 on Ethernet".into()));
        }
        let path = |(address, _): &(std::net::Ipv4Addr, Mac)| {
            world.link_path(host, (*address).into(), self.started)
        };
        let paths: Vec<_> = call.targets.iter().map(path).collect();
        let unicasts = match call.how {
            Asking::Broadcast => vec![false; paths.len()],
            _ => self.ask_by_arp(&paths, usize::MAX, call.wait_ms),
        };
        let allowance =
            if world.cluster.carries_broadcasts() { world.allowance(net) } else { usize::MAX };
        let mut broadcasts = self.ask_by_arp(&paths, allowance, call.wait_ms);
        let delay_ms =
            if let Arp::Suppressed { delay_ms } = world.cluster.site.arp { delay_ms } else { 0 };
        if delay_ms > call.wait_ms + call.extra_ms {
            broadcasts.fill(false);
        }
        let is_waiting =
            unicasts.iter().zip(&broadcasts).any(|(unicast, broadcast)| *unicast && !broadcast);
        self.lasts_until(
            self.ends
                + ARP_LINGER
                + MILLISECOND * Moment::from(if is_waiting { call.extra_ms } else { delay_ms }),
        );
        let answers = paths.iter().enumerate().map(|(frame, path)| {
            let answered = path.as_ref().filter(|_| broadcasts[frame]);
            let broadcast = answered.map_or(Vec::new(), |it| self.claimants(it.hosts[1], it.net));
            ArpAnswers { unicast: unicasts[frame], broadcast }
        });
        Ok(BurstAnswers {
            answers: answers.collect(),
            late: delay_ms > call.wait_ms && broadcasts.contains(&true),
        })
    }

    /// Sends a request on each path after the work so far, and says which were answered.
    fn ask_by_arp(&mut self, paths: &[Option<Path>], allowance: usize, wait_ms: u32) -> Vec<bool> {
        let start = self.ends;
        let ask = |(frame, path): (usize, &Option<Path>)| {
            let now = start + frame as Moment * FRAME_GAP;
            // ARP has no ports, so all requests hash alike.
            let answered = path.as_ref().filter(|_| frame < allowance).and_then(|path| {
                self.agents.traffic.round_trip(path, Packet::test(0, 0), now, &mut self.rng)
            });
            self.lasts_until(answered.unwrap_or(now + MILLISECOND * Moment::from(wait_ms)));
            answered.is_some()
        };
        paths.iter().enumerate().map(ask).collect()
    }

    /// The MACs that answer a broadcast for `peer`'s address.
    fn claimants(&self, peer: usize, net: usize) -> Vec<Mac> {
        let (world, cluster) = (self.world, &self.world.cluster);
        let mut macs = vec![cluster.mac(peer, net)];
        if world.suffers_on(peer, net, What::DuplicateAddress) {
            macs.push(Mac(vec![6, 0, 0, 0, (peer >> 8) as u8, peer as u8]));
        }
        let is_rail = |net: &usize| cluster.nets[*net].subnets == Subnets::Shared;
        if world.suffers(peer, What::ArpFlux) && is_rail(&net) {
            let others = (0..cluster.nets.len()).filter(is_rail).filter(|rail| *rail != net);
            macs.extend(others.map(|rail| cluster.mac(peer, rail)));
        }
        macs
    }

    /// Only the target of the unicast control counts the frames. A storm limit passes ten times its
    /// burst allowance each second.
    pub fn broadcast(&mut self, call: &Broadcast) -> Result<Broadcasted, Refusal> {
        let (world, host, target) = (self.world, self.host, call.control.ip());
        let net = self.network_of(&call.source)?;
        let gap = call.per_second.map_or(FRAME_GAP, |rate| SECOND / Moment::from(rate.max(1)));
        let elapsed = Moment::from(call.count) * gap;
        if !world.is_assigned(call.source.address, self.started + elapsed) {
            return Err(Refusal::Failed("Network is unreachable".into()));
        }
        let streams = [
            (call.id, world.link_path(host, target, self.started), world.allowance(net) as f64),
            (call.id + 1, world.path(host, None, target, self.started), f64::MAX),
        ];
        for (id, path, allowance) in streams {
            let Some(path) = path.filter(|it| !world.suffers(it.hosts[1], What::ProbePortFiltered))
            else {
                continue;
            };
            let (packet, mut numbers) = (Packet::test(self.rng.u64(..), 0), Vec::new());
            for number in 0..call.count {
                let since = Moment::from(number) * gap;
                let is_allowed =
                    numbers.len() as f64 + 1.0 <= allowance * (1.0 + since as f64 / 1e5);
                let (traffic, now) = (&self.agents.traffic, self.started + since);
                if is_allowed
                    && traffic.send(&path, Leg::There, packet, now, &mut self.rng).is_some()
                {
                    numbers.push(number);
                }
            }
            let arrivals = Arrivals { id, count: numbers.len() as u32, numbers };
            self.agents.ledger(path.hosts[1]).arrivals.insert(id, arrivals);
        }
        self.lasts_until(self.started + elapsed);
        Ok(Broadcasted { sent: call.count, elapsed_us: elapsed as u32 })
    }

    fn network_of(&self, source: &Source) -> Result<usize, Refusal> {
        let owner = self.world.owner(source.address).filter(|_| self.began_with(source.address));
        let refusal = || Refusal::Forbidden("not an address of that interface".into());
        owner.map(|(_, net)| net).ok_or_else(refusal)
    }

    pub fn exchange(&mut self, dial: &Dial) -> Exchanged {
        let (outcome, connect, reply) = self.converse(dial);
        self.lasts_until(self.started + connect + reply);
        Exchanged { outcome, connect_us: connect as u32, total_us: (connect + reply) as u32 }
    }

    /// The outcome, and the time spent on the connection and then on the message.
    fn converse(&mut self, dial: &Dial) -> (Outcome, Moment, Moment) {
        let (world, host, source) = (self.world, self.host, dial.source.address);
        let [connect_wait, wait] =
            [dial.connect_wait_ms, dial.wait_ms].map(|ms| MILLISECOND * Moment::from(ms));
        if !self.began_with(source) || !world.is_assigned(source, self.started) {
            return (Outcome::Void, 0, 0);
        }
        let Some(path) = world.path(host, Some(source), dial.target.ip(), self.started) else {
            return (Outcome::Rejected, 50, 0);
        };
        let (peer, net) = (path.hosts[1], world.cluster.nets[path.net]);
        let filter =
            if dial.target.port() == PROBE_PORT { What::ProbePortFiltered } else { What::Firewall };
        let packet = Packet::test(self.rng.u64(..), 0);
        let connect = self.first_answer(&path, packet, self.started, SYN_TIMES, connect_wait);
        let Some(connect) = connect.filter(|_| !world.suffers(peer, filter)) else {
            return (Outcome::ConnectTimedOut, connect_wait, 0);
        };
        let is_capped =
            path.hosts.iter().any(|end| world.suffers_on(*end, net.fabric, What::MtuSetting));
        let segment = if is_capped { 1400 } else { net.mtu.min(8192) };
        let fits = path.routes[0].as_ref().is_some_and(|route| route.admits(packet.flow, segment));
        let reply = self.first_answer(&path, packet, self.started + connect, DATA_TIMES, wait);
        let dwell = Moment::from(world.dwell_us(peer) + world.dwell_us(host));
        match reply.filter(|_| fits) {
            Some(reply) => (Outcome::Done, connect, reply + dwell),
            None => (Outcome::ReplyTimedOut, connect, wait),
        }
    }

    /// Sends a packet at each of `times` after `start`, and returns how soon the first answer
    /// comes, if that is before `limit`.
    pub fn first_answer(
        &mut self,
        path: &Path,
        packet: Packet,
        start: Moment,
        times: impl IntoIterator<Item = Moment>,
        limit: Moment,
    ) -> Option<Moment> {
        let send = |time| self.agents.traffic.round_trip(path, packet, start + time, &mut self.rng);
        let answered = times.into_iter().take_while(|time| *time < limit).find_map(send)?;
        Some(answered - start).filter(|took| *took < limit)
    }
}

const fn doubling(first: Moment) -> [Moment; 8] {
    [0, first, 3 * first, 7 * first, 15 * first, 31 * first, 63 * first, 127 * first]
}
