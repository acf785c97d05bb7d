//! Sends a round of UDP probes, and settles what was lost by comparing both ends' counts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use netcheck_core::model::{HostId, NetId, Network, PairPing, Purpose, Record, Sample, pair_key};
use netcheck_proto::calls::{Batch, CountArrivals, CountEchoes, Echoes, Ping, PingTarget, Probe};
use netcheck_proto::limits;
use tokio::time::Instant;

use super::agents::{Agents, Answer, micros, millis};
use super::order::{Order, Round};
use crate::fleet::Link;
use crate::job::Job;
use crate::session::Neighbours;

/// The small probes a second that an agent's send window allows when nothing answers.
const SLOWEST_RATE: u32 = 1600;
/// Longer round trips are capped at this.
const LONGEST_RTT_US: u32 = 60_000_000;
/// How far a round trip may exceed the time spent probing before it counts as invented.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Batches {
    next_id: u32,
    began: Option<Instant>,
    /// Batches with probes unaccounted for, and their places in the record.
    /// Late echoes still count.
    unsettled: BTreeMap<u32, usize>,
    /// The socket overruns that each host last reported, as responder and as sender.
    overruns: HashMap<(HostId, bool), u32>,
    /// The IPoIB pairs that have already looked up their paths.
    primed: HashSet<(NetId, (HostId, HostId))>,
}

impl Batches {
    /// Reserves `count` consecutive batch ids.
    pub fn ids(&mut self, count: u32) -> u32 {
        self.next_id += count;
        self.next_id - count
    }

    pub async fn run(
        &mut self,
        agents: &mut Agents,
        job: &Job,
        record: &mut Record,
        neighbours: &Neighbours,
        round: Round,
    ) {
        self.began.get_or_insert_with(Instant::now);

        let round_began = self.next_id;
        self.prime(agents, record, &round.orders).await;
        let at_ms = agents.stamp();
        let first_id = self.ids(round.orders.len() as u32);
        let (calls, expected) = probe_calls(record, Some(neighbours), &round.orders, first_id);
        // Pings wait as long as probes do, so they share the wait.
        let (pings, paths) = ping_calls(job, record, &round);
        let links = agents.links.clone();
        let pinging = futures_util::future::join_all(pings.iter().map(async |(host, call)| {
            let wait = Duration::from_millis(call.wait_ms.into()) + job.reply_timeout() / 2;
            tokio::time::timeout(wait, links[*host].as_ref()?.call(call)).await.ok()?.ok()
        }));
        let pinging = tokio::time::timeout_at(agents.end, pinging);
        let (answers, pinged) =
            tokio::join!(agents.ask(record, "the latency probe", &calls, expected), pinging);

        self.take(agents, record, (&round.orders, first_id, at_ms), &calls, answers, |_| true);
        for (results, paths) in pinged.unwrap_or_default().into_iter().zip(paths) {
            let tried = paths
                .into_iter()
                .zip(results.unwrap_or_default())
                .filter(|(_, result)| result.tried);
            record.pings.extend(tried.map(|((net, from, to), result)| PairPing {
                net,
                from,
                to,
                answered: result.answered_us.is_some() || result.closed,
                at_ms,
            }));
        }
        self.settle(agents, record, round_began).await;
    }

    /// While IPoIB looks up the path to a new peer it keeps three packets and drops the rest
    /// (`IPOIB_MAX_PATH_REC_QUEUE`). So each pair first makes one round trip, which counts only if
    /// it is lost.
    async fn prime(&mut self, agents: &mut Agents, record: &mut Record, orders: &[Order]) {
        let is_new = |order: &&Order| {
            let is_ipoib =
                record.networks[order.net].end(order.from).is_some_and(|end| end.mac.is_ipoib());
            is_ipoib && self.primed.insert((order.net, pair_key(order.from, order.to)))
        };
        let firsts: Vec<_> = orders
            .iter()
            .filter(is_new)
            .map(|order| Order { purpose: Purpose::Sweep, count: 1, size: 0, ..order.clone() })
            .collect();
        if !firsts.is_empty() {
            let (first_id, at_ms) = (self.ids(firsts.len() as u32), agents.stamp());
            let (calls, expected) = probe_calls(record, None, &firsts, first_id);
            let answers = agents.ask(record, "the latency probe", &calls, expected).await;
            let is_lost = |echoes: &Echoes| echoes.rtt_us.contains(&None);
            self.take(agents, record, (&firsts, first_id, at_ms), &calls, answers, is_lost);
        }
    }

