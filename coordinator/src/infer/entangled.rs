//! Failures on the same cables spoil each other's witnesses, so each can be a rival of another.

use super::blame::{Explanation, Rival};
use super::cause::Cause;
use super::evidence::Evidence;
use super::part::Part;
use super::symptom::Symptom;
use crate::model::thresholds::SOUND_MATES;
use crate::model::{HostId, Severity};

pub fn add_rivals(evidence: &Evidence, causes: &mut [Cause]) {
    let is_placed = |cause: &&Cause| {
        cause.severity == Severity::Fail && !cause.blames.is_empty() && !cause.hosts.is_empty()
    };
    let failures: Vec<&Cause> = causes.iter().filter(is_placed).collect();
    let rivals: Vec<_> = causes.iter().map(|cause| rivals(evidence, cause, &failures)).collect();
    for (cause, rivals) in causes.iter_mut().zip(rivals).filter(|(_, it)| !it.is_empty()) {
        *cause = cause.clone().against(rivals);
    }
}

fn rivals(evidence: &Evidence, cause: &Cause, failures: &[&Cause]) -> Vec<Rival> {
    let Some(blame) = cause.blames.first() else { return Vec::new() };
    let Part::Port(host) = blame.part else { return Vec::new() };
    let (fabric, layout) = (&evidence.fabrics[blame.net], &evidence.fabrics[blame.net].layout);
    let Some(leaf) = layout.leaf(host).filter(|_| !fabric.is_dark(host)) else { return Vec::new() };
    let others = failures.iter().filter(|other| {
        other.hosts != cause.hosts && fabric.on_same_cables.contains(&other.blames[0].net)
    });
    let is_sound = |mate: &&HostId| {
        **mate != host && fabric.works(**mate) && others.clone().all(|it| !it.hosts.contains(mate))
    };
    let sound_mates =
        layout.switches[leaf].members.iter().filter(is_sound).take(SOUND_MATES).count();
    let may_be_the_uplink = others.clone().any(|other| {
        other.blames[0].symptom != blame.symptom
            && other.candidates().any(|rival| rival.part() == Some(&Part::Uplink(leaf)))
    });
    // One wrong line in the topology could put it behind the other failure.
    let is_thinly_witnessed = matches!(blame.symptom, Symptom::Loss | Symptom::DeadFlows)
        && others.clone().any(|other| {
            matches!(other.blames[0].symptom, Symptom::NoEcho | Symptom::Loss | Symptom::DeadFlows)
        })
        && sound_mates < SOUND_MATES;
    let is_behind_one = others.clone().any(|other| other.hosts.contains(&host));
    let is_in_doubt = is_behind_one || may_be_the_uplink || is_thinly_witnessed;
    is_in_doubt.then_some(Rival::open(Explanation::OtherFailure)).into_iter().collect()
}
