//! Which nodes are bad on one network and good on another.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::causes::Cause;
use super::finding::{Kind, Severity};
use super::view::{Case, View};
use crate::record::{Contact, HostId, NetId, Record};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asymmetry {
    pub nodes: Vec<String>,
    pub bad: String,
    pub good: Vec<String>,
}

/// Which nodes are bad on which network.
pub struct Health<'a> {
    case: &'a Case<'a>,
    bad: BTreeSet<(NetId, HostId)>,
}

impl<'a> Health<'a> {
    pub fn new(case: &'a Case, causes: &[Cause]) -> Self {
        let mut bad = BTreeSet::new();
        for cause in causes.iter().filter(|cause| is_impairment(cause)) {
            for net in cause.nets.iter().chain(cause.claims.iter().map(|(net, _)| net)) {
                bad.extend(
                    cause
                        .hosts
                        .iter()
                        .filter(|host| case.record.hosts[**host].in_job)
                        .map(|host| (*net, *host)),
                );
            }
        }
        Self { case, bad }
    }

    pub fn is_good(&self, view: &View, host: HostId) -> bool {
        view.works(host) && !self.bad.contains(&(view.net, host))
    }

    pub fn asymmetry(&self, aliases: &Aliases) -> Vec<Asymmetry> {
        let mut rows = BTreeMap::<(NetId, Vec<NetId>), Vec<HostId>>::new();
        for &(net, host) in &self.bad {
            let good =
                self.case.views.iter().filter(|view| self.is_good(view, host)).map(|view| view.net);
            rows.entry((net, good.collect())).or_default().push(host);
        }
        let id = |net: NetId| self.case.views[net].network.id.clone();
        let rows = rows.into_iter().filter(|((_, good), _)| !good.is_empty());
        rows.map(|((bad, good), hosts)| Asymmetry {
            nodes: aliases.names(hosts),
            bad: id(bad),
            good: good.into_iter().map(id).collect(),
        })
        .collect()
    }
}

/// Slurm nodes that share a host share its faults.
pub struct Aliases<'a> {
    record: &'a Record,
    of: BTreeMap<HostId, Vec<HostId>>,
}

impl<'a> Aliases<'a> {
    pub fn new(record: &'a Record) -> Self {
        let mut of = BTreeMap::<HostId, Vec<HostId>>::new();
        for (id, host) in record.nodes() {
            if let Contact::SameHost(keeper) = host.contact {
                of.entry(keeper).or_default().push(id);
            }
        }
        Self { record, of }
    }

    pub fn names(&self, hosts: impl IntoIterator<Item = HostId>) -> Vec<String> {
        let with_aliases = hosts
            .into_iter()
            .flat_map(|host| self.of.get(&host).into_iter().flatten().copied().chain([host]));
        with_aliases
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|host| self.record.name(host).to_owned())
            .collect()
    }
}

/// It makes a network worse for its nodes, rather than merely setting them up unlike their peers.
pub fn is_impairment(cause: &Cause) -> bool {
    let kind = cause.finding.kind;
    cause.finding.severity > Severity::Info
        && !cause.claims.is_empty()
        && !matches!(kind, Kind::ProbeBlocked | Kind::SlowHost | Kind::StormControl)
}
