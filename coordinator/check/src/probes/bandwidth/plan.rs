//! Plans rounds of transfers. No host is in two pairs of a round, so pairs do not share a port.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use netcheck_core::faults::Rate;
use netcheck_core::infer::causes::Diagnosis;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Layout, Load, NetId, SwitchId, Transport, grouped};

use super::read;
use crate::job::{Job, Pairs};

/// How long a round saturates its links, and how long it takes including set-up.
pub const FILL: Duration = Duration::from_millis(750);
const ROUND: Duration = Duration::from_millis(850);
/// Each suspect is retested against this many peers; all retests fit in this many rounds.
const WITNESSES: usize = 2;
const RETEST_ROUNDS: usize = 12;
/// The networks that the default deadline allows for: eight rails, storage and management.
const NETWORKS: u32 = 10;

/// Senders and receivers: hosts, or whole leaves.
pub type Round<U = HostId> = Vec<(U, U)>;

/// A network, and the hosts that are measured on it.
pub struct Segment {
    pub net: NetId,
    pub over: Transport,
    pub hosts: Vec<HostId>,
    /// Hosts that are left out because of a fault or an absent agent.
    pub unfit: Vec<HostId>,
}

/// One segment for each set of cables.
pub fn segments(job: &Job, known: &Diagnosis) -> Vec<Segment> {
    let record = known.evidence.record;
    let segment = |fabric: &Fabric| {
        let has_rail = |net: &NetId| {
            record
                .rail(*net)
                .filter(|rail| {
                    !rail.is_iwarp() || record.rdma.working_paths().any(|path| path.0 == *net)
                })
                .is_some_and(|rail| 2 * rail.ends.len() > record.network(*net).ends.len())
        };
        let lead = fabric.on_same_cables.iter().copied().min_by_key(|net| {
            (!has_rail(net), std::cmp::Reverse(record.network(*net).ends.len()))
        })?;
        let rail = record.rail(lead).filter(|_| has_rail(&lead));
        let is_fit = |host: &HostId| {
            record.is_present(*host)
                && !known.causes.troubles(fabric, *host)
                && rail.is_none_or(|rail| {
                    rail.end(*host).is_some()
                        && !known.causes.explain(fabric, Symptom::RdmaSilence, *host, *host)
                })
        };
        let wanted = fabric
            .network
            .hosts()
            .filter(|host| !job.in_use.contains(host) && !record.hosts[*host].borrowed);
        let (hosts, unfit) = wanted.partition(is_fit);
        (lead == fabric.net).then_some(Segment {
            net: lead,
            over: if rail.is_some() { Transport::Rdma } else { Transport::Tcp },
            hosts,
            unfit,
        })
    };
    known.evidence.all_fabrics().filter_map(segment).collect()
}

/// How many rounds each network takes when nothing is slow.
pub fn rounds(job: &Job) -> usize {
    let (record, nodes) = (job.record(), job.nodes().count());
    let leaves = Layout::of(&record, None).by_leaf((0..nodes).map(HostId));
    let of_leaves = rings(&[(0..leaves.len()).collect()]).len();
    rings(&leaves).len()
        + of_leaves
        + if job.pairs == Pairs::All { nodes.saturating_sub(1) } else { 0 }
}

pub fn duration(job: &Job) -> Duration {
    ROUND * rounds(job) as u32
}

/// The time added to the default deadline. It is an estimate, as the networks are not known yet.
pub fn allowance(job: &Job) -> Duration {
    (duration(job) + ROUND * RETEST_ROUNDS as u32) * NETWORKS
}

/// The first rounds for `load`, before any retest.
pub fn first(evidence: &Evidence, segment: &Segment, load: Load) -> Vec<Round> {
    let (fabric, hosts) = (evidence.fabric(segment.net), &segment.hosts);
    match load {
        Load::Nodes => rings(&ring_members(evidence, fabric, hosts)),
        Load::Uplinks => {
            let leaves = leaves(evidence, segment);
            spread(&leaves, rings(&[leaves.keys().copied().collect()]))
        }
        Load::Matrix => (1..hosts.len())
            .map(|shift| {
                hosts.iter().copied().zip(hosts.iter().copied().cycle().skip(shift)).collect()
            })
            .collect(),
    }
}

