//! Reads hosts again.

use std::time::{Duration, SystemTime};

use netcheck_core::model::{Agent, HostId, LaterInventory, NetId, RouteAnswer};
use netcheck_proto::calls::{AskRoutes, TakeInventory};
use netcheck_proto::inventory::Inventory;

use crate::job::Probe;
use crate::session::{Session, clock_offset_ms, is_plausible};

pub async fn read_again(session: &mut Session<'_>, hosts: Vec<HostId>) {
    read(session, hosts, |agent, at_ms, inventory| {
        agent.later = Some(LaterInventory { at_ms, inventory })
    })
    .await;
}

pub async fn read_rdma_counters(session: &mut Session<'_>, hosts: Vec<HostId>) {
    if !session.job.runs(Probe::Rdma) && session.record.rdma.rails.is_empty() {
        session
            .record
            .note("RDMA ports were read from sysfs; the RDMA data path was not tested.".into());
    }
    let keep = |agent: &mut Agent, at_ms, inventory: Inventory| {
        agent.rdma_after =
            inventory.rdma_ports.iter().take(agent.inventory.rdma_ports.len()).cloned().collect();
        // Keep only a changed inventory: a copy of every healthy host's would double the report.
        if inventory.interfaces != agent.latest_inventory().interfaces {
            agent.later = Some(LaterInventory { at_ms, inventory });
        }
    };
    read(session, hosts, keep).await;
}

async fn read(
    session: &mut Session<'_>,
    hosts: Vec<HostId>,
    keep: impl Fn(&mut Agent, u32, Inventory),
) {
    let (calls, at_ms) = (
        hosts.into_iter().map(|host| (host, TakeInventory)).collect::<Vec<_>>(),
        session.agents.stamp(),
    );
    for answer in session.ask("the second inventory", &calls, Duration::ZERO).await {
        if !is_plausible(&answer.reply) {
            session.agents.dismiss(
                &mut session.record,
                answer.host,
                "it describes a host that cannot exist".into(),
            );
        } else if let Some(agent) = &mut session.record.hosts[answer.host].agent {
            keep(agent, at_ms, answer.reply);
        }
    }
}

/// Reads the clocks by repeating `Begin`, which changes nothing and returns the time.
pub async fn read_clocks(session: &mut Session<'_>, hosts: Vec<HostId>) {
    let calls: Vec<_> = hosts.into_iter().map(|host| (host, session.begin.clone())).collect();
    let (asked, at_ms) = (SystemTime::now(), session.agents.stamp());
    for answer in session.ask("the reading of clocks", &calls, Duration::ZERO).await {
        if let Some(agent) = &mut session.record.hosts[answer.host].agent {
            let took = asked.elapsed().unwrap_or_default();
            (agent.clock_offset_ms, agent.clock_read_ms) =
                (clock_offset_ms(answer.reply.clock_ms, asked, took), Some(at_ms));
        }
    }
}

pub async fn ask_routes(session: &mut Session<'_>, cuts: Vec<(NetId, HostId, HostId)>) {
    let call = |(net, host, peer): &(NetId, HostId, HostId)| {
        let network = &session.record.networks[*net];
        let ends = network.end(*host).zip(network.end(*peer));
        (
            *host,
            AskRoutes(
                ends.into_iter().map(|(own, peer)| (own.source(), peer.address.addr())).collect(),
            ),
        )
    };
    let calls: Vec<_> = cuts.iter().map(call).collect();
    let mut answers: Vec<_> = cuts
        .into_iter()
        .map(|(net, host, peer)| RouteAnswer { net, host, peer, routing: None })
        .collect();
    for answer in session.ask("the reading of routes", &calls, Duration::ZERO).await {
        answers[answer.place].routing = answer.reply.first().copied().flatten();
    }
    session.record.routes.extend(answers);
}
