//! Follows a few paths for a watch. It stops with its call, and so with the watch.

use std::time::Duration;

use netcheck_proto::calls::{Follow, MeshPath, PathChange, Probe, Refusal, SendDatagrams};
use netcheck_proto::limits::MESH_PATHS;
use tokio::time::Instant;

use super::{latency, rdma};
use crate::agent::Agent;
use crate::caps;
use crate::run::Run;

const TICK: Duration = Duration::from_millis(200);
/// Probes in a row that must agree on a change. A cut of a second loses at least four.
const AGREEING: u32 = 3;

pub async fn follow(agent: &Agent, run: &Run, call: &Follow) -> Result<Vec<PathChange>, Refusal> {
    caps::at_most(call.paths.len(), MESH_PATHS, "paths")?;
    // Between checks, the ports that jobs listen on belong to jobs.
    run.listeners.get().inspect(|it| it.close());
    if run.is_prolog_grade() {
        return Err(Refusal::Forbidden("only an operator may keep a mesh".into()));
    }
    let (mut udp, mut datagrams) = (
        Probe { batches: Vec::new(), wait_ms: 0 },
        SendDatagrams { batches: Vec::new(), wait_ms: 0 },
    );
    for (path, _) in &call.paths {
        match path {
            MeshPath::Udp(it) => {
                udp.batches.push(netcheck_proto::calls::Batch { count: 1, size: 0, ..it.clone() })
            }
            MeshPath::Rdma(it) => {
                datagrams.batches.push(netcheck_proto::calls::DatagramBatch { count: 1, ..*it })
            }
        }
    }
    let (began, mut contrary, mut echoed) =
        (Instant::now(), vec![0; call.paths.len()], vec![0; call.paths.len()]);
    while began.elapsed() < caps::wait(call.hold_ms) {
        let next = Instant::now() + TICK;
        latency::send_once(agent, run, &udp).await;
        if !datagrams.batches.is_empty() {
            rdma::send(agent, run, datagrams.clone()).await?;
        }
        tokio::time::sleep_until(next).await;
        run.flows.catch_up();
        agent.responder.catch_up();
        let ids = netcheck_proto::calls::CountDatagrams(
            datagrams.batches.iter().map(|it| it.id).collect(),
        );
        let counts = if ids.0.is_empty() { Vec::new() } else { rdma::count(run, ids).await? };
        for (place, (path, worked)) in call.paths.iter().enumerate() {
            let works = match path {
                MeshPath::Udp(it) => run.ledger.borrow().is_answered(it.id, 0),
                MeshPath::Rdma(it) => {
                    let now = counts
                        .iter()
                        .find(|count| count.id == it.id)
                        .map_or(0, |count| count.echoed);
                    std::mem::replace(&mut echoed[place], now) < now
                }
            };
            contrary[place] = if works == *worked { 0 } else { contrary[place] + 1 };
        }
        if contrary.contains(&AGREEING) {
            // Paths that changed one probe later have the same cause.
            let changed = contrary
                .iter()
                .zip(&call.paths)
                .zip(0..)
                .filter(|((count, _), _)| **count + 1 >= AGREEING);
            return Ok(changed
                .map(|((count, (_, worked)), path)| PathChange {
                    path,
                    works: !worked,
                    after_ms: began.elapsed().saturating_sub(TICK * *count).as_millis() as u32,
                })
                .collect());
        }
    }
    Ok(Vec::new())
}
