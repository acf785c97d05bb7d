//! `name-resolution`: a name that launchers hand to a node's peers, and that fails them.
use std::collections::BTreeSet;

use netcheck_core::faults::PeerName;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::AGREEING_NODES;
use netcheck_core::model::{HostId, Kind, NameLookup, NetId, Severity};

use super::causes::leads_to;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let reported: BTreeSet<&HostId> = causes
        .0
        .iter()
        .filter(|it| it.kind == Kind::NameResolution)
        .flat_map(|it| &it.hosts)
        .collect();
    let works = |it: &NameLookup| leads_to(&record.hosts[it.of], &it.addresses);
    let (own, by_peers): (Vec<&NameLookup>, Vec<_>) = record
        .name_lookups
        .iter()
        .filter(|it| !reported.contains(&it.by) && !reported.contains(&it.of))
        .partition(|it| it.by == it.of);
    let private: BTreeSet<_> =
        own.iter().filter(|it| works(it)).map(|it| (it.of, &it.name)).collect();
    // A site whose names resolve nowhere gives its jobs addresses.
    let is_unknown = |it: &&NameLookup| !works(it) && private.contains(&(it.of, &it.name));
    let unknown: Vec<&NameLookup> = by_peers.iter().copied().filter(is_unknown).collect();

    let network = |it: &NameLookup| {
        record.networks.position(|net| {
            net.end(it.of).is_some_and(|end| it.addresses.contains(&end.address.addr()))
        })
    };
    let in_slurm: Vec<_> = by_peers
        .iter()
        .filter(|it| it.name == record.hosts[it.of].slurm_name())
        .filter_map(|it| Some((*it, network(it)?)))
        .collect();
    // Nodes that are dialled by that name have it on Slurm's network.
    let dialled = record
        .agents()
        .filter(|(host, _)| record.hosts[*host].dial == record.hosts[*host].slurm_name())
        .filter_map(|(host, _)| record.slurm_net_of(host));
    let usual = commonest(in_slurm.iter().map(|(_, net)| *net).chain(dialled))
        .filter(|(_, count)| *count >= AGREEING_NODES);
    let is_astray = |(it, net): &&(&NameLookup, NetId)| {
        usual.is_some_and(|(usual, _)| usual != *net && record.networks[usual].end(it.of).is_some())
    };
    let astray: Vec<&NameLookup> = in_slurm.iter().filter(is_astray).map(|(it, _)| *it).collect();

    let cause = |lookups: Vec<&NameLookup>, fault: fn(NameLookup) -> PeerName| {
        let hosts: BTreeSet<HostId> = lookups.iter().map(|it| it.of).collect();
        Some(Observed::of_hosts(
            fault((*lookups.first()?).clone()),
            Kind::NameResolution,
            Severity::Warn,
            hosts,
        ))
    };
    cause(unknown, PeerName::Unknown)
        .into_iter()
        .chain(cause(astray, PeerName::OnOtherNetwork))
        .collect()
}
