//! Plans Slurm-like RPCs: between the controller and every node in both directions, and from node
//! to node as Slurm forwards them.

use std::collections::BTreeSet;
use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::{Suspicion, suspects};
use netcheck_core::model::{HostId, Kind, NetId, Port, Record, Severity};

use super::read::is_overdue;
use crate::session::{Hop, Need};

/// The most nodes that the controller's agent exchanges with on a network;
/// the rest are reached by forwarding.
const HUB_PEERS: usize = 1024;
const SUSPECTS: usize = 12;
const REPEATS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rpc {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub port: Port,
    pub need: Need,
}

impl Rpc {
    pub fn hop(&self) -> Hop {
        (self.net, self.from, self.to)
    }
}

/// Who plays the controller on a network:
/// the real one, or else the first node that nothing is wrong with.
pub fn hub(fabric: &Fabric, causes: &Causes) -> Option<HostId> {
    let record = fabric.record;
    match record.controller.filter(|host| record.is_present(*host) && fabric.end(*host).is_some()) {
        Some(controller) => Some(controller),
        None => {
            let nodes = || {
                fabric
                    .network
                    .hosts()
                    .filter(|host| record.is_present(*host) && fabric.works(*host))
            };
            nodes().find(|host| !causes.troubles(fabric, *host)).or(nodes().next())
        }
    }
}

pub fn first(evidence: &Evidence, causes: &Causes) -> Vec<Rpc> {
    let record = evidence.record;
    let mut rpcs = Vec::new();
    for fabric in &evidence.fabrics {
        let Some(hub) = hub(fabric, causes) else { continue };
        let nodes: Vec<HostId> = fabric
            .network
            .hosts()
            .filter(|host| *host != hub && record.is_present(*host))
            .collect();
        let table = record.hosts[hub]
            .agent
            .as_ref()
            .and_then(|agent| agent.inventory.neighbours(fabric.network.is_ipv6()));
        let room =
            table.map_or(usize::MAX, |table| table.room() as usize / 2 / evidence.fabrics.len());
        let stride = nodes.len().div_ceil(room.clamp(4, HUB_PEERS)).max(1);
        let rpc = |from, to, port| Rpc { net: fabric.net, from, to, port, need: Need::May };
        let mut wanted: Vec<_> = nodes
            .iter()
            .step_by(stride)
            .flat_map(|node| [rpc(hub, *node, Port::Probe), rpc(*node, hub, Port::Probe)])
            .collect();
        // Each node gets one connection on a port like srun's, so that every firewall is tested.
        let is_clear = |rpc: &Rpc| is_clear(fabric, causes, rpc);
        let senders = forwarders(&nodes, record.policy.slurm.tree_width);
        let hub_if_a_node = record.hosts[hub].in_job.then_some(hub);
        for (place, to) in nodes.iter().copied().chain(hub_if_a_node).enumerate() {
            let before = (1..=nodes.len().min(8))
                .map(|back| nodes[(place + nodes.len() - back) % nodes.len()]);
            let candidates = senders
                .get(place)
                .copied()
                .flatten()
                .into_iter()
                .chain(before)
                .chain(hub_if_a_node)
                .filter(|from| *from != to);
            wanted.extend(
                candidates
                    .map(|from| Rpc { need: Need::Must, ..rpc(from, to, Port::Srun) })
                    .find(is_clear),
            );
        }
        rpcs.extend(wanted.into_iter().filter(is_clear));
    }
    rpcs
}

/// Whether the path is not known to be broken. Trying a broken one would only waste time.
fn is_clear(fabric: &Fabric, causes: &Causes, rpc: &Rpc) -> bool {
    let is_silent = fabric
        .pair(rpc.from, rpc.to)
        .is_some_and(|pair| !fabric.is_connected((rpc.from, rpc.to), pair));
    let is_live = |host| {
        fabric.record.is_present(host)
            && fabric.end(host).is_some_and(|end| end.live || !fabric.record.hosts[host].in_job)
    };
    let is_too_narrow = causes
        .on_path(fabric, rpc.from, rpc.to)
        .any(|cause| cause.kind == Kind::Mtu && cause.severity == Severity::Fail);
    let is_broken = is_too_narrow
        || causes.explain(fabric, Symptom::SrunPort, rpc.from, rpc.to)
        || rpc.port == Port::Probe && causes.explain(fabric, Symptom::Overdue, rpc.from, rpc.to);
    is_live(rpc.from) && is_live(rpc.to) && !is_silent && !is_broken
}

