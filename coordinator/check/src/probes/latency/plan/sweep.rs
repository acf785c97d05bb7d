//! The first look at every network: all pairs where that is harmless, otherwise a sample.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::{HostId, NetId, Network, Purpose, Record, pair_key};

use crate::job::{ALL_PAIRS_NODES, Pairs};
use crate::session::order::{Order, order};
use crate::session::{Hop, Neighbours};

/// Round trips through each node's port, of small probes and of full-size ones, which bit errors
/// hit more often. 2% loss then goes unseen once in 130 checks.
const PROBES_PER_NODE: usize = 120;
/// How many nodes the controller probes.
const WITNESSED_NODES: usize = 8;
/// The sweep does not judge silence, so its wait need only spare healthy pairs a retest.
const WAIT: Duration = Duration::from_millis(100);

/// How many peers each node can have on each network without filling half of its neighbour table's
/// room. Probes through a packet socket take none.
pub fn peer_limit(record: &Record) -> usize {
    let mut loads = HashMap::<(HostId, bool), Vec<usize>>::new();
    for network in &record.networks {
        let by_kernel = network.ends.iter().filter(|end| !Neighbours::is_raw(record, end)).count();
        for (end, peers) in network.peers_to_resolve().filter(|_| by_kernel > 0) {
            let peers = if Neighbours::is_raw(record, end) { peers.min(by_kernel) } else { peers };
            loads.entry((end.host, network.is_ipv6())).or_default().push(peers);
        }
    }
    let limits = loads.into_iter().filter_map(|((host, ipv6), peers)| {
        let room =
            record.hosts[host].agent.as_ref()?.inventory.neighbours(ipv6)?.room() as usize / 2;
        (peers.iter().sum::<usize>() > room).then(|| room / peers.len())
    });
    limits.min().unwrap_or(usize::MAX)
}

pub fn covers_all(network: &Network, pairs: Pairs, peer_limit: usize) -> bool {
    pairs != Pairs::Sample
        && network.ends.len() <= ALL_PAIRS_NODES
        && network.ends.len() - 1 <= peer_limit
}

pub fn first(evidence: &Evidence, pairs: Pairs, peer_limit: usize) -> Vec<Order> {
    let mut orders = Vec::new();
    for fabric in evidence.fabrics.iter().filter(|fabric| fabric.network.ends.len() >= 2) {
        let leaves = fabric.layout.by_leaf(fabric.network.hosts());
        let ring = leaves.concat();
        let chosen = choose(&leaves, covers_all(fabric.network, pairs, peer_limit), peer_limit);
        // One lost probe must not make a pair look silent.
        let share = |pairs: usize| (PROBES_PER_NODE * ring.len()).div_ceil(2 * pairs).max(2) as u16;
        let count = share(chosen.len());
        orders.extend(chosen.iter().map(|(from, to)| Order {
            count,
            wait: WAIT,
            ..order(fabric, *from, *to, Purpose::Sweep)
        }));
        let from_above = witnessed_from_above(fabric, &leaves).into_iter();
        orders.extend(from_above.map(|(from, to)| Order {
            count: 2 * count,
            wait: WAIT,
            ..order(fabric, from, to, Purpose::Sweep)
        }));
        // Full-size packets to a near and a far peer cross every port and
        // uplink in both directions.
        let full_size = near_and_far(&ring, &chosen);
        let count = share(full_size.len());
        orders.extend(full_size.into_iter().map(|(from, to)| Order {
            count,
            wait: WAIT,
            ..order(fabric, from, to, Purpose::FullSize)
        }));
    }
    orders
}

/// The pairs of a first look, the nearest first.
pub fn choose(leaves: &[Vec<HostId>], all: bool, peer_limit: usize) -> Vec<(HostId, HostId)> {
    let ring = leaves.concat();
    match all {
        // Both nodes send, so that each responder and each direction's firewall is tested.
        true if ring.len() == 2 => vec![(ring[0], ring[1]), (ring[1], ring[0])],
        true => at_offsets(&ring, 1..ring.len() / 2 + 1),
        false => sample(leaves, &ring, peer_limit),
    }
}

/// Pairs each host with the first and the last of the peers that it probes.
pub fn near_and_far(ring: &[HostId], chosen: &[(HostId, HostId)]) -> Vec<(HostId, HostId)> {
    let mut targets = HashMap::<HostId, (HostId, HostId)>::new();
    chosen.iter().for_each(|(from, to)| targets.entry(*from).or_insert((*to, *to)).1 = *to);
    let asking = ring.iter().filter_map(|from| Some((*from, *targets.get(from)?)));
    asking.flat_map(|(from, (near, far))| BTreeSet::from([(from, near), (from, far)])).collect()
}

/// Pairs from the controller. With two racks, only it can tell whose uplink lost packets, and a
/// short dropout would be over before a retest.
fn witnessed_from_above(fabric: &Fabric, leaves: &[Vec<HostId>]) -> Vec<(HostId, HostId)> {
    let controller = fabric.network.controller.as_ref().map(|end| end.host);
    let controller = controller.filter(|host| fabric.record.is_present(*host) && leaves.len() <= 2);
    let nodes = leaves.iter().flat_map(|leaf| {
        leaf.iter().step_by(leaf.len().div_ceil(WITNESSED_NODES / leaves.len().min(2)).max(1))
    });
    controller.into_iter().flat_map(|from| nodes.clone().map(move |to| (from, *to))).collect()
}

