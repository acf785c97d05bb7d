//! Puts causes into words, as the last step of a check.

use std::sync::Arc;

use netcheck_core::faults::{Fault, Scope};
use netcheck_core::infer::blame::Explanation;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::part::Part;
use netcheck_core::model::{Cabling, HostId, Kind, Record};
use netcheck_core::policy::asymmetry::{Health, is_impairment};
use netcheck_core::policy::verdict::{Outcome, Ruling};
use netcheck_core::words;

use crate::finding::{Candidate, Finding, PartKind};
use crate::ticket;
use crate::wording::describe::{Describe, Wording};
use crate::wording::places::labels;

/// The most candidates that a finding lists.
const CANDIDATES: usize = 8;

pub fn finding(
    evidence: &Evidence,
    outcome: &Outcome,
    health: &Health,
    cabling: &Cabling,
    ruling: &Ruling,
) -> Finding {
    let (record, cause) = (evidence.record, &ruling.cause);
    let mut wording = describe(cause, evidence);
    if let Some(blame) = cause.blames.first() {
        wording = wording.with("pairs", blame.pairs.len());
    }
    if cause.needs_leaf_witness() {
        wording = wording.with("needs_leaf_witness", true);
    }
    wording = with_other_networks(evidence, health, cause, wording);
    if let (Some(current), Some(best)) = (evidence.slurm_net, outcome.best_for_slurm)
        && current != best
        && cause.nets.contains(&current)
        && matches!(cause.kind, Kind::Latency | Kind::MessageTimeout)
    {
        let better = &evidence.fabric(best).label;
        wording.advice += &format!(
            ". {better} would serve Slurm better: move every NodeAddr there, not just some"
        );
    }
    let culprits = ticket::culprits(evidence, cabling, cause);
    let cables = culprits.iter().flat_map(|it| {
        it.cables.iter().map(move |switch_port| {
            let said =
                words::list(it.switch_end.iter().map(|(name, value)| format!("{name} {value}")));
            let said = if said.is_empty() { said } else { format!(" (there: {said})") };
            format!(
                "{} on {} leads to {} port {}{said}",
                switch_port.interface, it.node, switch_port.switch, switch_port.port
            )
        })
    });
    if cables.clone().next().is_some() {
        wording.advice += &format!("; {}", words::list(cables));
    }
    if let Some(silence) = ruling.silence {
        let reason =
            if silence.reason.is_empty() { String::new() } else { format!(": {}", silence.reason) };
        wording.summary += &format!(" (silenced until {}{reason})", silence.until);
        wording = wording.with("silenced_until", &silence.until);
    }
    Finding {
        network: cause.network().map(|net| record.network(net).id.clone()),
        nodes: record.node_names(&cause.hosts),
        switches: cause.switches.clone(),
        evidence: wording.evidence,
        drain: ruling.drain.is_ok(),
        candidates: candidates(evidence, cause),
        pairs: pair_names(record, cause.lone_pairs()),
        culprits,
        command: ticket::command(evidence, cause),
        cause: Some(Arc::new(cause.clone())),
        ..Finding::new(cause.kind, ruling.severity(), wording.summary, wording.advice)
    }
}

/// Adds the other networks that show the fault, and those that are fine for its nodes.
fn with_other_networks(
    evidence: &Evidence,
    health: &Health,
    cause: &Cause,
    mut wording: Wording,
) -> Wording {
    if cause.network().is_none() {
        return wording;
    }
    let others = &cause.nets[1..];
    if !others.is_empty() && cause.fault.scope() != Scope::Host {
        wording.summary += &format!(", and likewise on {}", labels(evidence, others));
        wording = wording.with(
            "also_on",
            others.iter().map(|net| &evidence.record.network(*net).id).collect::<Vec<_>>(),
        );
    }
    let is_fine = |fabric: &&Fabric| {
        !health.has_trouble(fabric) && cause.hosts.iter().all(|host| health.is_good(fabric, *host))
    };
    let fine: Vec<_> = evidence.fabrics.iter().filter(is_fine).map(|fabric| fabric.net).collect();
    if is_impairment(cause) && !cause.hosts.is_empty() && !fine.is_empty() {
        wording.summary += &format!(
            "; {} {} fine",
            labels(evidence, &fine),
            words::agree(fine.len(), "is", "are")
        );
    }
    wording
}

