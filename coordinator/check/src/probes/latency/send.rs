//! Sends the first look at every network, and the retests.

use std::time::Duration;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{Purpose, Record, Sample};
use netcheck_proto::calls::{Echoes, TakeInventory};

use super::plan::sweep;
use crate::job::{ALL_PAIRS_NODES, Pairs};
use crate::session::order::{Order, Round};
use crate::session::{Hop, Need, Session};

/// The pause between waves, for neighbour entries to expire.
const PAUSE: Duration = Duration::from_secs(1);
/// Rounds of trying the kernel's path, and the wait for each trial.
const FALLBACKS: usize = 3;
const TRIAL_WAIT: Duration = Duration::from_millis(100);

pub async fn sweep(session: &mut Session<'_>, orders: Vec<Order>, peer_limit: usize) {
    session.send(orders.clone()).await;
    fall_back_to_the_kernel(session, &orders).await;
    let job = session.job;
    if session
        .record
        .networks
        .iter()
        .all(|network| sweep::covers_all(network, job.pairs, peer_limit))
    {
        return;
    }
    match job.pairs {
        Pairs::All => sweep_in_waves(session).await,
        Pairs::Auto if job.nodes().count() <= ALL_PAIRS_NODES => session.record.note(
            "Pairs were sampled, to spare the neighbour tables; `--pairs all` probes the rest in \
             waves."
                .into(),
        ),
        _ => {}
    }
}

/// Pairs are timed before any deep test, whose own probes can fill the queue of a slow port.
pub async fn retests(session: &mut Session<'_>, mut round: Round) {
    let has = |purpose| round.orders.iter().any(|it| it.purpose == purpose);
    if has(Purpose::Timing) && has(Purpose::Deep) {
        let timing = round.orders.extract_if(.., |it| it.purpose == Purpose::Timing);
        session.send(Vec::from_iter(timing)).await;
    }
    session.send(round).await;
}

/// Works through all pairs, never taking more than half of the room that the neighbour
/// tables have at the time.
async fn sweep_in_waves(session: &mut Session<'_>) {
    let last =
        session.record.networks.iter().map(|network| network.ends.len() / 2).max().unwrap_or(0);
    let mut next = 1;
    while next <= last {
        // The rest of the check needs its time too.
        if session.agents.time_left() < PAUSE + 3 * session.job.reply_timeout() {
            return session.record.left_undone(
                "The deadline came before all pairs were probed: neighbour entries take a minute \
                 to expire."
                    .into(),
            );
        }
        let calls: Vec<_> =
            session.record.agents().map(|(host, _)| (host, TakeInventory)).collect();
        let mut now = Record {
            networks: session.record.networks.clone(),
            ..Record::new(session.record.hosts.clone(), Default::default())
        };
        for answer in session.ask("the inventory", &calls, Duration::ZERO).await {
            if let Some(agent) = &mut now.hosts[answer.host].agent {
                agent.inventory = answer.reply;
            }
        }
        // Each offset gives a node two more peers.
        let width = sweep::peer_limit(&now).min(ALL_PAIRS_NODES) / 2;
        let orders = sweep::wave(&Evidence::new(&session.record), next..next + width);
        session.send(orders).await;
        next += width;
        if next <= last && sweep::peer_limit(&now) < usize::MAX {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Frames to a MAC get nowhere in some clouds, and a filtered probe port stops their echoes.
/// Hosts whose probes pass only by the kernel's path are swept again that way.
async fn fall_back_to_the_kernel(session: &mut Session<'_>, orders: &[Order]) {
    let swept = session.record.samples.len();
    for _ in 0..FALLBACKS {
        let is_silent = |it: &&Sample| it.size == 0 && it.rtt_us.is_empty() && it.halt.is_none();
        let silent = session.record.samples[..swept]
            .iter()
            .filter(is_silent)
            .map(|it| (it.net, it.from, it.to));
        let silent: Vec<Hop> = silent
            .filter(|hop| session.neighbours.direct(&session.record, *hop).is_some())
            .collect();
        let mut trials = sweep::kernel_trials(&session.record, &silent);
        session
            .book_paths(&trials.iter().map(|hop| (*hop, Need::Should)).collect::<Vec<_>>())
            .await;
        trials.retain(|hop| session.is_booked(*hop));
        let has_echo = |it: &Echoes| it.rtt_us.iter().any(Option::is_some);
        let by_kernel = session.try_paths(&trials, false, TRIAL_WAIT).await;
        trials.retain(|hop| by_kernel.get(hop).is_some_and(has_echo));
        // The link may only have been down for a moment.
        let directly = session.try_paths(&trials, true, TRIAL_WAIT).await;
        trials.retain(|hop| directly.get(hop).is_some_and(|it| !has_echo(it)));
        let again = session.try_paths(&trials, false, TRIAL_WAIT).await;
        trials.retain(|hop| again.get(hop).is_some_and(|it| it.rtt_us.iter().all(Option::is_some)));
        if trials.is_empty() {
            break;
        }
        session.neighbours.kernel_only.extend(trials.into_iter().map(|(net, from, _)| (net, from)));
    }
    let kernel_only = &session.neighbours.kernel_only;
    let is_affected =
        |net, from, to| kernel_only.contains(&(net, from)) || kernel_only.contains(&(net, to));
    let again: Vec<Order> =
        orders.iter().filter(|it| is_affected(it.net, it.from, it.to)).cloned().collect();
    session
        .record
        .samples
        .iter_mut()
        .filter(|it| is_affected(it.net, it.from, it.to))
        .for_each(|it| it.void = true);
    if !again.is_empty() {
        session.send(again).await;
    }
}
