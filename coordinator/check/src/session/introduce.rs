//! Warms the neighbour caches of the pairs that are about to be probed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use netcheck_core::model::{HostId, NetId, Record, WrongEntry};
use netcheck_proto::calls::{Introduce, Neighbour};

use super::agents::{Agents, micros};

/// Has both ends of each pair introduce themselves, so that probes cause no ARP broadcasts.
pub async fn introduce(
    agents: &mut Agents<'_>,
    record: &mut Record,
    pairs: impl Iterator<Item = (NetId, HostId, HostId)>,
) {
    let mut peers = BTreeMap::<HostId, BTreeMap<NetId, BTreeSet<HostId>>>::new();
    for (net, a, b) in pairs {
        peers.entry(a).or_default().entry(net).or_default().insert(b);
        peers.entry(b).or_default().entry(net).or_default().insert(a);
    }
    let link = |host: HostId, net: NetId, peers: &BTreeSet<HostId>| {
        let (network, own) = (&record.networks[net], record.networks[net].end(host)?);
        let on_link = peers
            .iter()
            .filter_map(|peer| network.end(*peer))
            .filter(|end| end.shares_link(own) && end.address != own.address);
        Some((
            own.source(),
            on_link
                .map(|end| Neighbour { address: end.address.addr(), mac: end.mac.clone() })
                .collect(),
        ))
    };
    let call = |host, nets: &BTreeMap<_, _>| Introduce {
        links: nets.iter().filter_map(|(net, peers)| link(host, *net, peers)).collect(),
    };
    let calls: Vec<_> = peers.iter().map(|(host, nets)| (*host, call(*host, nets))).collect();
    for answer in agents.ask(record, "the introductions", &calls, Duration::ZERO).await {
        if let Some(agent) = &mut record.hosts[answer.host].agent {
            agent.slowest_call_us = agent.slowest_call_us.max(micros(answer.took));
        }
        for entry in answer.reply.wrong_entries.into_iter().take(64) {
            let owners = peers[&answer.host]
                .iter()
                .flat_map(|(net, peers)| peers.iter().map(move |peer| (*net, *peer)));
            let mut owners = owners.filter(|(net, peer)| {
                record.networks[*net]
                    .end(*peer)
                    .is_some_and(|end| end.address.addr() == entry.address)
            });
            let wrong = owners.next().map(|(net, peer)| WrongEntry {
                net,
                host: answer.host,
                peer,
                mac: entry.mac,
                permanent: entry.permanent,
            });
            let is_new = wrong.filter(|wrong| {
                !record.wrong_entries.iter().rev().take(4096).any(|known| known == wrong)
            });
            record.wrong_entries.extend(is_new);
        }
    }
}
