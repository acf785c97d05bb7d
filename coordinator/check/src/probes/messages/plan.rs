//! Plans TCP exchanges: Slurm's, with the controller and along its forwarding tree, and a job's.

use std::collections::BTreeSet;
use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::{Suspicion, suspects};
use netcheck_core::model::{ByNet, HostId, Kind, NetId, Port, Record, Severity};

use super::read::is_overdue;
use crate::probes::latency::plan::sweep;
use crate::session::{Hop, Need};

/// The most nodes that the controller's agent exchanges with on a network;
/// the rest are reached by forwarding.
const HUB_PEERS: usize = 1024;
/// Up to this size every pair connects, as far as the ARP budget allows.
const ALL_PAIRS: usize = 32;
/// With this set, jobs have been moved to ports that are open.
pub const PORT_SETTING: &str = "OMPI_MCA_btl_tcp_port_min_v4";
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
    let (record, mut rpcs) = (evidence.record, Vec::new());
    for fabric in &evidence.fabrics {
        let Some(hub) = hub(fabric, causes) else { continue };
        let ring: Vec<HostId> =
            fabric.network.hosts().filter(|host| record.is_present(*host)).collect();
        let rpc = |from, to, port, need| Rpc { net: fabric.net, from, to, port, need };
        let is_clear = |rpc: &Rpc| rpc.from != rpc.to && is_clear(fabric, causes, rpc);
        let mut wanted = Vec::new();

        // Each node makes and takes a connection on each of a job's ports, and a stream.
        let ports = job_ports(evidence, fabric);
        for (place, to) in ring.iter().enumerate() {
            let mut before =
                (1..ring.len().min(9)).map(|back| ring[(place + ring.len() - back) % ring.len()]);
            let from = before.find(|from| is_clear(&rpc(*from, *to, Port::Srun, Need::Must)));
            wanted.extend(
                from.iter()
                    .flat_map(|from| ports.iter().map(|port| rpc(*from, *to, *port, Need::Must))),
            );
        }

        let nodes: Vec<HostId> = ring.iter().copied().filter(|host| *host != hub).collect();
        let table = record.hosts[hub]
            .agent
            .as_ref()
            .and_then(|agent| agent.inventory.neighbours(fabric.network.is_ipv6()));
        let room =
            table.map_or(usize::MAX, |table| table.room() as usize / 2 / evidence.fabrics.len());
        let stride = nodes.len().div_ceil(room.clamp(4, HUB_PEERS)).max(1);
        // A hub that is a node has room for only a few, so they are taken from all over the job.
        let mut spokes: Vec<(usize, HostId)> =
            nodes.iter().copied().step_by(stride).enumerate().collect();
        spokes.sort_by_key(|(place, _)| place.reverse_bits());
        // Whoever calls first asks for the other's address, and the hub too must be asked.
        let both_ways = |(turn, (_, node)): (usize, (usize, HostId))| {
            if turn % 2 == 0 { [(hub, node), (node, hub)] } else { [(node, hub), (hub, node)] }
        };
        let mut pairs: Vec<_> = spokes.into_iter().enumerate().flat_map(both_ways).collect();
        let senders = forwarders(&nodes, record.policy.slurm.tree_width).into_iter().zip(&nodes);
        let forwarded = senders.filter_map(|(from, to)| Some((from?, *to)));
        let offsets =
            (1..=ring.len() / 2).rev().take(if ring.len() <= ALL_PAIRS { usize::MAX } else { 1 });
        pairs.extend(sweep::at_offsets(&ring, offsets).into_iter().chain(forwarded));
        let mut seen = BTreeSet::new();
        pairs.retain(|pair| seen.insert(*pair));
        wanted.extend(pairs.into_iter().map(|(from, to)| rpc(from, to, Port::Probe, Need::May)));
        rpcs.extend(wanted.into_iter().filter(is_clear));
    }
    rpcs
}

/// The ports that jobs would use on a network, as they are set up.
fn job_ports(evidence: &Evidence, fabric: &Fabric) -> Vec<Port> {
    let policy = &evidence.record.policy;
    let is_used = |port: &Port| match port {
        Port::Srun | Port::Stream => true,
        _ if policy.environment.contains_key(PORT_SETTING) => false,
        Port::Ephemeral => policy.slurm.srun_ports.is_some(),
        // torchrun goes by the nodes' names.
        _ => !port.is_torchruns() || evidence.slurm_net == Some(fabric.net),
    };
    Port::OF_JOBS.into_iter().chain([Port::Stream]).filter(is_used).collect()
}

/// netcheck's port and srun's, and any other on which a connection has failed.
fn ports_in_doubt(record: &Record, net: NetId) -> BTreeSet<Port> {
    let failed = record.messages.iter().filter(|it| it.net == net && is_overdue(record, it));
    failed.map(|it| it.port).chain([Port::Probe, Port::Srun]).collect()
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
        || rpc.port == Port::Stream && causes.explain(fabric, Symptom::Stream, rpc.from, rpc.to)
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
        // There are always `width` branches, if there are as many nodes.
        let mut rest = nodes;
        for left in (1..=width.min(nodes.len())).rev() {
            let branch;
            (branch, rest) = rest.split_at(rest.len().div_ceil(left));
            senders.push(sender);
            split(&branch[1..], Some(branch[0]), width, senders);
        }
    }
    let mut senders = Vec::with_capacity(nodes.len());
    split(nodes, None, width.max(2), &mut senders);
    senders
}

/// Repeats what failed or was slow, and tries the hosts involved against witnesses.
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
        let ports = ports_in_doubt(record, fabric.net);
        let on_all_ports = wanted.into_iter().flat_map(|(from, to)| {
            ports.iter().map(move |&port| Rpc { net: fabric.net, from, to, port, need: Need::Must })
        });
        // A controller that runs no jobs need not have srun's ports open.
        rpcs.extend(on_all_ports.filter(|rpc| {
            (rpc.port == Port::Probe || record.hosts[rpc.to].in_job)
                && is_clear(fabric, causes, rpc)
        }));
    }
    rpcs.sort_unstable();
    rpcs.dedup();
    rpcs
}

/// Repeats the blocked connections, each beside one to netcheck's own port.
pub fn rechecks(record: &Record, causes: &[&Cause]) -> Vec<Rpc> {
    let blames = causes
        .iter()
        .flat_map(|cause| &cause.blames)
        .filter(|blame| blame.symptom.is_directed() && blame.symptom.is_over_tcp());
    let paths =
        blames.flat_map(|blame| blame.pairs.iter().map(|(from, to)| (blame.net, *from, *to)));
    let ports: ByNet<_> = record.networks.keys().map(|net| ports_in_doubt(record, net)).collect();
    let on_all_ports = |(net, from, to): Hop| {
        ports[net].iter().map(move |&port| Rpc { net, from, to, port, need: Need::Must })
    };
    paths.take(REPEATS).flat_map(on_all_ports).collect()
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
