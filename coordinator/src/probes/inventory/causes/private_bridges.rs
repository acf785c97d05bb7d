//! `config-drift`, as `info`: bridges like docker0, which lead nowhere but which MPI may pick.

use std::collections::BTreeSet;

use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{Kind, Severity};
use crate::networks::private_bridges;
use crate::probes::phrases::names;
use crate::words::{self, Wording};

/// A host that runs many containers has as many bridges.
const LISTED: usize = 16;

#[derive(Debug)]
struct PrivateBridges(Vec<String>);

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
    let bridges = private_bridges(evidence.record);
    let hosts: BTreeSet<_> = bridges.values().flatten().copied().collect();
    if hosts.is_empty() {
        return Vec::new();
    }
    let fault = PrivateBridges(bridges.into_keys().map(Into::into).collect());
    vec![Cause::of_hosts(fault, Kind::ConfigDrift, Severity::Info, hosts)]
}

impl Fault for PrivateBridges {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let bridges = &self.0;
        let list = bridges[..bridges.len().min(LISTED)].join(",");
        let summary = format!(
            "{} on {} {} to no other node, and MPI may pick {}",
            words::list(bridges),
            names(evidence.record, &cause.hosts),
            words::agree(bridges.len(), "leads", "lead"),
            words::agree(bridges.len(), "it", "them"),
        );
        let advice = format!(
            "If jobs hang at start, set OMPI_MCA_btl_tcp_if_exclude=lo,{list} \
             UCX_NET_DEVICES=^{list} NCCL_SOCKET_IFNAME=^lo,{list}"
        );
        Wording::new(summary, advice).with("bridges", bridges)
    }
}
