//! `config-drift`: Slurm reaches some nodes over one network and the rest over another.

use netcheck_core::faults::SplitControl;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HostId, Kind, Severity, grouped};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let placed = record.agents().filter(|(host, _)| record.hosts[*host].answered_by.is_none());
    let by_network =
        grouped(placed.filter_map(|(host, _)| Some((record.slurm_net_of(host)?, host))));
    let Some(usual) = evidence.slurm_net.filter(|_| by_network.len() > 1) else {
        return Vec::new();
    };
    // A node that lacks the usual network has no choice, so it is not at fault.
    let could_move = |host: &HostId| evidence.fabrics[usual].end(*host).is_some();
    let strays: Vec<_> = by_network
        .iter()
        .filter(|(net, _)| **net != usual)
        .flat_map(|(_, hosts)| hosts.iter().copied())
        .filter(could_move)
        .collect();
    if strays.is_empty() {
        return Vec::new();
    }
    vec![Observed::of_hosts(SplitControl(by_network), Kind::ConfigDrift, Severity::Warn, strays)]
}
