//! Doubts a cause when another failure on the same cables may have spoiled its witnesses.
//!
//! The localiser sees one symptom at a time, and clears a port's uplink because other nodes of the
//! leaf work. The more else is wrong nearby, the more such nodes it takes.

use std::collections::BTreeSet;

use crate::infer::blame::Rival;
use crate::infer::cause::Cause;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::thresholds::{
    SOUND_MATES, SOUND_MATES_BESIDE_TROUBLE, SOUND_WITNESSES_BESIDE_TROUBLE,
};
use crate::model::{Contact, Host, HostId, Kind, Severity, SwitchId};

pub fn is_in_doubt(evidence: &Evidence, cause: &Cause, all: &[Cause]) -> bool {
    let Some(blame) = cause.blames.first() else { return false };
    let Part::Port(host) = blame.part else { return false };
    let fabric = evidence.fabric(blame.net);
    let Some(leaf) = fabric.layout.leaf(host).filter(|_| !fabric.is_link_down(host)) else {
        return false;
    };
    let is_beside = |other: &&Cause| {
        other.hosts != cause.hosts
            && !other.hosts.is_empty()
            && other.claims.iter().any(|(net, _)| fabric.on_same_cables.contains(net))
    };
    let beside = all.iter().filter(is_beside);
    // A fault that a host reports itself, such as a new address, also makes it a poor witness.
    let is_failure = |other: &&Cause| {
        let adds_up = other.kind == Kind::Loss && cause.kind == Kind::Loss;
        other.severity >= if adds_up { Severity::Warn } else { Severity::Fail }
            && !other.blames.is_empty()
    };
    let spoils = |other: &&Cause| {
        is_failure(other) || matches!(other.kind, Kind::ConfigDrift | Kind::Flapping)
    };
    let troubled = beside.clone().filter(spoils).flat_map(|other| other.hosts.iter().copied());
    let others: Vec<&Cause> = beside.filter(is_failure).collect();
    let may_reach_it = |other: &&Cause| {
        let takes_it_in = |part: &Part| match part {
            Part::Uplink(switch) => *switch == leaf && other.blames[0].symptom != blame.symptom,
            Part::HiddenUplink(hosts) => hosts.contains(&host),
            _ => false,
        };
        other.hosts.contains(&host) || other.candidates().filter_map(Rival::part).any(takes_it_in)
    };
    others.iter().any(may_reach_it)
        || is_lossy(blame.symptom) && has_unplaced_loss(fabric, all)
        || has_too_few_witnesses(fabric, cause, leaf, &others, troubled.collect())
}

fn is_lossy(symptom: Symptom) -> bool {
    matches!(symptom, Symptom::Loss | Symptom::DeadFlows)
}

/// Whether there is loss that no part explains:
/// on several pairs, or to an agent that answers peers but cannot be reached.
fn has_unplaced_loss(fabric: &Fabric, all: &[Cause]) -> bool {
    let is_scattered = |it: &Cause| {
        it.lone_pairs().len() > 1
            && is_lossy(it.blames[0].symptom)
            && fabric.on_same_cables.contains(&it.blames[0].net)
    };
    let is_out_of_reach = |host: &Host| {
        let is_heard = host.peer_pings.iter().any(|it| it.agent_answered)
            || host.queries.is_some_and(|it| it.answered > 0);
        !host.was_checked() && is_heard
    };
    all.iter().any(is_scattered) || fabric.record.hosts.iter().any(is_out_of_reach)
}

/// With few sound witnesses, one wrong line in the topology could hide that the host is behind
/// another failure, or that a supposed leaf-mate is under another leaf.
fn has_too_few_witnesses(
    fabric: &Fabric,
    cause: &Cause,
    leaf: SwitchId,
    others: &[&Cause],
    troubled: BTreeSet<HostId>,
) -> bool {
    let is_troubled = |host: &HostId| !fabric.record.is_present(*host) || troubled.contains(host);
    let is_sound =
        |host: &HostId| fabric.works(*host) && !is_troubled(host) && !cause.hosts.contains(host);
    if !troubled.is_empty()
        && fabric.network.hosts().filter(is_sound).nth(SOUND_WITNESSES_BESIDE_TROUBLE - 1).is_none()
    {
        return true;
    }
    let mut mates = fabric.layout.switches[leaf].members.clone();
    mates.retain(|mate| {
        !cause.hosts.contains(mate)
            && !matches!(fabric.record.hosts[*mate].contact, Contact::SameHost(_))
    });
    let sound = mates.iter().filter(|mate| is_sound(mate)).count();

    let loses_too = |other: &&Cause| {
        is_lossy(other.blames[0].symptom) || other.blames[0].symptom == Symptom::NoEcho
    };
    // A dead path can drop all of the few flows that a silent host is pinged on.
    let may_be_unheard = cause.kind == Kind::NodeDown
        && others.iter().any(|it| it.blames[0].symptom == Symptom::DeadFlows);
    if may_be_unheard || is_lossy(cause.blames[0].symptom) && others.iter().any(loses_too) {
        sound < SOUND_MATES
    } else {
        sound < SOUND_MATES_BESIDE_TROUBLE && sound < mates.len()
    }
}