/// For each node, the node that would forward Slurm's message to it;
/// `None` for the heads that get it directly.
fn forwarders(nodes: &[HostId], width: usize) -> Vec<Option<HostId>> {
    fn split(
        nodes: &[HostId],
        sender: Option<HostId>,
        width: usize,
        senders: &mut Vec<Option<HostId>>,
    ) {
        for branch in nodes.chunks(nodes.len().div_ceil(width).max(1)) {
            senders.push(sender);
            split(&branch[1..], Some(branch[0]), width, senders);
        }
    }
    let mut senders = Vec::with_capacity(nodes.len());
    split(nodes, None, width.max(2), &mut senders);
    senders
}

/// Repeats what failed or was slow, and tries the hosts involved against witnesses on both ports.
pub fn retests(evidence: &Evidence, causes: &Causes) -> Vec<Rpc> {
    let record = evidence.record;
    let mut rpcs = Vec::new();
    for fabric in &evidence.fabrics {
        let failed: Vec<_> = record
            .messages
            .iter()
            .filter(|message| message.net == fabric.net && is_overdue(record, message))
            .collect();
        let pairs: Vec<_> = failed.iter().map(|message| (message.from, message.to)).collect();
        let suspicion = Suspicion::new(fabric, pairs.iter().map(|pair| (*pair, 1)));
        let mut wanted: Vec<_> =
            pairs.iter().copied().step_by(pairs.len().div_ceil(REPEATS).max(1)).collect();
        let ends: BTreeSet<HostId> = if pairs.len() <= SUSPECTS / 2 {
            pairs.iter().flat_map(|(a, b)| [*a, *b]).collect()
        } else {
            BTreeSet::new()
        };
        for suspect in suspects(&pairs, SUSPECTS).into_iter().chain(ends) {
            let witnesses = suspicion.witnesses(suspect, |host| !causes.troubles(fabric, host));
            wanted.extend(
                witnesses.iter().flat_map(|witness| [(*witness, suspect), (suspect, *witness)]),
            );
            wanted
                .extend(witnesses.windows(2).flat_map(|two| [(two[0], two[1]), (two[1], two[0])]));
        }
        let both_ports = wanted.into_iter().flat_map(|(from, to)| {
            [Port::Probe, Port::Srun].map(|port| Rpc {
                net: fabric.net,
                from,
                to,
                port,
                need: Need::Must,
            })
        });
        // A controller that runs no jobs need not have srun's ports open.
        rpcs.extend(both_ports.filter(|rpc| {
            (rpc.port == Port::Probe || record.hosts[rpc.to].in_job)
                && is_clear(fabric, causes, rpc)
        }));
    }
    rpcs.sort_unstable();
    rpcs.dedup();
    rpcs
}

/// Repeats the blocked connections, each beside one to netcheck's own port.
pub fn rechecks(causes: &[&Cause]) -> Vec<Rpc> {
    let blames = causes
        .iter()
        .flat_map(|cause| &cause.blames)
        .filter(|blame| blame.symptom.is_directed() && blame.symptom.is_over_tcp());
    let paths =
        blames.flat_map(|blame| blame.pairs.iter().map(|(from, to)| (blame.net, *from, *to)));
    let both_ports = |(net, from, to)| {
        [Port::Probe, Port::Srun].map(|port| Rpc { net, from, to, port, need: Need::Must })
    };
    paths.take(REPEATS).flat_map(both_ports).collect()
}

/// How long to wait for the connection and then for the reply, on a network whose slowest round
/// trip is `rtt`. A healthy check must not sit out Slurm's timeouts; a retest allows for one lost
/// SYN.
pub fn waits(record: &Record, rtt: Duration, retest: bool) -> (Duration, Duration) {
    let slurm = &record.policy.slurm;
    let base = Duration::from_millis(if retest { 1200 } else { 300 });
    (
        (base + 3 * rtt).min(slurm.tcp_timeout),
        (base + Duration::from_millis(300) + 6 * rtt).min(slurm.message_timeout),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_split_among_heads_that_forward_it() {
        let nodes: Vec<HostId> = (0..8).map(HostId).collect();
        assert_eq!(
            forwarders(&nodes, 2),
            [None, Some(0), Some(1), Some(0), None, Some(4), Some(5), Some(4)]
                .map(|it| it.map(HostId))
        );
        assert_eq!(forwarders(&nodes, 16), [None; 8]);
    }
}
