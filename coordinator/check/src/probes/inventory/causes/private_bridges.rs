//! `config-drift`, as `info`: bridges like docker0, which lead nowhere but which MPI may pick.

use std::collections::BTreeSet;

use netcheck_core::faults::PrivateBridges;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Kind, Severity};
use netcheck_core::networks::private_bridges;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let bridges = private_bridges(evidence.record);
    let hosts: BTreeSet<_> = bridges.values().flatten().copied().collect();
    if hosts.is_empty() {
        return Vec::new();
    }
    let fault = PrivateBridges(bridges.into_keys().map(Into::into).collect());
    vec![Observed::of_hosts(fault, Kind::ConfigDrift, Severity::Info, hosts)]
}