/// The pairs' names, in an order that does not depend on the job's.
fn pair_names(record: &Record, pairs: &[(HostId, HostId)]) -> Vec<[String; 2]> {
    let named = |(a, b): &(HostId, HostId)| {
        let (a, b) = (record.name(*a), record.name(*b));
        [a.min(b).to_owned(), a.max(b).to_owned()]
    };
    let mut pairs: Vec<_> = pairs.iter().map(named).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

/// The blamed part and its close rivals, if it has any.
fn candidates(evidence: &Evidence, cause: &Cause) -> Vec<Candidate> {
    let Some(blame) = cause.blames.first() else { return Vec::new() };
    let pairs = Part::Pairs(blame.pairs.iter().copied().collect());
    let rivals = cause.candidates().filter_map(|rival| match &rival.explanation {
        Explanation::Part(net, part) => Some((*net, part)),
        Explanation::Coincidence => Some((blame.net, &pairs)),
        _ => None,
    });
    let parts = [(blame.net, &blame.part)].into_iter().chain(rivals).take(CANDIDATES);
    let candidates: Vec<_> =
        parts.map(|(net, part)| candidate(evidence.fabric(net), part)).collect();
    if candidates.len() > 1 { candidates } else { Vec::new() }
}

fn candidate(fabric: &Fabric, part: &Part) -> Candidate {
    let (kind, hosts) = match part {
        Part::Port(_) | Part::Nodes(_) => (PartKind::Node, part.hosts(fabric)),
        Part::Uplink(_) | Part::HiddenUplink(_) => (PartKind::Uplink, part.hosts(fabric)),
        Part::Switch(_) => (PartKind::Switch, part.hosts(fabric)),
        Part::Network => (PartKind::Network, Vec::new()),
        Part::Pairs(pairs) => (PartKind::Pair, pairs.iter().flat_map(|(a, b)| [*a, *b]).collect()),
    };
    let switches = part.switch().map(|switch| fabric.layout.switches[switch].name.clone());
    Candidate {
        part: kind,
        nodes: fabric.record.node_names(&hosts),
        switches: switches.into_iter().collect(),
    }
}

fn describe(cause: &Cause, evidence: &Evidence) -> Wording {
    let fault: &dyn Describe = match &cause.fault {
        Fault::Stalled(it) => it,
        Fault::AgentState(it) => it,
        Fault::LossyPath(it) => it,
        Fault::LowBandwidth(it) => it,
        Fault::DuplicateAddress(it) => it,
        Fault::NoBroadcast(it) => it,
        Fault::StormControl(it) => it,
        Fault::ShutPort(it) => it,
        Fault::NoArpReply(it) => it,
        Fault::ArpFlux(it) => it,
        Fault::MissingAdapters(it) => it,
        Fault::BadRdmaPorts(it) => it,
        Fault::AdapterMismatch(it) => it,
        Fault::UnmetExpectation(it) => it,
        Fault::ClockSkew(it) => it,
        Fault::Intended(it) => it,
        Fault::BadChoice(it) => it,
        Fault::ClosedJobPorts(it) => it,
        Fault::BrokenStream(it) => it,
        Fault::NoLoopback(it) => it,
        Fault::ServerOutOfReach(it) => it,
        Fault::DaemonDown(it) => it,
        Fault::NotResponding(it) => it,
        Fault::PeerName(it) => it,

        Fault::NeighbourTableFull(it) => it,
        Fault::ConntrackFull(it) => it,
        Fault::NoFreePort(it) => it,
        Fault::MissingInterface(it) => it,
        Fault::CarrierDropped(it) => it,
        Fault::AddressChanged(it) => it,
        Fault::NoCarrier(it) => it,
        Fault::DeadMember(it) => it,
        Fault::UnstableLink(it) => it,
        Fault::Renamed(it) => it,
        Fault::SlowerLink(it) => it,
        Fault::Flapping(it) => it,
        Fault::DeadFlows(it) => it,
        Fault::HighLatency(it) => it,
        Fault::UnplacedLoss(it) => it,
        Fault::Loss(it) => it,
        Fault::MtuHole(it) => it,
        Fault::MtuMismatch(it) => it,
        Fault::SlowHost(it) => it,
        Fault::MessageTimeout(it) => it,
        Fault::ProbePortFiltered(it) => it,
        Fault::HostFirewall(it) => it,
        Fault::PathFirewall(it) => it,
        Fault::NameAtCoordinator(it) => it,
        Fault::ResolverHangs(it) => it,
        Fault::OwnName(it) => it,
        Fault::NamesDisagree(it) => it,
        Fault::ControllerName(it) => it,
        Fault::RdmaPath(it) => it,
        Fault::RdmaIndex(it) => it,
        Fault::NodeDown(it) => it,
        Fault::Unreachable(it) => it,
        Fault::WrongNetmask(it) => it,
        Fault::NoRoute(it) => it,
        Fault::SplitControl(it) => it,
        Fault::WrongNeighbour(it) => it,
        Fault::SlurmPortBlocked(it) => it,
    };
    fault.describe(cause, evidence)
}
