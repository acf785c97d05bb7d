//! What a probe or an inventory rule saw: what is wrong, where and when.

use super::blame::{Blame, Span};
use super::evidence::{Evidence, Fabric};
use super::part::Part;
use crate::faults::{Fault, Scope};
use crate::model::{HostId, Kind, NetId, Severity};

/// It blames nobody yet: see [`crate::attribution`].
#[derive(Clone, Debug)]
pub struct Observed {
    pub fault: Fault,
    pub kind: Kind,
    pub severity: Severity,
    /// The hosts that are at fault or cut off, and the switches at fault.
    pub hosts: Vec<HostId>,
    pub switches: Vec<String>,
    /// The networks that show the fault; empty if it is not tied to any.
    pub nets: Vec<NetId>,
    /// The parts whose traffic the fault disturbs.
    pub claims: Vec<(NetId, Part)>,
    /// The traffic that showed the fault; empty if a host reported the fault itself.
    pub blames: Vec<Blame>,
    pub seen: Span,
}

impl Observed {
    pub fn of_hosts(
        fault: impl Into<Fault>,
        kind: Kind,
        severity: Severity,
        hosts: impl IntoIterator<Item = HostId>,
    ) -> Self {
        Self {
            fault: fault.into(),
            kind,
            severity,
            hosts: hosts.into_iter().collect(),
            switches: Vec::new(),
            nets: Vec::new(),
            claims: Vec::new(),
            blames: Vec::new(),
            seen: Span::default(),
        }
    }

    /// A cause that the localiser placed.
    pub fn of_blame(
        fault: impl Into<Fault>,
        kind: Kind,
        severity: Severity,
        fabric: &Fabric,
        blame: Blame,
    ) -> Self {
        let twin = blame.twin(&fabric.layout).map(Part::Uplink);
        let parts = || [&blame.part].into_iter().chain(&twin);
        let mut hosts: Vec<HostId> = parts().flat_map(|part| part.hosts(fabric)).collect();
        hosts.sort_unstable();
        let switches =
            parts().filter_map(Part::switch).map(|it| fabric.layout.switches[it].name.clone());
        Self {
            switches: switches.collect(),
            nets: vec![blame.net],
            claims: vec![(blame.net, blame.part.clone())],
            seen: blame.seen,

            blames: vec![blame],
            ..Self::of_hosts(fault, kind, severity, hosts)
        }
    }

    pub fn on(mut self, nets: impl IntoIterator<Item = NetId>) -> Self {
        self.nets.extend(nets);
        self
    }

    /// Marks all traffic of the cause's hosts on these networks as disturbed.
    pub fn claiming(mut self, nets: impl IntoIterator<Item = NetId>) -> Self {
        let mut hosts = self.hosts.clone();
        hosts.sort_unstable();
        self.claims.extend(nets.into_iter().map(|net| (net, Part::Nodes(hosts.clone()))));
        self
    }

    pub fn during(self, seen: Span) -> Self {
        Self { seen, ..self }
    }

    /// The network that the finding is reported under.
    pub fn network(&self) -> Option<NetId> {
        self.nets
            .first()
            .copied()
            .filter(|_| self.nets.len() == 1 || self.fault.scope() != Scope::Host)
    }

    /// The first network that showed the cause. Panics if the cause is tied to none.
    pub fn fabric<'a>(&self, evidence: &'a Evidence) -> &'a Fabric<'a> {
        evidence.fabric(self.blames.first().map_or_else(|| self.nets[0], |blame| blame.net))
    }

    /// The affected pairs, if the cause lies in no host or switch.
    pub fn lone_pairs(&self) -> &[(HostId, HostId)] {
        let of_pairs = self
            .blames
            .first()
            .filter(|blame| matches!(blame.part, Part::Pairs(_)) && self.hosts.is_empty());
        of_pairs.map_or(&[], |blame| &blame.pairs)
    }

    /// Whether the fault was seen at single nodes, and not at a switch, a group or a pair.
    pub fn is_in_nodes(&self) -> bool {
        !self.hosts.is_empty()
            && self.switches.is_empty()
            && self.blames.iter().all(|blame| matches!(blame.part, Part::Port(_)))
    }
}
