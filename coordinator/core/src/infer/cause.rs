//! A cause: what is wrong, where and when, the measurements behind it, and its rivals.

use std::fmt::Debug;

use super::blame::{Blame, Explanation, Rival, Span};
use super::evidence::{Evidence, Fabric};
use super::part::Part;
use crate::faults::{Fault, Scope};
use crate::model::thresholds::{CANDIDATE_MARGIN, DRAIN_MARGIN};
use crate::model::{Contact, HostId, Kind, NetId, Severity};

#[derive(Clone, Debug)]
pub struct Cause {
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
    /// Other explanations, the closest first. If empty, nothing has been ruled out.
    pub rivals: Vec<Rival>,
    /// Causes in the same place that only follow from this one.
    pub consequences: Vec<Cause>,
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.fault.identity() == other.fault.identity()
            && (self.kind, self.severity, &self.hosts, &self.switches, &self.nets)
                == (other.kind, other.severity, &other.hosts, &other.switches, &other.nets)
    }
}

impl Cause {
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
            rivals: Vec::new(),
            consequences: Vec::new(),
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
        let has_left = matches!(
            blame.part,
            Part::Port(host) if matches!(fabric.record.hosts[host].contact, Contact::Lost(_))
        );
        let cause = Self {
            switches: switches.collect(),
            nets: vec![blame.net],
            claims: vec![(blame.net, blame.part.clone())],
            seen: blame.seen,
            rivals: blame.rivals.clone(),
            blames: vec![blame],
            ..Self::of_hosts(fault, kind, severity, hosts)
        };
        cause.against(has_left.then_some(Rival::open(Explanation::UnreportedChange)))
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

    pub fn against(mut self, rivals: impl IntoIterator<Item = Rival>) -> Self {
        self.rivals.extend(rivals);
        self.rivals.sort_by(|a, b| a.margin.total_cmp(&b.margin));
        self
    }

    pub fn during(self, seen: Span) -> Self {
        Self { seen, ..self }
    }

    /// The margin over the closest rival.
    pub fn margin(&self) -> f64 {
        self.rivals.first().map_or(0.0, |rival| rival.margin)
    }

    /// The rivals that the evidence does not rule out.
    pub fn candidates(&self) -> impl Iterator<Item = &Rival> {
        self.rivals.iter().filter(|rival| rival.margin < CANDIDATE_MARGIN)
    }

    /// The cause names one node, and more peers could rule out the rivals that prevent a drain.
    pub fn needs_witnesses(&self) -> bool {
        let mut close = self.rivals.iter().filter(|rival| rival.margin < DRAIN_MARGIN);
        self.blames.first().is_some_and(|blame| matches!(blame.part, Part::Port(_)))
            && close.any(|rival| {
                matches!(
                    rival.explanation,
                    Explanation::Part(..) | Explanation::Coincidence | Explanation::StoppedAgent
                )
            })
    }

    /// The cause names one node, and a peer under the same leaf could rule out the leaf's uplink.
    pub fn needs_leaf_witness(&self) -> bool {
        self.blames.first().is_some_and(|blame| matches!(blame.part, Part::Port(_)))
            && self.candidates().any(|rival| matches!(rival.part(), Some(Part::Uplink(_))))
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
}
