//! Which nodes are bad on one network and good on another.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::infer::cause::Cause;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::{HostId, Kind, NetId, Severity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asymmetry {
    pub nodes: Vec<String>,
    pub bad: String,
    pub good: Vec<String>,
}

/// Which nodes are bad on which network.
pub struct Health<'a> {
    evidence: &'a Evidence<'a>,
    bad: BTreeSet<(NetId, HostId)>,
    /// The networks on which any traffic is disturbed.
    troubled: BTreeSet<NetId>,
}

impl<'a> Health<'a> {
    pub fn new(evidence: &'a Evidence, causes: impl Iterator<Item = &'a Cause>) -> Self {
        let (mut bad, mut troubled) = (BTreeSet::new(), BTreeSet::new());
        for cause in
            causes.filter(|cause| cause.severity > Severity::Info && !cause.claims.is_empty())
        {
            troubled.extend(cause.nets.iter().filter(|_| cause.kind != Kind::ProbeBlocked));
            if !is_impairment(cause) {
                continue;
            }
            for net in cause.nets.iter().chain(cause.claims.iter().map(|(net, _)| net)) {
                bad.extend(
                    cause
                        .hosts
                        .iter()
                        .filter(|host| evidence.record.hosts[**host].in_job)
                        .map(|host| (*net, *host)),
                );
            }
        }
        Self { evidence, bad, troubled }
    }

    pub fn has_trouble(&self, fabric: &Fabric) -> bool {
        self.troubled.contains(&fabric.net)
    }

    pub fn is_good(&self, fabric: &Fabric, host: HostId) -> bool {
        fabric.works(host) && !self.bad.contains(&(fabric.net, host))
    }

    pub fn asymmetry(&self) -> Vec<Asymmetry> {
        let mut rows = BTreeMap::<(NetId, Vec<NetId>), Vec<HostId>>::new();
        for &(net, host) in &self.bad {
            let good = self
                .evidence
                .fabrics
                .iter()
                .filter(|fabric| self.is_good(fabric, host))
                .map(|fabric| fabric.net);
            rows.entry((net, good.collect())).or_default().push(host);
        }
        let id = |net: NetId| self.evidence.fabric(net).network.id.clone();
        let rows = rows.into_iter().filter(|((_, good), _)| !good.is_empty());
        rows.map(|((bad, good), hosts)| Asymmetry {
            nodes: self.evidence.record.node_names(&hosts),
            bad: id(bad),
            good: good.into_iter().map(id).collect(),
        })
        .collect()
    }
}

/// Whether the cause degrades its nodes' network, and is not merely a difference in set-up.
pub fn is_impairment(cause: &Cause) -> bool {
    let kind = cause.kind;
    cause.severity > Severity::Info
        && !cause.claims.is_empty()
        && !matches!(
            kind,
            Kind::ProbeBlocked | Kind::SlowHost | Kind::StormControl | Kind::JobSetup
        )
}
