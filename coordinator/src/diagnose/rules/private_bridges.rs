//! `config-drift`, as `info`: bridges like docker0, which lead nowhere but which MPI may pick.

use std::collections::BTreeSet;

use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::networks::private_bridges;
use crate::words;

/// A host that runs many containers has as many bridges.
const LISTED: usize = 16;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let bridges = private_bridges(case.record);
    let hosts: BTreeSet<_> = bridges.values().flatten().copied().collect();
    if hosts.is_empty() {
        return Vec::new();
    }
    let list = bridges.keys().copied().take(LISTED).collect::<Vec<_>>().join(",");
    let summary = format!(
        "{} on {} {} to no other node, and MPI may pick {}",
        words::list(bridges.keys()),
        names(case.record, hosts.iter().copied()),
        words::agree(bridges.len(), "leads", "lead"),
        words::agree(bridges.len(), "it", "them"),
    );
    let advice = format!(
        "If jobs hang at start, set OMPI_MCA_btl_tcp_if_exclude=lo,{list} \
         UCX_NET_DEVICES=^{list} NCCL_SOCKET_IFNAME=^lo,{list}"
    );
    let finding = Finding::new(Kind::ConfigDrift, Severity::Info, summary, advice)
        .with("bridges", bridges.keys().collect::<Vec<_>>());
    vec![Cause::of_hosts(finding, hosts)]
}
