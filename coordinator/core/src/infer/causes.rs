//! The one order in which causes explain each other.
//!
//! Rules run stage by stage. A bad pair that an earlier cause explains is hidden from later rules:
//! one cause, one finding.

use super::blame::{Blame, Observation};
use super::cause::Cause;
use super::evidence::{Evidence, Fabric};
use super::localise::{localise, localise_all};
use super::pair::burst_length;
use super::part::Part;
use super::symptom::Symptom;
use crate::faults::Fault;
use crate::infer::observed::Observed;
use crate::model::thresholds::{CONTROLLED_SILENCES, DROPPED_RUN};
use crate::model::{ByNet, HostId, Kind, NetId, Purpose, Severity};

/// Faults that hosts report themselves come first, then those of a node or a switch, then
/// those of single pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    ShutPorts,
    /// What changed during the check.
    Changes,
    Names,
    Addresses,
    Interfaces,
    Cuts,
    Paths,
    HostDelay,
    Delay,
    Loss,
    Size,
    Broadcasts,
    Dropouts,
    CutPairs,
    Arp,
    Firewalls,
    Timeouts,
    Services,
    Rdma,
    Bandwidth,
    Agents,
    /// Configuration faults that hurt no measured traffic.
    Setup,
    /// What Slurm makes of all that.
    Slurm,
}

/// Observes the faults of one kind, given those of earlier stages.
pub type Rule = (Stage, fn(&Evidence, &Causes) -> Vec<Observed>);

/// Whether a cause on a pair's path accounts for a symptom of that pair.
fn explains(cause: &Cause, symptom: Symptom, fabric: &Fabric, (a, b): (HostId, HostId)) -> bool {
    use Symptom::{Dropout, Filtered, NoEcho, Overdue, Oversize, ProbePort};
    let over_tcp = symptom.is_over_tcp() || symptom == Symptom::NoArp;
    let is_silent = matches!(symptom, NoEcho | Filtered);
    let pair = fabric.pair(a, b);
    match cause.kind {
        _ if matches!(cause.fault, Fault::ShutPort(_)) => true,
        Kind::StormControl | Kind::SlowHost | Kind::Latency if symptom == Symptom::NoArp => {
            cause.severity > Severity::Info
        }
        Kind::Loss | Kind::RdmaPath if cause.severity == Severity::Info => false,
        Kind::Loss | Kind::BadPath | Kind::RdmaPath if symptom.is_over_rdma() => true,
        Kind::Mtu if symptom == Symptom::RdmaWrite => true,
        Kind::Latency if symptom == Symptom::RdmaLoss => true,
        // Packets go nowhere, or to the wrong place.
        Kind::Unreachable
        | Kind::NodeDown
        | Kind::DuplicateAddress
        | Kind::ConfigDrift
        | Kind::KernelTable
        | Kind::RdmaPort => true,
        // Lost full-size packets count only if small ones passed, so a dropout cannot explain them.
        // Nor is a past dropout a reason to stop looking for loss.
        Kind::Flapping => match symptom {
            Oversize => false,
            // Packets that keep arriving in one direction show that the link was up.
            NoEcho => pair.is_none_or(|it| {
                let is_cut = |part| fabric.controlled_silences((a, b), part) >= CONTROLLED_SILENCES;
                it.has_round_trip()
                    || it.batches.iter().filter(|batch| batch.arrived).count() < 2
                        && !claims(cause, fabric).any(is_cut)
            }),
            // A flapping carrier loses probes in runs, never one here and one there.
            Symptom::Loss => cause.blames.is_empty() && burst_length(pair) >= DROPPED_RUN,
            Symptom::DeadFlows => cause.blames.is_empty(),
            _ => true,
        },
        // Loss can silence a few probes by chance, but not a probe on every flow.
        Kind::Loss | Kind::BadPath => {
            over_tcp
                || symptom == Dropout
                || is_silent && !pair.is_some_and(|pair| pair.was_tested(Purpose::EveryFlow))
        }
        Kind::StormControl if symptom == Overdue && cause.severity == Severity::Fail => true,
        // Throttled ARP requests leave pairs that learn each other's addresses late, or never.
        Kind::StormControl => pair.is_some_and(|pair| match symptom {
            Dropout => pair.batches.iter().any(|batch| batch.unresolved),
            _ => {
                (is_silent || over_tcp)
                    && pair.directions.iter().any(|dir| !dir.resolved && dir.sent > 0)
            }
        }),
        Kind::Latency | Kind::SlowHost | Kind::Mtu if symptom == Symptom::Stream => true,
        Kind::Latency => symptom == Dropout,
        Kind::SlowHost => matches!(symptom, Overdue | Dropout),
        Kind::Mtu | Kind::ProbeBlocked => symptom == Overdue,
        Kind::TcpBlocked | Kind::JobSetup => matches!(symptom, ProbePort | Overdue),
        _ => false,
    }
}

#[derive(Clone, Default)]
pub struct Causes(pub Vec<Cause>);