/// Retests each suspect against its best peers, with as little other traffic as the rounds allow.
pub fn retests(evidence: &Evidence, segment: &Segment, load: Load) -> Vec<Round> {
    let fabric = evidence.fabric(segment.net);
    match load {
        Load::Nodes => {
            let remoteness = |a, b| {
                (
                    read::peer_group(evidence, fabric, a) != read::peer_group(evidence, fabric, b),
                    fabric.layout.distance(a, b),
                )
            };
            alone(&read::nodes(evidence, fabric), remoteness)
        }
        Load::Uplinks => {
            let leaves = leaves(evidence, segment);
            let size = |leaf: SwitchId| leaves.get(&leaf).map_or(0, Vec::len);
            let distance = |a: SwitchId, b: SwitchId| {
                fabric.layout.distance(
                    fabric.layout.switches[a].members[0],
                    fabric.layout.switches[b].members[0],
                )
            };
            spread(
                &leaves,
                alone(&read::uplinks(evidence, fabric), |a, b| (size(b) < size(a), distance(a, b))),
            )
        }
        Load::Matrix => Vec::new(),
    }
}

/// Groups hosts into rings by leaf and hardware class.
/// Hosts left alone are grouped by class across leaves, and then with any others.
fn ring_members(evidence: &Evidence, fabric: &Fabric, hosts: &[HostId]) -> Vec<Vec<HostId>> {
    let (mut ring_members, mut lone) = (Vec::<Vec<HostId>>::new(), hosts.to_vec());
    for (by_leaf, by_peer_group) in [(true, true), (false, true), (false, false)] {
        let mut groups = BTreeMap::<_, Vec<HostId>>::new();
        for host in lone.drain(..) {
            groups
                .entry((
                    fabric.layout.leaf(host).filter(|_| by_leaf),
                    by_peer_group.then(|| read::peer_group(evidence, fabric, host)),
                ))
                .or_default()
                .push(host);
        }
        groups.into_values().for_each(|group| {
            if group.len() > 1 { ring_members.push(group) } else { lone.extend(group) }
        });
    }
    if let (Some(ring), [last]) = (ring_members.first_mut(), &lone[..]) {
        ring.push(*last);
    }
    ring_members
}

/// Pairs each unit with both neighbours in both directions: four rounds, or six if a ring is odd.
fn rings<U: Copy>(rings: &[Vec<U>]) -> Vec<Round<U>> {
    let mut matchings = [Round::new(), Round::new(), Round::new()];
    for ring in rings {
        let size = ring.len();
        for place in 0..if size > 2 { size } else { size.saturating_sub(1) } {
            let closes_odd_ring = place == size - 1 && size % 2 == 1;
            matchings[if closes_odd_ring { 2 } else { place % 2 }]
                .push((ring[place], ring[(place + 1) % size]));
        }
    }
    let both_directions = |round: Round<U>| [round.iter().map(|(a, b)| (*b, *a)).collect(), round];
    matchings.into_iter().filter(|round| !round.is_empty()).flat_map(both_directions).collect()
}

/// The nodes of each leaf that are not slow themselves.
fn leaves(evidence: &Evidence, segment: &Segment) -> BTreeMap<SwitchId, Vec<HostId>> {
    let fabric = evidence.fabric(segment.net);
    let slow: BTreeSet<HostId> =
        read::nodes(evidence, fabric).iter().filter(|it| it.is_slow()).map(|it| it.unit).collect();
    let sound = segment.hosts.iter().filter(|host| !slow.contains(host));
    grouped(sound.filter_map(|host| Some((fabric.layout.leaf(*host)?, *host))))
}

