//! `config-drift`: Slurm reaches some nodes over one network and the rest over another.

use std::collections::BTreeMap;

use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HostId, Kind, NetId, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording};

/// The nodes that Slurm reaches over each network.
#[derive(Debug)]
struct Split(BTreeMap<NetId, Vec<HostId>>);

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
    let record = evidence.record;
    let placed = record.agents().filter(|(host, _)| record.hosts[*host].answered_by.is_none());
    let by_network =
        grouped(placed.filter_map(|(host, _)| Some((record.slurm_net_of(host)?, host))));
    let Some(usual) = evidence.slurm_net.filter(|_| by_network.len() > 1) else {
        return Vec::new();
    };
    // Partitions that have no network in common have no choice.
    let could_move = |host: &usize| evidence.fabrics[usual].end(*host).is_some();
    let strays: Vec<_> = by_network
        .iter()
        .filter(|(net, _)| **net != usual)
        .flat_map(|(_, hosts)| hosts.iter().copied())
        .filter(could_move)
        .collect();
    if strays.is_empty() {
        return Vec::new();
    }
    vec![Cause::of_hosts(Split(by_network), Kind::ConfigDrift, Severity::Warn, strays)]
}

impl Fault for Split {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let (record, by_network) = (evidence.record, &self.0);
        let parts = by_network.iter().map(|(net, hosts)| {
            format!("{} over {}", names(record, hosts), evidence.fabrics[*net].label)
        });
        let summary =
            format!("Slurm's traffic is split between networks: it reaches {}", words::list(parts));
        let advice = "Point every NodeAddr at one network: nodes forward messages for each other, \
                      so trouble on either now hits all";
        let listed = by_network.iter().map(|(net, hosts)| {
            (
                &record.networks[*net].id,
                hosts.iter().map(|host| record.name(*host)).collect::<Vec<_>>(),
            )
        });
        Wording::new(summary, advice).with("slurm_networks", listed.collect::<BTreeMap<_, _>>())
    }
}
