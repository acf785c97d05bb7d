//! Carries out the message-timeout probe.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use netcheck_proto::calls::{CountArrivals, Dial, Exchange, Outcome};
use netcheck_proto::limits;

use super::crew::{Crew, millis};
use super::probing::introduce;
use crate::diagnose::messages::is_overdue;
use crate::diagnose::{Case, Causes};
use crate::fleet::Link;
use crate::plan::messages::{self, Rpc};
use crate::record::{HostId, Message, Port, Record};

const WHAT: &str = "the message-timeout probe";

/// `case` and `causes` are what the probing of pairs came to.
pub async fn run<L: Link>(
    crew: &mut Crew<L>,
    record: &mut Record,
    case: &Case<'_>,
    causes: &Causes,
) {
    let is_done = round(crew, record, case, &messages::first(case, causes), false).await;
    if is_done && record.messages.iter().any(|message| is_overdue(record, message)) {
        let rpcs = messages::retests(&Case::new(record));
        round(crew, record, case, &rpcs, true).await;
        confirm_listeners(crew, record).await;
    }
}

/// An agent that has just died refuses connections as a firewall does, so only a live one's failures count.
async fn confirm_listeners<L: Link>(crew: &mut Crew<L>, record: &mut Record) {
    let has_failed = |message: &Message| message.result.outcome != Outcome::Done;
    let targets: BTreeSet<HostId> =
        record.messages.iter().filter(|it| has_failed(it)).map(|message| message.to).collect();
    // An agent answers this only while its run, and so its listener, exists.
    let calls: Vec<_> =
        targets.into_iter().map(|host| (host, CountArrivals { ids: Vec::new() })).collect();
    let answers = crew.ask(record, WHAT, &calls, Duration::ZERO).await;
    let live: BTreeSet<HostId> = answers.iter().map(|answer| answer.host).collect();
    record.messages.retain(|message| !has_failed(message) || live.contains(&message.to));
}

/// Says whether there was time for it.
async fn round<L: Link>(
    crew: &mut Crew<L>,
    record: &mut Record,
    case: &Case<'_>,
    rpcs: &[Rpc],
    retest: bool,
) -> bool {
    let rtts = case.views.iter().map(|view| Duration::from_micros(view.slowest_rtt_us.into()));
    let waits: Vec<_> = rtts.map(|rtt| messages::waits(record, rtt, retest)).collect();
    // Only what may really hang needs its whole wait to fit before the deadline.
    if rpcs.iter().any(|rpc| crew.time_left() < waits[rpc.net].0) {
        record.left_undone(format!(
            "The deadline left no time to finish {WHAT}; raise `--deadline`."
        ));
        return false;
    }
    let strangers = rpcs.iter().filter(|rpc| case.views[rpc.net].pair(rpc.from, rpc.to).is_none());
    introduce(crew, record, strangers.map(|rpc| (rpc.net, rpc.from, rpc.to))).await;
    exchange(crew, record, rpcs, &waits, retest).await;
    true
}

async fn exchange<L: Link>(
    crew: &mut Crew<L>,
    record: &mut Record,
    rpcs: &[Rpc],
    waits: &[(Duration, Duration)],
    retest: bool,
) {
    let dial = |rpc: &Rpc| {
        let (network, agent) = (&record.networks[rpc.net], record.hosts[rpc.to].agent.as_ref()?);
        let port =
            if rpc.port == Port::Probe { agent.greeting.probe_port } else { agent.listener_port? };
        let target = SocketAddr::new(network.end(rpc.to)?.address.addr(), port);
        let (connect, reply) = waits[rpc.net];
        Some(Dial {
            source: network.end(rpc.from)?.source(),
            target,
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
    // An agent keeps 256 connections open at a time.
    let turns = batches.iter().map(|batch| batch.len().div_ceil(256)).max().unwrap_or(1) as u32;
    let expected =
        waits.iter().map(|(connect, reply)| *connect + *reply).max().unwrap_or_default() * turns;
    for answer in crew.ask(record, WHAT, &calls, expected).await {
        let results = batches[answer.place]
            .iter()
            .zip(answer.reply)
            .filter(|(_, result)| result.outcome != Outcome::Void);
        record.messages.extend(results.map(|((rpc, _), result)| Message {
            net: rpc.net,
            from: rpc.from,
            to: rpc.to,
            port: rpc.port,
            retest,
            result,
        }));
    }
}
