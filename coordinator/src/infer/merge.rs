//! The one place where causes are merged: a fault that shows on several networks is one finding, and
//! so is a fault with its consequences.

use super::cause::{Cause, Scope};
use super::evidence::Evidence;
use crate::model::{Kind, NetId};

pub fn distinct(evidence: &Evidence, causes: &[Cause]) -> Vec<Cause> {
    let mut kept = Vec::<Cause>::new();
    for cause in causes {
        if let Some(twin) = kept.iter_mut().find(|other| are_twins(evidence, other, cause)) {
            let mut lesser = cause.clone();
            // One cable is one witness, so the better case stands for both and they do not add up.
            if (lesser.severity, lesser.margin() - 0.1) > (twin.severity, twin.margin()) {
                std::mem::swap(twin, &mut lesser);
            }
            twin.nets.extend(lesser.nets);

            twin.claims.extend(lesser.claims);
            twin.blames.extend(lesser.blames);
            twin.consequences.extend(lesser.consequences);
        } else if let Some(source) = kept.iter_mut().find(|other| follows_from(cause, other)) {
            source.severity = source.severity.max(cause.severity);
            source.consequences.push(cause.clone());
        } else {
            kept.push(cause.clone());
        }
    }
    kept
}

fn share_a_place(a: &Cause, b: &Cause) -> bool {
    let side = |cause: &Cause| cause.blames.first().map(|blame| blame.side);
    (&a.hosts, &a.switches, side(a)) == (&b.hosts, &b.switches, side(b))
}

fn are_twins(evidence: &Evidence, kept: &Cause, cause: &Cause) -> bool {
    let Some(&net) =
        cause.nets.first().filter(|net| !kept.nets.is_empty() && !kept.nets.contains(net))
    else {
        return false;
    };
    if kept.kind != cause.kind || *kept.fault != *cause.fault || !share_a_place(kept, cause) {
        return false;
    }
    let shared_pair = kept.lone_pairs().iter().find(|pair| cause.lone_pairs().contains(pair));
    let host = match (cause.lone_pairs(), cause.blames.first()) {
        ([], Some(blame)) => Some(blame.pairs[0].0),
        ([], None) => cause.hosts.first().copied().or(evidence.fabrics[net].network.hosts().next()),
        _ => shared_pair.map(|(from, _)| *from),
    };
    let cable = |net: NetId| evidence.fabrics[net].cable(host?);
    match cause.fault.scope() {
        Scope::Network => false,
        Scope::Cable => cable(net).is_some() && cable(net) == cable(kept.nets[0]),
        Scope::Interfaces | Scope::Host => true,
    }
}

/// A full queue drops packets too; that is congestion and not a bad cable.
fn follows_from(cause: &Cause, source: &Cause) -> bool {
    (source.kind, cause.kind) == (Kind::Latency, Kind::Loss)
        && cause.nets.iter().all(|net| source.nets.contains(net))
        && share_a_place(cause, source)
        && cause.lone_pairs().iter().all(|pair| source.lone_pairs().contains(pair))
}
