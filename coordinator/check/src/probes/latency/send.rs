//! Sends the first look at every network.

use std::time::Duration;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::Record;
use netcheck_proto::calls::TakeInventory;

use super::plan::sweep;
use crate::job::{ALL_PAIRS_NODES, Pairs};
use crate::session::Session;
use crate::session::order::Order;

/// The pause between waves, for neighbour entries to expire.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn sweep(session: &mut Session<'_>, orders: Vec<Order>, peer_limit: usize) {
    session.send(orders).await;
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
            "Pairs were sampled, to spare the neighbour tables and ARP caps; `--pairs all` probes \
             the rest in waves."
                .into(),
        ),
        _ => {}
    }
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
        if next <= last {
            tokio::time::sleep(PAUSE).await;
        }
    }
}
