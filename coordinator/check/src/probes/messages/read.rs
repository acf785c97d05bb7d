//! Reads the rehearsed RPCs: which connections failed, and which exchanges came
//! near Slurm's timeouts.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Message, Port, Record, pair_key};
use netcheck_proto::calls::{Exchanged, Outcome};

/// The larger of the shares of TCPTimeout and of MessageTimeout that an exchange took.
pub fn timeout_share(record: &Record, result: &Exchanged) -> f64 {
    let (connect, whole) = timeout_shares(record, result);
    connect.max(whole)
}

pub fn timeout_shares(record: &Record, result: &Exchanged) -> (f64, f64) {
    let share = |microseconds: u32, limit: std::time::Duration| {
        f64::from(microseconds) / 1e6 / limit.as_secs_f64().max(1e-3)
    };
    (
        share(result.connect_us, record.policy.slurm.tcp_timeout),
        share(result.total_us, record.policy.slurm.message_timeout),
    )
}

/// Whether the exchange failed, or came near a timeout.
pub fn is_overdue(record: &Record, message: &Message) -> bool {
    match message.result.outcome {
        Outcome::Void => false,
        Outcome::Done if message.port == Port::Stream => false,
        Outcome::Done => {
            100.0 * timeout_share(record, &message.result)
                >= record.policy.thresholds.timeout_warn_percent
        }
        _ => true,
    }
}

/// The latest result of each connection. Those of agents that dropped out are left out.
pub fn latest<'a>(fabric: &Fabric<'a>) -> BTreeMap<(HostId, HostId, Port), &'a Message> {
    let record = fabric.record;
    let counts = |it: &&Message| {
        it.net == fabric.net
            && it.result.outcome != Outcome::Void
            && record.is_present(it.from)
            && record.is_present(it.to)
    };
    record
        .messages
        .iter()
        .filter(counts)
        .map(|message| ((message.from, message.to, message.port), message))
        .collect()
}

/// Whether the connection failed, and not because the path is slower than the wait.
pub fn is_blocked(fabric: &Fabric, message: &Message) -> bool {
    let rtt = fabric
        .pair(message.from, message.to)
        .and_then(|pair| pair.rtt_us)
        .unwrap_or(fabric.slowest_rtt_us);
    match message.result.outcome {
        Outcome::Rejected => true,
        Outcome::ConnectTimedOut => rtt < message.result.connect_us / 2,
        _ => false,
    }
}

/// What is to blame for a symptom, on every network.
pub fn follow<'a>(
    evidence: &'a Evidence,
    causes: &Causes,
    symptom: Symptom,
) -> Vec<(&'a Fabric<'a>, Blame)> {
    // A shortcut: a healthy check has thousands of exchanges, and none to localise.
    if !evidence.record.messages.iter().any(|it| is_overdue(evidence.record, it)) {
        return Vec::new();
    }
    causes.follow(evidence, symptom, |fabric| observations(fabric, symptom))
}

/// Whether UDP probes passed just before and just after a retest; `None` if they never pass there.
fn had_plain_traffic(fabric: &Fabric, message: &Message) -> Option<bool> {
    let pair = fabric.pair(message.from, message.to).filter(|pair| pair.has_round_trip())?;
    let before = pair.controls().filter(|it| it.at_ms < message.at_ms).last()?;
    let after = pair.controls().find(|it| it.at_ms > message.at_ms);
    Some(
        [Some(before), after]
            .iter()
            .all(|control| control.is_some_and(|it| it.count.lost <= 1.0 && it.arrived)),
    )
}

