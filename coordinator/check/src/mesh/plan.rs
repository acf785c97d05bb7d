//! Chooses the paths of the standing mesh: for each node and network, two peers in its leaf and two far away.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::{HostId, NetId, pair_key};
use netcheck_proto::calls::{Batch, DatagramBatch, MeshPath, Source};
use netcheck_proto::limits::MESH_PATHS;

use crate::probes::latency::plan::sweep;
use crate::probes::rdma::{links, read};
use crate::session::Neighbours;

#[derive(Clone)]
pub struct Path {
    pub net: NetId,
    pub peer: HostId,
    pub probe: MeshPath,
    pub works: bool,
}

impl Path {
    pub fn plane(&self) -> super::pairs::Plane {
        (matches!(self.probe, MeshPath::Rdma(_)), self.net)
    }
}

/// Only pairs that the check found clearly working or clearly cut are followed. They need no new
/// ARP, and a lossy pair would never be quiet. Both ends probe, since one may be unable to report.
pub fn paths(evidence: &Evidence, neighbours: &Neighbours) -> BTreeMap<HostId, Vec<Path>> {
    let (record, mut all) = (evidence.record, BTreeMap::<HostId, Vec<Path>>::new());
    for fabric in evidence.all_fabrics().filter(|it| it.network.ends.len() > 1) {
        let (net, over_rdma) = (fabric.net, read::pairs(record, fabric.net));
        let mut pairs: Vec<_> =
            sweep::choose(&fabric.layout.by_leaf(fabric.network.hosts()), false, 0)
                .into_iter()
                .map(|(a, b)| pair_key(a, b))
                .collect();
        pairs.sort_unstable();
        pairs.dedup();
        for (a, b) in
            pairs.into_iter().filter(|(a, b)| record.is_present(*a) && record.is_present(*b))
        {
            let by_udp = fabric
                .pair(a, b)
                .filter(|it| !it.has_round_trip() || it.stray_losses == 0 && it.outage().is_none())
                .map(|it| it.has_round_trip());
            let by_rdma = over_rdma
                .get(&(a, b))
                .filter(|it| !it.batches.is_empty())
                .filter(|it| {
                    !it.has_echo() || it.batches.iter().all(|batch| batch.echoed == batch.sent)
                })
                .map(read::Pair::has_echo);
            for (from, peer) in [(a, b), (b, a)] {
                let own = all.entry(from).or_default();
                let datagram = record
                    .rail(net)
                    .and_then(|rail| rail.end(from).zip(rail.end(peer)))
                    .map(|(own, far)| {
                        MeshPath::Rdma(DatagramBatch {
                            id: 0,
                            end: own.place,
                            peer: links::peer(far, own),
                            count: 1,
                        })
                    });
                // A filtered probe port works in one direction only.
                let is_filtered = by_udp == Some(true) && !fabric.responds(peer);
                let probes = [
                    udp(fabric, neighbours, from, peer).zip(by_udp).filter(|_| !is_filtered),
                    datagram.zip(by_rdma),
                ];
                own.extend(probes.into_iter().flatten().map(|(probe, works)| Path {
                    net,
                    peer,
                    probe,
                    works,
                }));
                own.truncate(MESH_PATHS);
            }
        }
    }
    all
}

fn udp(fabric: &Fabric, neighbours: &Neighbours, from: HostId, to: HostId) -> Option<MeshPath> {
    let (own, far, agent) =
        (fabric.end(from)?, fabric.end(to)?, fabric.record.hosts[to].agent.as_ref()?);
    Some(MeshPath::Udp(Batch {
        id: 0,
        source: Source { pinned: own.pinned || far.pinned, ..own.source() },
        target: SocketAddr::new(far.address.addr(), agent.greeting.probe_port),
        mac: neighbours.direct(fabric.record, (fabric.net, from, to)),
        count: 1,
        first_flow: 0,
        size: 0,
        gap_ms: 0,
    }))
}
