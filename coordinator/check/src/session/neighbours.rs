//! Which pairs need ARP to be probed, and what their neighbour caches hold.
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use netcheck_core::model::{Endpoint, HostId, NetId, Record, WrongEntry};
use netcheck_proto::arp::{ArpCost, EntryState};
use netcheck_proto::calls::{CheckNeighbours, Neighbour};

use super::Session;
use super::agents::micros;

/// From one host to another, on a network.
pub type Hop = (NetId, HostId, HostId);

#[derive(Default)]
pub struct Neighbours {
    /// The first host's entry for the second.
    entries: HashMap<Hop, EntryState>,
    /// The hosts whose probes pass only by the kernel's path, as in a cloud that answers ARP itself.
    pub kernel_only: HashSet<(NetId, HostId)>,
}

/// Both ends, if they are on one link.
fn on_link(record: &Record, (net, a, b): Hop) -> Option<[&Endpoint; 2]> {
    let network = record.networks.get(net)?;
    let (a, b) = (network.end(a)?, network.end(b)?);
    (a.shares_link(b) && a.address.addr() != b.address.addr()).then_some([a, b])
}

impl Neighbours {
    /// Whether the end can send probes through a packet socket.
    pub fn is_raw(record: &Record, end: &Endpoint) -> bool {
        end.mac.ethernet().is_some()
            && record.hosts[end.host].agent.as_ref().is_some_and(|it| it.greeting.raw_sockets)
    }

    /// The MAC to send to, if the pair can do without the kernel's path.
    pub fn direct(&self, record: &Record, hop: Hop) -> Option<[u8; 6]> {
        let ends = on_link(record, hop)?;
        let is_able = |end: &&Endpoint| {
            Self::is_raw(record, end) && !self.kernel_only.contains(&(hop.0, end.host))
        };
        ends[1].mac.ethernet().filter(|_| ends.iter().all(is_able))
    }

    pub fn lacks_entry(&self, hop: Hop) -> bool {
        self.entries.get(&hop) == Some(&EntryState::Absent)
    }

    /// On Ethernet, the direction in which a kernel has to ask for its peer's address, if any.
    pub fn asking(&self, record: &Record, hop @ (net, a, b): Hop) -> Option<Hop> {
        on_link(record, hop)?[0].mac.ethernet()?;
        [hop, (net, b, a)].into_iter().find(|hop| self.lacks_entry(*hop))
    }

    /// The ARP that the kernel's path costs both ends; `None` if it is free.
    pub fn cost(&self, record: &Record, hop @ (net, a, b): Hop) -> Option<ArpCost> {
        let [own, _] = on_link(record, hop)?;
        own.mac.ethernet().filter(|_| own.address.addr().is_ipv4())?;
        ArpCost::between(
            [(net, a, b), (net, b, a)]
                .map(|hop| self.entries.get(&hop).copied().unwrap_or(EntryState::Absent)),
        )
    }
}

impl Session<'_> {
    /// Reads each first host's entry for the second, unless that is known, and records the wrong ones.
    pub async fn read_entries(&mut self, hops: impl Iterator<Item = Hop>) {
        let (record, mut peers) =
            (&self.record, BTreeMap::<HostId, BTreeMap<NetId, BTreeSet<HostId>>>::new());
        for (net, host, peer) in hops.filter(|hop| {
            !self.neighbours.entries.contains_key(hop) && on_link(record, *hop).is_some()
        }) {
            peers.entry(host).or_default().entry(net).or_default().insert(peer);
        }
        let link = |host: HostId, net: NetId, peers: &BTreeSet<HostId>| {
            let ends = peers.iter().filter_map(|peer| record.networks[net].end(*peer));
            Some((
                record.networks[net].end(host)?.source(),
                ends.map(|end| Neighbour { address: end.address.addr(), mac: end.mac.clone() })
                    .collect(),
            ))
        };
        let call = |host, nets: &BTreeMap<_, _>| CheckNeighbours {
            links: nets.iter().filter_map(|(net, peers)| link(host, *net, peers)).collect(),
        };
        let calls: Vec<_> = peers.iter().map(|(host, nets)| (*host, call(*host, nets))).collect();
        for answer in self.ask("the reading of neighbour entries", &calls, Duration::ZERO).await {
            let (record, host) = (&mut self.record, answer.host);
            if let Some(agent) = &mut record.hosts[host].agent {
                agent.slowest_call_us = agent.slowest_call_us.max(micros(answer.took));
            }
            let hops = peers[&host]
                .iter()
                .flat_map(|(net, peers)| peers.iter().map(move |peer| (*net, host, *peer)));
            self.neighbours.entries.extend(hops.clone().zip(answer.reply.states));
            for entry in answer.reply.wrong_entries.into_iter().take(64) {
                let owner = hops.clone().find(|(net, _, peer)| {
                    record.networks[*net]
                        .end(*peer)
                        .is_some_and(|end| end.address.addr() == entry.address)
                });
                record.wrong_entries.extend(owner.map(|(net, _, peer)| WrongEntry {
                    net,
                    host,
                    peer,
                    mac: entry.mac,
                    permanent: entry.permanent,
                }));
            }
        }
    }
}
