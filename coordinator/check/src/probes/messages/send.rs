//! Carries out the message-timeout probe.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{ByNet, HostId, Message, NetId, Port, Purpose, pair_key};
use netcheck_core::words::names;
use netcheck_proto::calls::{CountArrivals, Dial, Exchange, Outcome};
use netcheck_proto::{arp, limits};

use super::plan::{self, Rpc};
use crate::session::order::{Order, close_look};
use crate::session::{Need, Session, Step, millis};

const WHAT: &str = "the message-timeout probe";
/// About the size of a launch request with its credential and a job's environment.
const MESSAGE_BYTES: u32 = 8192;
/// A stream that takes longer than this, on a path that is not slow, crawls.
pub const STREAM_BYTES: u32 = 256 << 10;
const STREAM_WAIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    First,
    Retest,
    Recheck,
}

/// Retests and rechecks have plain traffic just before and after them, on the same pairs.
pub fn step(evidence: &Evidence, mut rpcs: Vec<Rpc>, look: Look) -> Option<Step> {
    let rtts =
        evidence.fabrics.iter().map(|fabric| Duration::from_micros(fabric.slowest_rtt_us.into()));
    let waits: ByNet<_> =
        rtts.map(|rtt| plan::waits(evidence.record, rtt, look == Look::Retest)).collect();
    // Only the wait for a connection has to fit before the deadline.
    let needs = rpcs.iter().map(|rpc| waits[rpc.net].0).max()?;
    let paths: BTreeSet<_> = rpcs.iter().map(|rpc| (rpc.net, pair_key(rpc.from, rpc.to))).collect();
    let control =
        |(net, (a, b)): &(NetId, _)| close_look(&evidence.fabrics[*net], *a, *b, Purpose::Control);
    let controls: Vec<Order> = paths.iter().filter(|_| look != Look::First).map(control).collect();
    let step = Step::new("rehearsing Slurm's messages", async move |session: &mut Session<'_>| {
        session.open_paths(&rpcs.iter().map(|rpc| (rpc.hop(), rpc.need)).collect::<Vec<_>>()).await;
        if look == Look::First {
            note_unresolved(session, &rpcs);
        }
        rpcs.retain(|rpc| session.is_open(rpc.hop()));
        if look == Look::First {
            return exchange(session, &rpcs, &waits, false).await;
        }
        session.send(controls.clone()).await;
        exchange(session, &rpcs, &waits, true).await;
        session.send(controls).await;
        confirm_listeners(session).await;
    });
    Some(step.needing(needs))
}

/// Only one peer tries a job's ports on each node, and a later reply to ARP does not make up for it.
fn note_unresolved(session: &mut Session<'_>, rpcs: &[Rpc]) {
    let is_lost = |rpc: &&Rpc| rpc.need == Need::Must && session.is_unresolved(rpc.hop());
    let untried: BTreeSet<HostId> = rpcs.iter().filter(is_lost).map(|rpc| rpc.to).collect();
    if !untried.is_empty() {
        session.record.left_undone(format!(
            "A job's ports were not tried on {}: the request for an address got no reply in time.",
            names(&session.record, &untried)
        ));
    }
}

/// An agent that has just died refuses connections as a firewall does, so only a live
/// one's failures count.
async fn confirm_listeners(session: &mut Session<'_>) {
    let has_failed = |message: &Message| message.result.outcome != Outcome::Done;
    let targets: BTreeSet<HostId> = session
        .record
        .messages
        .iter()
        .filter(|it| has_failed(it))
        .map(|message| message.to)
        .collect();
    // An agent answers this only while its run, and so its listener, exists.
    let calls: Vec<_> =
        targets.into_iter().map(|host| (host, CountArrivals { ids: Vec::new() })).collect();
    let answers = session.ask(WHAT, &calls, Duration::ZERO).await;
    let live: BTreeSet<HostId> = answers.iter().map(|answer| answer.host).collect();
    session.record.messages.retain(|message| !has_failed(message) || live.contains(&message.to));
}

