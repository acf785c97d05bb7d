//! The one place where causes are merged:
//! a fault that shows on several networks is one finding, and so is a fault with its consequences.

use super::cause::Cause;
use super::evidence::Evidence;
use crate::faults::Scope;
use crate::model::thresholds::TIED_MARGIN;
use crate::model::{HostId, Kind, NetId};

pub fn distinct(evidence: &Evidence, causes: &[Cause]) -> Vec<Cause> {
    let mut kept = Vec::<Cause>::new();
    // Sorted so that each cause is kept before its consequences.
    let mut causes: Vec<&Cause> = causes.iter().collect();
    causes.sort_by_key(|it| (!it.lone_pairs().is_empty(), it.kind != Kind::Flapping));
    for cause in causes {
        if let Some(twin) = kept.iter_mut().find(|other| are_twins(evidence, other, cause)) {
            let mut lesser = cause.clone();
            // One cable is one witness: keep the stronger evidence, and do not add margins.
            if lesser.severity > twin.severity {
                std::mem::swap(twin, &mut lesser);
            } else if lesser.severity == twin.severity
                && lesser.margin() - TIED_MARGIN > twin.margin()
            {
                twin.rivals = lesser.rivals;
                twin.seen = lesser.observed.seen;
            }
            twin.nets.extend(lesser.observed.nets);
            twin.claims.extend(lesser.observed.claims);
            twin.blames.extend(lesser.observed.blames);
            twin.consequences.extend(lesser.consequences);
        } else if let Some(source) =
            kept.iter_mut().find(|other| follows_from(evidence, cause, other))
        {
            if source.kind != Kind::Flapping {
                source.severity = source.severity.max(cause.severity);
            }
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
    if kept.kind != cause.kind
        || kept.fault.identity() != cause.fault.identity()
        || !share_a_place(kept, cause)
    {
        return false;
    }
    let shared_pair = kept.lone_pairs().iter().find(|pair| cause.lone_pairs().contains(pair));
    let host = match (cause.lone_pairs(), cause.blames.first()) {
        ([], Some(blame)) => Some(blame.pairs[0].0),
        ([], None) => cause.hosts.first().copied().or(evidence.fabric(net).network.hosts().next()),
        _ => shared_pair.map(|(from, _)| *from),
    };
    let cable = |net: NetId| evidence.fabric(net).cable(host?);
    match cause.fault.scope() {
        Scope::Network => false,
        Scope::Cable => cable(net).is_some() && cable(net) == cable(kept.nets[0]),
        Scope::Interfaces | Scope::Host => true,
    }
}

fn follows_from(evidence: &Evidence, cause: &Cause, source: &Cause) -> bool {
    let Some(blame) = cause.blames.first() else { return false };
    let fabric = evidence.fabric(blame.net);
    let is_claimed = |(a, b): &(HostId, HostId)| {
        source.claims.iter().any(|(net, part)| {
            fabric.on_same_cables.contains(net) && part.covers(&fabric.layout, *a, *b)
        })
    };
    let is_within = || blame.pairs.iter().all(is_claimed);
    match (source.kind, cause.kind) {
        // A full queue drops packets too; that is congestion and not a bad cable.
        (Kind::Latency, Kind::Loss) => is_within() && share_a_place(cause, source),
        // A flapping link hits whichever pairs are in use at that moment.
        (Kind::Flapping, Kind::Flapping) => is_within(),
        (Kind::Flapping, Kind::Loss) => {
            let is_narrower = cause.hosts.len() < source.hosts.len();
            is_within()
                && (cause.hosts.is_empty() || is_narrower && cause.candidates().next().is_some())
        }
        _ => false,
    }
}
