//! `config-drift`: Slurm reaches some nodes over one network and the rest over another.

use super::grouped;
use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity, slurm_network};
use crate::words;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let record = case.record;
    let placed = record.agents().filter(|(host, _)| record.hosts[*host].answered_by.is_none());
    let by_network =
        grouped(placed.filter_map(|(host, _)| Some((slurm_network::of_host(record, host)?, host))));
    let Some(usual) = slurm_network::current(record).filter(|_| by_network.len() > 1) else {
        return Vec::new();
    };
    // Partitions that have no network in common have no choice.
    let could_move = |host: &usize| case.views[usual].end(*host).is_some();
    let strays: Vec<_> = by_network
        .iter()
        .filter(|(net, _)| **net != usual)
        .flat_map(|(_, hosts)| hosts.iter().copied())
        .filter(could_move)
        .collect();
    if strays.is_empty() {
        return Vec::new();
    }
    let parts = by_network.iter().map(|(net, hosts)| {
        format!("{} over {}", names(record, hosts.iter().copied()), case.views[*net].label)
    });
    let summary =
        format!("Slurm's traffic is split between networks: it reaches {}", words::list(parts));
    let advice = "Point every NodeAddr at one network: nodes forward messages for \
        each other, so trouble on either now hits all";
    let listed = by_network.iter().map(|(net, hosts)| {
        (&record.networks[*net].id, hosts.iter().map(|host| record.name(*host)).collect::<Vec<_>>())
    });
    let finding = Finding::new(Kind::ConfigDrift, Severity::Warn, summary, advice)
        .with("slurm_networks", listed.collect::<std::collections::BTreeMap<_, _>>());
    vec![Cause::of_hosts(finding, strays)]
}
