//! Reads the rehearsed RPCs: which connections failed, and which exchanges came near Slurm's timeouts.

use std::collections::BTreeMap;

use netcheck_proto::calls::{Exchanged, Outcome};

use super::locate::Edge;
use super::view::{Symptom, View, key};
use crate::record::{HostId, Message, Port, Record};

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

/// It failed, or came near a timeout.
pub fn is_overdue(record: &Record, message: &Message) -> bool {
    match message.result.outcome {
        Outcome::Void => false,
        Outcome::Done => {
            100.0 * timeout_share(record, &message.result)
                >= record.policy.thresholds.timeout_warn_percent
        }
        _ => true,
    }
}

/// The last word on each connection: its retest if it had one. Those of agents that dropped out prove nothing.
pub fn latest<'a>(view: &View<'a>) -> BTreeMap<(HostId, HostId, Port), &'a Message> {
    let record = view.record;
    let counts = |it: &&Message| {
        it.net == view.net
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

/// No connection came about, and not because the path is slower than the wait.
pub fn is_blocked(view: &View, message: &Message) -> bool {
    let rtt = view
        .pair(message.from, message.to)
        .and_then(|pair| pair.rtt_us)
        .unwrap_or(view.slowest_rtt_us);
    match message.result.outcome {
        Outcome::Rejected => true,
        Outcome::ConnectTimedOut => rtt < message.result.connect_us / 2,
        _ => false,
    }
}

/// The pairs on which the exchanges decide about a symptom.
pub fn edges(view: &View, symptom: Symptom) -> Vec<Edge> {
    let latest = latest(view);
    let in_job = |message: &Message| {
        view.record.hosts[message.from].in_job && view.record.hosts[message.to].in_job
    };
    // Between nodes the UDP probes show that the path is there. With the controller, only another connection can.
    let has_path = |it: &Message| {
        let others = [(it.to, it.from, Port::Probe), (it.from, it.to, Port::Srun)];
        in_job(it)
            || others
                .iter()
                .any(|other| latest.get(other).is_some_and(|other| !is_blocked(view, other)))
    };
    let decide = |bad: bool, message: &Message| (!bad || message.retest).then_some(bad);
    let is_overdue = |message: &Message| is_overdue(view.record, message);
    // One lost SYN costs a second, so a pair must be overdue twice.
    let mut strikes = BTreeMap::<_, usize>::new();
    for message in view.record.messages.iter().filter(|it| it.net == view.net && is_overdue(it)) {
        *strikes.entry(key(message.from, message.to)).or_default() += 1;
    }
    // An agent that is behind with its own work is late with its replies too.
    let crowded = if strikes.is_empty() { Default::default() } else { view.record.crowded() };
    let is_excused = |it: &Message| {
        !is_blocked(view, it) && (crowded.contains(&it.from) || crowded.contains(&it.to))
    };
    let mut edges = BTreeMap::<(HostId, HostId), bool>::new();
    for message in latest.values() {
        let is_filtered = is_blocked(view, message) && has_path(message);
        let verdict = match (symptom, message.port) {
            (Symptom::SrunPort, Port::Srun) | (Symptom::ProbePort, Port::Probe)
                if is_filtered || !is_blocked(view, message) =>
            {
                decide(is_filtered, message)
            }
            (Symptom::Overdue, _) if !is_filtered && !is_excused(message) => {
                decide(is_overdue(message), message)
                    .filter(|bad| !bad || strikes[&key(message.from, message.to)] >= 2)
            }
            _ => None,
        };
        let ends = if symptom.is_directed() {
            (message.from, message.to)
        } else {
            key(message.from, message.to)
        };
        if let Some(bad) = verdict {
            *edges.entry(ends).or_default() |= bad;
        }
    }
    edges.into_iter().map(|((from, to), bad)| Edge { from, to, bad }).collect()
}