async fn exchange(
    session: &mut Session<'_>,
    rpcs: &[Rpc],
    waits: &ByNet<(Duration, Duration)>,
    retest: bool,
) {
    let record = &session.record;
    let is_deaf = |rpc: &&Rpc| {
        rpc.port == Port::Srun
            && record.hosts[rpc.to].agent.as_ref().is_some_and(|it| it.listener_port.is_none())
    };
    let deaf: BTreeSet<HostId> = rpcs.iter().filter(is_deaf).map(|rpc| rpc.to).collect();
    let mut void = send_all(session, rpcs, waits, retest).await;
    // Retry once: a listener with many clients at once drops the oldest.
    if !void.is_empty() {
        void = send_all(session, &void, waits, retest).await;
    }
    let mute: BTreeSet<HostId> = void.iter().map(|rpc| rpc.from).collect();
    for (hosts, failure) in [
        (deaf, "found no free port to listen on as srun would"),
        (mute, "could not make some connections"),
    ] {
        if !hosts.is_empty() {
            session.record.left_undone(format!(
                "{} {failure}, so {WHAT} is incomplete.",
                names(&session.record, &hosts)
            ));
        }
    }
}

/// Returns the RPCs that failed in the agents themselves, and so prove nothing.
async fn send_all(
    session: &mut Session<'_>,
    rpcs: &[Rpc],
    waits: &ByNet<(Duration, Duration)>,
    retest: bool,
) -> Vec<Rpc> {
    let (record, at_ms) = (&session.record, session.agents.stamp());
    let dial = |rpc: &Rpc| {
        let (network, agent) = (&record.networks[rpc.net], record.hosts[rpc.to].agent.as_ref()?);
        let (port, bytes) = match rpc.port {
            Port::Probe => (agent.greeting.probe_port, MESSAGE_BYTES),
            Port::Stream => (agent.greeting.probe_port, STREAM_BYTES),
            Port::Srun => (agent.listener_port?, MESSAGE_BYTES),
            Port::Low => (agent.job_ports.low?, 1),
            Port::Ephemeral => (agent.job_ports.ephemeral?, 1),
            Port::TorchStore => (29_500, 0),
            Port::TorchRendezvous => (29_400, 0),
        };
        let target = SocketAddr::new(network.end(rpc.to)?.address.addr(), port);
        let (connect, reply) = waits[rpc.net];
        let reply = if retest && rpc.port == Port::Stream { reply.max(STREAM_WAIT) } else { reply };
        Some(Dial {
            source: network.end(rpc.from)?.source(),
            target,
            bytes,
            connect_wait_ms: millis(connect),
            wait_ms: millis(reply),
        })
    };
    let mut by_sender = BTreeMap::<HostId, Vec<(Rpc, Dial)>>::new();
    for (rpc, dial) in rpcs.iter().filter_map(|rpc| Some((*rpc, dial(rpc)?))) {
        by_sender.entry(rpc.from).or_default().push((rpc, dial));
    }
    let batches: Vec<_> =
        by_sender.values().flat_map(|dials| dials.chunks(limits::EXCHANGES_PER_CALL)).collect();
    let call = |batch: &&[(Rpc, Dial)]| {
        (batch[0].0.from, Exchange { calls: batch.iter().map(|(_, dial)| dial.clone()).collect() })
    };
    let calls: Vec<_> = batches.iter().map(call).collect();
    // An agent keeps 256 connections open at a time, and may first wait for its ARP budget.
    let turns = batches.iter().map(|batch| batch.len().div_ceil(256)).max().unwrap_or(1) as u32;
    let expected = waits
        .iter()
        .map(|(connect, reply)| *connect + STREAM_WAIT.max(*reply))
        .max()
        .unwrap_or_default()
        * turns
        + arp::WINDOW;

    let mut void = Vec::new();
    for answer in session.ask(WHAT, &calls, expected).await {
        let tried = batches[answer.place].iter().zip(&answer.reply);
        void.extend(tried.filter(|(_, it)| it.outcome == Outcome::Void).map(|((rpc, _), _)| *rpc));
        let results = batches[answer.place]
            .iter()
            .zip(answer.reply)
            .filter(|(_, result)| result.outcome != Outcome::Void);
        session.record.messages.extend(results.map(|((rpc, _), result)| Message {
            net: rpc.net,
            from: rpc.from,
            to: rpc.to,
            port: rpc.port,
            retest,
            result,
            at_ms,
        }));
    }
    void
}