    /// Records the batches that are `wanted`, of orders that went out with
    /// consecutive ids at one moment.
    fn take(
        &mut self,
        agents: &mut Agents,
        record: &mut Record,
        (orders, first_id, at_ms): (&[Order], u32, u32),
        calls: &[(HostId, Probe)],
        answers: Vec<Answer<Probe>>,
        wanted: impl Fn(&Echoes) -> bool,
    ) {
        for answer in answers {
            if !self.believes(agents, record, answer.host, &answer.reply) {
                continue;
            }
            for (batch, echoes) in calls[answer.place]
                .1
                .batches
                .iter()
                .zip(answer.reply)
                .filter(|(_, echoes)| wanted(echoes))
            {
                let order = &orders[(batch.id - first_id) as usize];
                let Order { net, from, to, purpose, size, .. } = *order;
                let mut sample =
                    Sample { net, from, to, purpose, size, at_ms, ..Default::default() };
                fill(&mut sample, &echoes, order.count.into(), &record.networks[net]);
                if !sample.lost.is_empty() || sample.halt.is_some() {
                    sample.waited_ms = millis(order.wait);
                }
                if !sample.lost.is_empty() {
                    sample.void = true;
                    self.unsettled.insert(batch.id, record.samples.len());
                }
                record.samples.push(sample);
            }
        }
    }

    /// Dismisses an agent that reports impossible round trips.
    /// All waits scale with the slowest one, so such an agent would leave no time for retests.
    fn believes(
        &self,
        agents: &mut Agents,
        record: &mut Record,
        host: HostId,
        batches: &[Echoes],
    ) -> bool {
        let longest = micros(self.began.map_or(Duration::ZERO, |it| it.elapsed()) + CLOCK_SLACK);
        let is_possible =
            batches.iter().flat_map(|batch| &batch.rtt_us).flatten().all(|rtt| *rtt <= longest);
        if !is_possible {
            agents.dismiss(record, host, "it reports round trips longer than the check".into());
        }
        is_possible
    }

    /// Has the responders and then the senders drain their sockets:
    /// only what is still missing is lost.
    async fn settle(&mut self, agents: &mut Agents, record: &mut Record, first_id: u32) {
        let by_host = |end: fn(&Sample) -> HostId, record: &Record| {
            let mut ids = BTreeMap::<HostId, Vec<u32>>::new();
            self.unsettled.iter().for_each(|(id, place)| {
                ids.entry(end(&record.samples[*place])).or_default().push(*id)
            });
            ids.into_iter()
        };
        let arrivals: Vec<_> = by_host(|sample| sample.to, record)
            .map(|(host, ids)| (host, CountArrivals { ids }))
            .collect();
        let echoes: Vec<_> = by_host(|sample| sample.from, record)
            .map(|(host, ids)| (host, CountEchoes { ids }))
            .collect();
        let arrivals =
            agents.ask(record, "the counting of probes", &arrivals, Duration::ZERO).await;
        let mut echoes =
            agents.ask(record, "the counting of probes", &echoes, Duration::ZERO).await;
        echoes.retain(|answer| self.believes(agents, record, answer.host, &answer.reply.batches));

        let mut overran = |host, as_sender, total| {
            self.overruns.insert((host, as_sender), total).unwrap_or(0) != total
        };
        let mut arrived = HashMap::new();
        for answer in arrivals {
            let overran = overran(answer.host, false, answer.reply.overruns);
            arrived.extend(
                answer
                    .reply
                    .batches
                    .iter()
                    .map(|batch| ((answer.host, batch.id), (batch.count, overran))),
            );
        }
        for answer in echoes {
            let sender_overran = overran(answer.host, true, answer.reply.overruns);
            for echoes in &answer.reply.batches {
                let sample =
                    self.unsettled.get(&echoes.id).map(|place| &mut record.samples[*place]);
                let Some(sample) = sample.filter(|sample| sample.from == answer.host) else {
                    continue;
                };
                fill(sample, echoes, sample.sent(), &record.networks[sample.net]);
                if let Some((count, responder_overran)) = arrived.get(&(sample.to, echoes.id)) {
                    sample.echoes_lost = count
                        .saturating_sub(sample.rtt_us.len() as u32)
                        .min(sample.lost.len() as u32);
                    sample.void &= echoes.id < first_id || sender_overran || *responder_overran;
                }
                if sample.lost.is_empty() {
                    (sample.void, sample.waited_ms) = (false, 0);
                    self.unsettled.remove(&echoes.id);
                }
            }
        }
    }
}

