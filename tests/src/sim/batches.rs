//! The simulated agent's UDP probes, in the real agent's order and with its window and waits.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use netcheck_proto::calls::{Arrivals, Batch, Delay, Echoes, Halt, Probe};
use netcheck_proto::limits::FLOWS;

use super::agent::Work;
use super::cluster::Medium;
use super::faults::What;
use super::timing::{MILLISECOND, Moment};
use super::traffic::{Leg, Packet, Path};

/// The time that each probe takes under the agent's rate cap.
const SEND: Moment = 20;
/// The most probes that await an echo at once, and how long an unanswered one stays in that window.
const WINDOW: usize = 32;
const SLOT: Moment = 20 * MILLISECOND;
/// Probes sent to one peer before the next has a turn.
const STRIDE: u16 = 8;
/// How long a batch that has had some echoes waits for the rest, beyond twice its slowest echo.
const LINGER: Moment = 30 * MILLISECOND;

/// How long IPoIB takes to look up the path to a new peer, and the packets that it keeps meanwhile.
const PATH_LOOKUP: Moment = 500;
const PATH_QUEUE: u16 = 3;

/// A batch under way.
struct Progress {
    path: Option<Path>,
    echoes: Echoes,
    arrivals: u32,
    slowest: Moment,
    size: u16,
}

impl Work<'_> {
    pub fn probe(&mut self, call: &Probe) -> Vec<Echoes> {
        let mut batches: Vec<_> = call.batches.iter().map(|batch| self.open(batch)).collect();
        let (mut now, mut slept) = (self.started, 0);
        let mut window = BinaryHeap::new();
        for (due, index, number) in schedule(&call.batches) {
            if batches[index].echoes.halt.is_some() {
                continue;
            }
            now += due - slept + SEND;
            slept = due;
            if window.len() == WINDOW
                && let Some(Reverse(freed)) = window.pop()
            {
                now = now.max(freed);
            }
            let echoed = self.send(&call.batches[index], number, now, &mut batches[index]);
            window.push(Reverse(echoed.unwrap_or(Moment::MAX).min(now + SLOT)));
            self.lasts_until(echoed.unwrap_or(now));
        }
        for batch in batches.iter().filter(|batch| batch.echoes.rtt_us.contains(&None)) {
            let wait = match batch.slowest {
                0 => MILLISECOND * Moment::from(call.wait_ms),
                slowest => LINGER + 2 * slowest,
            };
            self.lasts_until(now + wait);
        }
        batches.into_iter().map(|batch| self.close(batch)).collect()
    }

    fn open(&self, batch: &Batch) -> Progress {
        let source = batch.source.address;
        let path = self.world.path(self.host, Some(source), batch.target.ip(), self.started);
        let halt = match path {
            _ if !self.began_with(source) => Some(Halt::Forbidden),
            None => Some(Halt::NoRoute),
            Some(_) => None,
        };
        let echoes = Echoes { id: batch.id, halt, ..Default::default() };
        Progress { path, echoes, arrivals: 0, slowest: 0, size: batch.size }
    }

    /// Sends one probe, and says when its echo is read.
    fn send(
        &mut self,
        batch: &Batch,
        number: u16,
        now: Moment,
        progress: &mut Progress,
    ) -> Option<Moment> {
        let (world, traffic, path) = (self.world, &self.agents.traffic, progress.path.as_ref()?);
        let [host, peer] = path.hosts;
        if !world.is_assigned(batch.source.address, now) {
            // Linux refuses an IPv4 source that is not its own with ENETUNREACH.
            progress.echoes.halt = Some(Halt::NoRoute);
            return None;
        }
        progress.echoes.resolved =
            progress.echoes.resolved || batch.mac.is_some() || self.can_address(path, now);
        progress.echoes.rtt_us.push(None);
        if world.cluster.nets[path.net].medium == Medium::Infiniband {
            let mut ledger = self.agents.ledger(host.min(peer));
            if now < *ledger.paths.entry((path.net, host.max(peer))).or_insert(now + PATH_LOOKUP)
                && number >= PATH_QUEUE
            {
                return None;
            }
        }
        let flow = (u64::from(batch.first_flow) + u64::from(number)) % u64::from(FLOWS);
        let packet = Packet::test(flow, batch.size);
        let arrived = traffic.send(path, Leg::There, packet, now, &mut self.rng)?;
        if !world.runs_agent(peer) || world.suffers(peer, What::ProbePortFiltered) {
            return None;
        }
        progress.arrivals += 1;
        progress.echoes.resolved = true;
        let dwell = Moment::from(world.dwell_us(peer));
        let back = traffic.send(path, Leg::Back, packet, arrived + dwell, &mut self.rng)?;
        if batch.mac.is_some() && world.suffers(host, What::ProbePortFiltered) {
            return None;
        }
        let usual = back - dwell - now;
        // One probe in 500 meets a passing queue.
        let queue = if self.rng.u32(..500) == 0 { self.rng.i64(0..20 * MILLISECOND) } else { 0 };
        let rtt = usual + self.rng.i64(0..=usual / 4) + queue;
        progress.echoes.rtt_us[usize::from(number)] = Some(rtt as u32);
        progress.slowest = progress.slowest.max(rtt + dwell);
        Some(now + rtt + dwell + Moment::from(world.dwell_us(host)))
    }

    /// Whether the sender knows the next hop's link address, so that a probe leaves at once. A
    /// router's is always known, and a peer's is learnt from its reply.
    fn can_address(&self, path: &Path, now: Moment) -> bool {
        let (world, net, [host, peer]) = (self.world, path.net, path.hosts);
        let is_heard = |moment| world.is_link_open(net, peer, host, moment);
        world.has_carrier(host, net, now)
            && (!world.cluster.shares_link(net, host, peer)
                || world.cluster.has_warm_caches
                || is_heard(now))
    }

    fn close(&self, Progress { path, mut echoes, arrivals, slowest, size }: Progress) -> Echoes {
        let Some(Path { net, hosts: [host, peer], .. }) = path else { return echoes };
        let delay = |host| {
            let us = if slowest > 0 { self.world.dwell_us(host) } else { 0 };
            Delay { median_us: us, max_us: us + us / 2 }
        };
        for end in [host, peer] {
            self.agents.ledger(end).probe_bytes +=
                echoes.rtt_us.len() as u64 * (70 + u64::from(size));
        }
        (echoes.dwell, echoes.pickup) = (delay(peer), delay(host));
        echoes.arrived_on = self.world.cluster.index(net);
        if echoes.rtt_us.contains(&None) || echoes.halt.is_some() {
            let id = echoes.id;
            self.agents.ledger(host).echoes.insert(id, echoes.clone());
            let arrivals = Arrivals { id, count: arrivals, numbers: Vec::new() };
            self.agents.ledger(peer).arrivals.insert(id, arrivals);
        }
        echoes
    }
}

/// Every probe in sending order: when it is due, its batch's index and its number.
fn schedule(batches: &[Batch]) -> Vec<(Moment, usize, u16)> {
    let probes = batches.iter().enumerate().flat_map(|(index, batch)| {
        let gap = MILLISECOND * Moment::from(batch.gap_ms);
        (0..batch.count).map(move |number| (gap * Moment::from(number), index, number))
    });
    let mut probes: Vec<_> = probes.collect();
    probes.sort_by_key(|(due, _, number)| (*due, number / STRIDE));
    probes
}