/// All that is known at one moment of a check.
pub struct Diagnosis<'a> {
    pub evidence: Evidence<'a>,
    pub causes: Causes,
}

impl Causes {
    pub fn find(evidence: &Evidence, mut rules: Vec<Rule>) -> Self {
        rules.sort_by_key(|(stage, _)| *stage);
        let mut causes = Self::default();
        for (_, rule) in rules {
            let found = rule(evidence, &causes);
            causes.0.extend(found.into_iter().map(Cause::from));
        }
        Self(crate::attribution::attribute(evidence, causes))
    }

    /// What has been blamed for some symptoms on a network.
    pub fn blames<'a>(
        &'a self,
        net: NetId,
        symptoms: &'a [Symptom],
    ) -> impl Iterator<Item = (&'a Cause, &'a Blame)> {
        let all =
            self.0.iter().flat_map(|cause| cause.blames.iter().map(move |blame| (cause, blame)));
        all.filter(move |(_, blame)| blame.net == net && symptoms.contains(&blame.symptom))
    }

    /// The causes that disturb traffic between two hosts.
    pub fn on_path<'a>(
        &'a self,
        fabric: &'a Fabric,
        a: HostId,
        b: HostId,
    ) -> impl Iterator<Item = &'a Cause> {
        self.0.iter().filter(move |cause| {
            claims(cause, fabric).any(|part| part.covers(&fabric.layout, a, b))
        })
    }

    pub fn explain(&self, fabric: &Fabric, symptom: Symptom, a: HostId, b: HostId) -> bool {
        self.on_path(fabric, a, b).any(|cause| explains(cause, symptom, fabric, (a, b)))
    }

    /// Whether a lasting cause, other than delay, spoils `host`'s traffic with all or most peers.
    pub fn troubles(&self, fabric: &Fabric, host: HostId) -> bool {
        self.troubles_of(fabric, host).next().is_some()
    }

    /// The same, for failures alone.
    pub fn fail(&self, fabric: &Fabric, host: HostId) -> bool {
        self.troubles_of(fabric, host).any(|it| it.severity == Severity::Fail)
    }

    fn troubles_of<'a>(
        &'a self,
        fabric: &'a Fabric,
        host: HostId,
    ) -> impl Iterator<Item = &'a Cause> {
        self.0.iter().filter(move |cause| {
            cause.kind != Kind::Flapping
                && explains(cause, Symptom::SrunPort, fabric, (host, host))
                && claims(cause, fabric).any(|part| part.holds(&fabric.layout, host))
        })
    }

    /// Whether some cause loses packets of `host`, constantly or intermittently.
    pub fn disturb(&self, fabric: &Fabric, host: HostId) -> bool {
        let loses = |cause: &&Cause| {
            matches!(cause.fault, Fault::ShutPort(_))
                || cause.severity > Severity::Info
                    && matches!(
                        cause.kind,
                        Kind::Unreachable | Kind::Loss | Kind::BadPath | Kind::Flapping
                    )
        };
        self.0
            .iter()
            .filter(loses)
            .any(|cause| claims(cause, fabric).any(|part| part.holds(&fabric.layout, host)))
    }

    /// Localises the bad `observations` that no cause explains yet.
    pub fn locate(
        &self,
        fabric: &Fabric,
        symptom: Symptom,
        observations: Vec<Observation>,
    ) -> Vec<Blame> {
        localise(fabric, symptom, &self.unexplained(fabric, symptom, observations))
    }

    /// Like [`Self::locate`], on every network.
    pub fn follow<'a>(
        &self,
        evidence: &'a Evidence,
        symptom: Symptom,
        observe: impl Fn(&Fabric) -> Vec<Observation>,
    ) -> Vec<(&'a Fabric<'a>, Blame)> {
        let observations: ByNet<_> =
            evidence.fabrics.iter().map(|it| self.unexplained(it, symptom, observe(it))).collect();
        let blames = localise_all(evidence, symptom, &observations).into_iter();
        blames.map(|blame| (&evidence.fabrics[blame.net], blame)).collect()
    }

    fn unexplained(
        &self,
        fabric: &Fabric,
        symptom: Symptom,
        mut observations: Vec<Observation>,
    ) -> Vec<Observation> {
        observations.retain(|it| !it.is_bad() || !self.explain(fabric, symptom, it.from, it.to));
        observations
    }
}

/// The parts of a network that a cause disturbs. A bad cable affects every network on it.
pub fn claims<'a>(cause: &'a Cause, fabric: &'a Fabric) -> impl Iterator<Item = &'a Part> {
    let is_of_the_cable = matches!(cause.kind, Kind::Loss | Kind::BadPath | Kind::Flapping);
    let is_here = move |net: &NetId| {
        *net == fabric.net || is_of_the_cable && fabric.on_same_cables.contains(net)
    };
    cause.claims.iter().filter(move |(net, _)| is_here(net)).map(|(_, part)| part)
}