/// The pairs on which the exchanges show or rule out a symptom.
pub fn observations(fabric: &Fabric, symptom: Symptom) -> Vec<Observation> {
    let latest = latest(fabric);
    // A blocked connection is a firewall only if other traffic took that path at that moment.
    let has_path = |it: &Message| {
        let other_port = if it.port == Port::Probe { Port::Srun } else { Port::Probe };
        let mut others = [(it.to, it.from, Port::Probe), (it.from, it.to, other_port)]
            .into_iter()
            .filter_map(|key| latest.get(&key));
        let is_connected = fabric.pairs.get(&pair_key(it.from, it.to)).map(|pair| {
            !fabric.record.timed
                || !pair.has_round_trip() && fabric.is_connected((it.from, it.to), pair)
        });
        let is_nodes = fabric.record.hosts[it.from].in_job && fabric.record.hosts[it.to].in_job;
        had_plain_traffic(fabric, it).unwrap_or_else(|| {
            is_connected.unwrap_or(is_nodes && !fabric.record.timed)
                || others.any(|other| other.at_ms == it.at_ms && !is_blocked(fabric, other))
        })
    };
    let decide = |bad: bool, message: &Message| (!bad || message.retest).then_some(bad);
    let is_overdue = |message: &Message| is_overdue(fabric.record, message);
    // One lost SYN costs a second, so a pair must be overdue twice.
    let mut strikes = BTreeMap::<_, usize>::new();
    for message in fabric
        .record
        .messages
        .iter()
        .filter(|it| it.net == fabric.net && it.port != Port::Stream && is_overdue(it))
    {
        *strikes.entry(pair_key(message.from, message.to)).or_default() += 1;
    }
    // Excuse delay at an overloaded agent, and leave a link that is down to the UDP probes.
    let crowded = if latest.values().any(|it| is_overdue(it)) {
        fabric.record.crowded()
    } else {
        Default::default()
    };
    let is_excused = |it: &Message| {
        !is_blocked(fabric, it) && (crowded.contains(&it.from) || crowded.contains(&it.to))
            || is_overdue(it) && had_plain_traffic(fabric, it) == Some(false)
    };
    let mut retested = BTreeMap::<_, Span>::new();
    for it in fabric
        .record
        .messages
        .iter()
        .filter(|it| it.net == fabric.net && it.retest && is_overdue(it))
    {
        let span = retested.entry((it.from, it.to, it.port)).or_insert(Span::NEVER);
        *span = span.join(Span::of([it.at_ms]));
    }
    // A pair is not cleared by one port while its retest on another is still due.
    let mut open = BTreeSet::new();
    let mut edges = BTreeMap::<(HostId, HostId), (bool, Span)>::new();
    for message in latest.values() {
        let is_filtered = is_blocked(fabric, message) && has_path(message);
        let verdict = match (symptom, message.port) {
            (Symptom::Stream, Port::Stream)
                if !is_blocked(fabric, message) && !is_excused(message) =>
            {
                decide(is_overdue(message), message)
            }
            (_, Port::Stream) => None,
            (
                Symptom::SrunPort,
                Port::Srun | Port::Low | Port::Ephemeral | Port::TorchStore | Port::TorchRendezvous,
            )
            | (Symptom::ProbePort, Port::Probe)
                if is_filtered || !is_blocked(fabric, message) =>
            {
                decide(is_filtered, message)
            }
            (Symptom::Overdue, _) if !is_filtered && !is_excused(message) => {
                decide(is_overdue(message), message).filter(|bad| {
                    !bad || strikes.get(&pair_key(message.from, message.to)) >= Some(&2)
                })
            }
            _ => None,
        };
        let ends = if symptom.is_directed() {
            (message.from, message.to)
        } else {
            pair_key(message.from, message.to)
        };
        if symptom == Symptom::SrunPort
            && verdict.is_none()
            && Port::OF_JOBS.contains(&message.port)
        {
            open.insert(ends);
        }
        if let Some(bad) = verdict {
            let seen = retested.get(&(message.from, message.to, message.port)).filter(|_| bad);
            let edge = edges.entry(ends).or_insert((false, Span::NEVER));
            *edge = (edge.0 || bad, edge.1.join(seen.copied().unwrap_or(Span::NEVER)));
        }
    }
    edges.retain(|ends, (is_bad, _)| *is_bad || !open.contains(ends));
    edges.into_iter().map(|(ends, (is_bad, seen))| Observation::of(ends, is_bad, seen)).collect()
}