fn fill(sample: &mut Sample, echoes: &Echoes, ordered: usize, network: &Network) {
    let probes = echoes.rtt_us.iter().take(ordered);
    sample.rtt_us = probes.clone().flatten().map(|rtt| (*rtt).min(LONGEST_RTT_US)).collect();
    sample.lost =
        probes.zip(0..).filter(|(rtt, _)| rtt.is_none()).map(|(_, number)| number).collect();
    sample.halt = echoes.halt;
    (sample.unresolved, sample.crowded) = (!echoes.resolved, echoes.crowded);
    (sample.dwell_us, sample.pickup_us) = (echoes.dwell, echoes.pickup);
    let expected = network.end(sample.to).map(|end| end.index);
    sample.strayed_to = Some(echoes.arrived_on)
        .filter(|index| !sample.rtt_us.is_empty() && Some(*index) != expected);
}

/// The calls for some orders, and how long the longest may take. Without `neighbours`, all take the kernel's path.
pub fn probe_calls(
    record: &Record,
    neighbours: Option<&Neighbours>,
    orders: &[Order],
    first_id: u32,
) -> (Vec<(HostId, Probe)>, Duration) {
    let mut calls = BTreeMap::<HostId, Vec<(usize, Probe)>>::new();
    for (order, id) in orders.iter().zip(first_id..) {
        let network = &record.networks[order.net];
        let (Some(from), Some(to), Some(agent)) =
            (network.end(order.from), network.end(order.to), &record.hosts[order.to].agent)
        else {
            continue;
        };
        let own = calls.entry(order.from).or_default();
        if own.last().is_none_or(|(probes, _)| {
            probes + usize::from(order.count) > limits::PROBES_PER_CALL / 2
        }) {
            own.push((0, Probe { batches: Vec::new(), wait_ms: 0 }));
        }
        let Some((probes, call)) = own.last_mut() else { continue };
        *probes += usize::from(order.count);
        call.wait_ms = call.wait_ms.max(millis(order.wait));

        let source =
            netcheck_proto::calls::Source { pinned: from.pinned || to.pinned, ..from.source() };
        let target = SocketAddr::new(to.address.addr(), agent.greeting.probe_port);
        call.batches.push(Batch {
            id,
            source,
            target,
            mac: neighbours.and_then(|it| it.direct(record, (order.net, order.from, order.to))),
            count: order.count,
            first_flow: order.first_flow,
            size: order.size,
            gap_ms: order.gap_ms,
        });
    }
    let duration = |(_, call): &(usize, Probe)| {
        let spacing = call
            .batches
            .iter()
            .map(|batch| u64::from(batch.count) * u64::from(batch.gap_ms))
            .max()
            .unwrap_or(0);
        let places = call.batches.iter().map(|it| u64::from(it.count) * u64::from(it.weight()));
        let sending = Duration::from_secs(places.sum()) / SLOWEST_RATE;
        sending + Duration::from_millis(spacing + u64::from(call.wait_ms))
    };
    let expected = calls.values().flatten().map(duration).max().unwrap_or_default();
    (
        calls
            .into_iter()
            .flat_map(|(host, calls)| calls.into_iter().map(move |(_, call)| (host, call)))
            .collect(),
        expected,
    )
}

type Paths = Vec<(NetId, HostId, HostId)>;

fn ping_calls(job: &Job, record: &Record, round: &Round) -> (Vec<(HostId, Ping)>, Vec<Paths>) {
    let wait = round
        .orders
        .iter()
        .map(|order| order.wait)
        .max()
        .unwrap_or(job.reply_timeout() / 2)
        .max(Duration::from_millis(300));
    let mut calls = BTreeMap::<HostId, (Ping, Paths)>::new();
    for &(net, from, to) in &round.pings {
        let network = &record.networks[net];
        let (Some(own), Some(end), Some(agent)) =
            (network.end(from), network.end(to), &record.hosts[to].agent)
        else {
            continue;
        };
        let (call, paths) = calls.entry(from).or_insert_with(|| {
            (Ping { targets: Vec::new(), wait_ms: millis(wait), slurmd_port: None }, Vec::new())
        });
        if paths.len() < limits::PINGS_PER_CALL {
            let (probe_port, control_port) = (agent.greeting.probe_port, job.control_port);
            call.targets.push(PingTarget {
                source: Some(own.source()),
                target: end.address.addr(),
                probe_port,
                control_port,
            });
            paths.push((net, from, to));
        }
    }
    calls.into_iter().map(|(host, (call, paths))| ((host, call), paths)).unzip()
}