/// For `--pairs all`: the pairs that are `offsets` apart on each ring and have not been probed yet.
pub fn wave(evidence: &Evidence, offsets: Range<usize>) -> Vec<Order> {
    let of_fabric = |fabric: &Fabric| {
        let ring = fabric.layout.by_leaf(fabric.network.hosts()).concat();
        let fresh = at_offsets(&ring, offsets.clone())
            .into_iter()
            .filter(|(from, to)| fabric.pair(*from, *to).is_none());
        fresh
            .map(|(from, to)| Order {
                count: 2,
                wait: WAIT,
                ..order(fabric, from, to, Purpose::Sweep)
            })
            .collect::<Vec<_>>()
    };
    evidence.fabrics.iter().flat_map(of_fabric).collect()
}

/// Pairs each host with those `offsets` further round the ring, so that no host is
/// everyone's first target.
pub fn at_offsets(
    ring: &[HostId],
    offsets: impl IntoIterator<Item = usize>,
) -> Vec<(HostId, HostId)> {
    let size = ring.len();
    let offsets = offsets.into_iter().filter(|offset| (1..=size / 2).contains(offset));
    // Halfway round, both ends would pick each other.
    let askers = |offset: usize| if 2 * offset == size { offset } else { size };
    offsets
        .flat_map(|offset| {
            (0..askers(offset)).map(move |place| (ring[place], ring[(place + offset) % size]))
        })
        .collect()
}

/// Up to ten peers a node, and never fewer than four:
/// inside its leaf, in the next one, and far away.
fn sample(leaves: &[Vec<HostId>], ring: &[HostId], peer_limit: usize) -> Vec<(HostId, HostId)> {
    let inside =
        |offset| leaves.iter().flat_map(|leaf| at_offsets(leaf, [offset])).collect::<Vec<_>>();
    let widest = leaves.iter().map(Vec::len).max().unwrap_or(1);
    let next_leaf = if leaves.len() > 1 { widest } else { ring.len().isqrt() };
    let across = |offset| at_offsets(ring, [offset]);
    let layers = [
        (0, inside(1)),
        (4, across((ring.len() - 1) / 2)),
        (1, inside(2)),
        (2, across(next_leaf)),
        (3, across(ring.len() / 3)),
    ];
    let mut layers: Vec<_> = layers.into_iter().take((peer_limit / 2).max(2)).collect();
    layers.sort_by_key(|(nearness, _)| *nearness);
    let mut seen = BTreeSet::new();
    let pairs = layers
        .into_iter()
        .flat_map(|(_, pairs)| pairs)
        .chain(across(1).into_iter().filter(|_| ring.len() <= 3));
    pairs.filter(|(from, to)| seen.insert(pair_key(*from, *to))).collect()
}

/// One silent pair for each host that the silence may follow, from that host.
pub fn kernel_trials(record: &Record, silent: &[Hop]) -> Vec<Hop> {
    let mut counts = HashMap::<(NetId, HostId), usize>::new();
    silent
        .iter()
        .flat_map(|(net, a, b)| [(*net, *a), (*net, *b)])
        .for_each(|end| *counts.entry(end).or_default() += 1);
    let is_live = |net: NetId, host| record.networks[net].end(host).is_some_and(|end| end.live);
    let live = silent.iter().filter(|(net, a, b)| is_live(*net, *a) && is_live(*net, *b));
    let mut trials: Vec<Hop> = live
        .map(
            |&(net, a, b)| {
                if counts[&(net, b)] > counts[&(net, a)] { (net, b, a) } else { (net, a, b) }
            },
        )
        .collect();
    let mut asking = BTreeSet::new();
    trials.retain(|(net, from, _)| asking.insert((*net, *from)));
    trials
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_the_offsets_give_every_pair_once() {
        for size in 2..40 {
            let pairs = at_offsets(&(0..size).map(HostId).collect::<Vec<_>>(), 1..size);
            assert_eq!(pairs.len(), size * (size - 1) / 2);
            assert_eq!(
                pairs.iter().map(|(a, b)| pair_key(*a, *b)).collect::<BTreeSet<_>>().len(),
                pairs.len()
            );
        }
    }

    #[test]
    fn a_sample_gives_every_node_peers_inside_and_outside_its_leaf() {
        let ring: Vec<HostId> = (0..1000).map(HostId).collect();
        let leaves: Vec<_> = ring.chunks(48).map(<[_]>::to_vec).collect();
        for (limit, most) in [(0, 4), (usize::MAX, 10)] {
            let pairs = sample(&leaves, &ring, limit);
            for host in &ring {
                let peers: Vec<_> = pairs
                    .iter()
                    .filter(|(a, b)| a == host || b == host)
                    .map(|(a, b)| a.0 / 48 == b.0 / 48)
                    .collect();
                assert!(
                    peers.contains(&true) && peers.contains(&false) && peers.len() <= most,
                    "{host:?}: {peers:?}"
                );
            }
        }
    }
}
