//! `kernel-table`: a neighbour entry that gives a peer the wrong MAC.

use std::collections::{BTreeSet, HashMap};

use netcheck_core::faults::WrongNeighbour;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::model::{HostId, Kind, Severity, WrongEntry, pair_key};

use super::changes::unchanged_on;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    // An entry that cuts nothing must not share a finding, and so a drain, with one that does.
    let of_fabric = |fabric| {
        let is_harmful = |it: &&WrongEntry| {
            Fabric::pair(fabric, it.host, it.peer).is_some_and(|pair| pair.is_silent())
        };
        let (harmful, harmless): (Vec<_>, Vec<_>) =
            entries(fabric, causes, true).into_iter().partition(is_harmful);
        [harmful, harmless, entries(fabric, causes, false)].map(|entries| cause(fabric, &entries))
    };
    evidence.fabrics.iter().flat_map(of_fabric).flatten().collect()
}

fn entries<'a>(fabric: &Fabric<'a>, causes: &Causes, permanent: bool) -> Vec<&'a WrongEntry> {
    let record = fabric.record;
    let mut entries: Vec<_> = record
        .wrong_entries
        .iter()
        .filter(|entry| entry.net == fabric.net && entry.permanent == permanent)
        .collect();
    let mut stands_for = HashMap::<_, BTreeSet<HostId>>::new();
    for entry in &entries {
        stands_for.entry(&entry.mac).or_default().insert(entry.peer);
    }
    entries.retain(|entry| {
        let works = fabric.pair(entry.host, entry.peer).is_none_or(|pair| !pair.is_silent());
        // Clouds and routers answer for many with one MAC, and forward what they get.
        let is_proxy = works && stands_for[&entry.mac].len() > 1;
        let is_flux = !permanent && record.hosts[entry.peer].interface_with(&entry.mac).is_some();
        let is_duplicate = causes
            .on_path(fabric, entry.host, entry.peer)
            .any(|cause| cause.kind == Kind::DuplicateAddress);
        !is_proxy && !is_flux && !is_duplicate
    });
    entries
}

fn cause(fabric: &Fabric, entries: &[&WrongEntry]) -> Option<Observed> {
    let first = *entries.first()?;
    let peer = fabric.end(first.peer)?;
    let hosts: BTreeSet<HostId> = entries.iter().map(|entry| entry.host).collect();
    let is_silent =
        |ends: &(HostId, HostId)| fabric.pair(ends.0, ends.1).is_some_and(|pair| pair.is_silent());
    let silent: BTreeSet<_> =
        entries.iter().map(|entry| pair_key(entry.host, entry.peer)).filter(is_silent).collect();
    let peers: BTreeSet<HostId> = entries.iter().map(|entry| entry.peer).collect();
    let severity =
        if first.permanent && !silent.is_empty() { Severity::Fail } else { Severity::Warn };
    let hosts: Vec<HostId> = hosts.into_iter().collect();
    let seen = unchanged_on(fabric, &hosts);
    let fault = WrongNeighbour {
        first: first.clone(),
        address: peer.address.addr(),
        true_mac: peer.mac.clone(),
        peers,
    };
    let claims =
        (!silent.is_empty()).then_some((fabric.net, Part::Pairs(silent))).into_iter().collect();
    let cause = Observed::of_hosts(fault, Kind::KernelTable, severity, hosts).on([fabric.net]);
    Some(Observed { claims, ..cause.during(seen) })
}
