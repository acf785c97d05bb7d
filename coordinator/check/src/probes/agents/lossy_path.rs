//! `loss`: an agent that is alive behind a path too lossy for a control connection.

use std::net::SocketAddr;
use std::time::Duration;

use netcheck_core::faults::{AgentState, LossyPath};
use netcheck_core::infer::causes::{Causes, Diagnosis};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::CONTROL_LOSS_PERCENT;
use netcheck_core::model::{Host, HostId, Kind, NetId, QueryCount, Severity, grouped};
use netcheck_proto::calls::CountReplies;

use super::read::{home, state};
use crate::job::Job;
use crate::session::order::short_wait;
use crate::session::{Session, Step, millis};

/// The most hosts queried in a check, and how many peers query each.
const HOSTS: usize = 16;
const WITNESSES: usize = 3;

pub fn plan(job: &Job, known: &Diagnosis) -> Option<Step> {
    let (evidence, record) = (&known.evidence, known.evidence.record);
    let may_be_alive = |(_, host): &(HostId, &Host)| {
        // No query can be answered at a port that refuses every witness.
        let is_closed =
            !host.peer_pings.is_empty() && host.peer_pings.iter().all(|it| it.port_closed);
        !is_closed
            && matches!(
                state(evidence, host),
                Some(AgentState::AgentStopped | AgentState::ControlFiltered | AgentState::Lost(_))
            )
    };
    let calls_for = |(id, host): (HostId, &Host)| {
        let fabric = home(evidence, host)
            .filter(|it| host.queries.is_none() && !known.causes.disturb(it, id))?;
        let call = CountReplies {
            responder: SocketAddr::new(host.address()?, job.probe_port),
            wait_ms: millis(short_wait(fabric)),
        };
        let can_query = |peer: &HostId| {
            record.is_present(*peer) && fabric.works(*peer) && !known.causes.disturb(fabric, *peer)
        };
        // Prefer peers whose ping was answered: they already have the host's link address.
        let heard = host.peer_pings.iter().filter(|it| it.host_answered).map(|it| it.witness);
        let peers = heard.chain(fabric.neighbours(id)).filter(can_query).take(WITNESSES);
        Some(peers.map(|peer| (id, (peer, call.clone()))).collect::<Vec<_>>())
    };
    let (hosts, calls): (Vec<HostId>, Vec<_>) =
        record.nodes().filter(may_be_alive).take(HOSTS).filter_map(calls_for).flatten().unzip();
    let wait = Duration::from_millis(calls.iter().map(|(_, call)| call.wait_ms).max()?.into());
    let step = Step::new(
        "querying the agents that are out of reach",
        async move |session: &mut Session<'_>| {
            let answers = session.ask("the queries to agents", &calls, wait).await;
            hosts.iter().for_each(|host| {
                session.record.hosts[*host].queries = Some(QueryCount { sent: 0, answered: 0 })
            });
            for answer in answers {
                if let Some(queries) = &mut session.record.hosts[hosts[answer.place]].queries {
                    queries.sent += u16::from(CountReplies::QUERIES);
                    queries.answered += u16::from(answer.reply.min(CountReplies::QUERIES));
                }
            }
        },
    );
    Some(step.needing(wait))
}

/// The loss of queries, if only some were answered: a filter or a stopped agent drops all or none.
fn loss_of(host: &Host) -> Option<Count> {
    let QueryCount { sent, answered } = host.queries.filter(|it| it.answered > 0)?;
    Some(Count::new(sent.into(), sent.saturating_sub(answered).into()))
        .filter(|it| it.passes(CONTROL_LOSS_PERCENT))
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let lossy =
        record.nodes().filter(|(_, host)| loss_of(host).is_some()).filter_map(|(id, host)| {
            Some((home(evidence, host).filter(|fabric| !causes.disturb(fabric, id))?.net, id))
        });
    let cause = |(net, hosts): (NetId, Vec<HostId>)| {
        let count = hosts.iter().filter_map(|host| loss_of(&record.hosts[*host])).sum();
        Observed::of_hosts(LossyPath(count), Kind::Loss, Severity::Fail, hosts)
            .on([net])
            .claiming([net])
    };
    grouped(lossy).into_iter().map(cause).collect()
}