/// Turns pairs of leaves into pairs of their nodes.
fn spread(leaves: &BTreeMap<SwitchId, Vec<HostId>>, rounds: Vec<Round<SwitchId>>) -> Vec<Round> {
    let of = |leaf: SwitchId| leaves.get(&leaf).into_iter().flatten().copied();
    rounds
        .into_iter()
        .map(|round| round.into_iter().flat_map(|(from, to)| of(from).zip(of(to))).collect())
        .collect()
}

fn alone<U: Copy + Ord, K: Ord>(
    rates: &[Rate<U>],
    remoteness: impl Fn(U, U) -> K,
) -> Vec<Round<U>> {
    let mut suspects: Vec<&Rate<U>> = rates.iter().filter(|rate| rate.is_slow()).collect();
    suspects.sort_by(|a, b| a.share().total_cmp(&b.share()));
    let mut rounds = vec![(Round::new(), BTreeSet::new()); RETEST_ROUNDS];
    // The path to every sound peer may cross a thin uplink, so the last turn uses a nearer suspect.
    for wants_sound in (0..=WITNESSES).map(|turn| turn < WITNESSES) {
        for suspect in &suspects {
            let path = |peer: U| {
                if suspect.is_inbound { (peer, suspect.unit) } else { (suspect.unit, peer) }
            };
            let is_new = |peer: &U| rounds.iter().all(|(round, _)| !round.contains(&path(*peer)));
            let free =
                rounds.iter().enumerate().filter(|(_, (_, busy))| !busy.contains(&suspect.unit));
            let Some((place, (_, busy))) = free.min_by_key(|(_, (round, _))| round.len()) else {
                continue;
            };
            let peers = rates.iter().filter(|it| {
                it.is_inbound != suspect.is_inbound
                    && !(wants_sound && it.is_slow())
                    && it.unit != suspect.unit
                    && !busy.contains(&it.unit)
            });
            let nearest = peers.min_by_key(|it| {
                (remoteness(suspect.unit, it.unit), it.is_slow(), !is_new(&it.unit))
            });
            if let Some(&Rate { unit: peer, .. }) = nearest.filter(|it| wants_sound || it.is_slow())
            {
                rounds[place].0.push(path(peer));
                rounds[place].1.extend([peer, suspect.unit]);
            }
        }
    }
    rounds.into_iter().map(|(round, _)| round).filter(|round| !round.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_rounds_of_disjoint_pairs_take_any_number_of_nodes_in_both_directions() {
        for size in 2..200 {
            let rounds = rings(&[(0..size).collect(), (size..size + 3).collect()]);
            assert_eq!(rounds.len(), 6);
            for round in &rounds {
                let hosts: BTreeSet<_> = round.iter().flat_map(|(a, b)| [a, b]).collect();
                assert_eq!(hosts.len(), 2 * round.len());
            }
            let (senders, receivers): (BTreeSet<_>, BTreeSet<_>) =
                rounds.concat().into_iter().unzip();
            assert_eq!((senders.len(), receivers.len()), (size + 3, size + 3));
        }
    }

    #[test]
    fn two_suspects_alone_under_a_leaf_are_retested_with_each_other_too() {
        let retested = |slow: &[(usize, bool)]| {
            let rate = |(unit, is_inbound)| {
                let mbit = if slow.contains(&(unit, is_inbound)) { 20.0 } else { 50.0 };
                let best = netcheck_core::model::Transfer {
                    net: NetId(0),
                    from: HostId(0),
                    to: HostId(1),
                    over: Transport::Tcp,
                    load: Load::Nodes,
                    retest: false,
                    mbit,
                    sender_idle_percent: 0,
                    receiver_full_percent: 0,
                    at_ms: 0,
                };
                Rate { unit, is_inbound, mbit, expected: Some(50.0), best, was_retested: false }
            };
            let rates: Vec<_> =
                (0..6).flat_map(|unit| [(unit, false), (unit, true)]).map(rate).collect();
            alone(&rates, |a, b| a / 2 != b / 2).concat()
        };
        assert!(retested(&[(1, false), (0, true)]).contains(&(1, 0)));
        assert_eq!(retested(&[(1, false)]), [(1, 0); WITNESSES]);
    }
}
