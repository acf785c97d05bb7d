//! `storm-control`: a switch drops broadcasts above some rate.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{Limit, Reach, StormControl};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::model::{Burst, HostId, Kind, Severity, SwitchId};

use super::no_broadcast::carries_none;
use crate::probes::broadcasts::read::{is_cut, limit_of, senders};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    evidence.fabrics.iter().filter_map(|fabric| cause(fabric, causes)).collect()
}

fn cause(fabric: &Fabric, causes: &Causes) -> Option<Observed> {
    let record = fabric.record;
    let carries_none = carries_none(fabric, causes);
    // A lossy sender or target loses broadcasts for its own reasons.
    let is_sound = |host: HostId| !causes.troubles(fabric, host) && !causes.disturb(fabric, host);
    let telling = record
        .bursts
        .iter()
        .filter(|it| it.net == fabric.net && (it.arp || !carries_none) && is_sound(it.from));
    let mut telling: Vec<Burst> = telling.cloned().collect();
    for Burst { missed, targets, .. } in &mut telling {
        missed.retain(|frame| is_sound(targets[*frame]));
    }
    let bursts = senders(telling.iter());
    let ramps: Vec<_> =
        record.ramps.iter().filter(|ramp| ramp.net == fabric.net && !carries_none).collect();
    let limits: BTreeMap<HostId, Limit> =
        ramps.iter().filter_map(|ramp| Some((ramp.from, limit_of(ramp)?))).collect();
    let cut: Vec<&Burst> =
        bursts.values().filter(|bursts| is_cut(bursts)).map(|bursts| bursts[0]).collect();
    let limited: BTreeSet<HostId> =
        cut.iter().map(|burst| burst.from).chain(limits.keys().copied()).collect();
    limited.first()?;
    // A sender counts as unlimited only if it was tested as hard as the limited ones.
    let narrowest = cut.iter().filter_map(|burst| burst.missed.first()).min().copied();
    let whole = bursts
        .iter()
        .filter(|(_, bursts)| narrowest.is_some_and(|first| bursts[0].targets.len() > first + 1))
        .map(|(host, _)| *host);
    let lowest = limits.values().map(|limit| limit.per_second).min().unwrap_or(0);
    let well_above = lowest.saturating_add(lowest / 4);
    let free: BTreeSet<HostId> = whole
        .chain(
            ramps
                .iter()
                .filter(|ramp| ramp.steps.iter().any(|step| step.rate() > well_above))
                .map(|ramp| ramp.from),
        )
        .filter(|host| !limited.contains(host))
        .collect();
    let place = inbound_place(fabric, &cut).unwrap_or_else(|| place(fabric, &limited, &free));

    let own = fabric.end(*limited.first()?)?;
    let on_link = fabric.network.peers_to_resolve().filter(|(end, _)| end.shares_link(own));
    let peers = on_link.map(|(_, peers)| peers).max()?;
    let launch = peers.min(record.policy.slurm.tree_width);
    let worst = cut.iter().min_by_key(|burst| burst.missed.first());
    let limit = limits.values().min_by_key(|limit| limit.per_second);
    let passes = worst
        .and_then(|burst| burst.missed.first().copied())
        .or(limit.map(|limit| limit.allowance as usize))?;
    // A burst that was seen to pass outweighs an estimated allowance.
    let passes = if cut.is_empty() {
        passes.max(bursts.values().map(|bursts| bursts[0].targets.len()).max().unwrap_or(0))
    } else {
        passes
    };
    let severity = match passes {
        _ if passes < launch => Severity::Fail,
        _ if passes < peers => Severity::Warn,
        _ => Severity::Info,
    };
    let Place { reach, side, hosts, switches } = place;
    let (senders, worst, limit) =
        (limited.into_iter().collect(), worst.map(|it| (*it).clone()), limit.copied());
    let fault = StormControl { reach, side, senders, passes, launch, peers, worst, limit };
    let cause = Observed::of_hosts(fault, Kind::StormControl, severity, hosts).on([fabric.net]);
    Some(Observed { switches, claims: vec![(fabric.net, Part::Network)], ..cause })
}

struct Place {
    reach: Reach,
    side: Side,
    hosts: Vec<HostId>,
    switches: Vec<String>,
}

impl Place {
    fn leaves(fabric: &Fabric, leaves: &BTreeSet<SwitchId>, side: Side) -> Self {
        let switches =
            leaves.iter().map(|leaf| fabric.layout.switches[*leaf].name.clone()).collect();
        let hosts = leaves.iter().flat_map(|leaf| Part::Switch(*leaf).hosts(fabric)).collect();
        Self { reach: Reach::Leaf, side, hosts, switches }
    }

    fn ports(hosts: &BTreeSet<HostId>, side: Side) -> Self {
        Self {
            reach: Reach::Port,
            side,
            hosts: hosts.iter().copied().collect(),
            switches: Vec::new(),
        }
    }
}

/// Where the limit is, from which senders ran into it and which did not.
fn place(fabric: &Fabric, limited: &BTreeSet<HostId>, free: &BTreeSet<HostId>) -> Place {
    if free.is_empty() && limited.len() > 1 {
        return Place {
            reach: Reach::Everywhere,
            side: Side::Outbound,
            hosts: Vec::new(),
            switches: Vec::new(),
        };
    }
    let in_leaf = |hosts: &BTreeSet<HostId>, leaf: SwitchId| {
        hosts.iter().filter(|host| fabric.layout.leaf(**host) == Some(leaf)).count()
    };
    let leaves: Option<BTreeSet<SwitchId>> =
        limited.iter().map(|host| fabric.layout.leaf(*host)).collect();
    match leaves.filter(|leaves| {
        leaves.iter().all(|leaf| in_leaf(free, *leaf) == 0)
            && leaves.iter().any(|leaf| in_leaf(limited, *leaf) >= 2)
    }) {
        Some(leaves) => Place::leaves(fabric, &leaves, Side::Outbound),
        None if free.is_empty() => {
            Place { reach: Reach::Unknown, ..Place::ports(limited, Side::Outbound) }
        }
        None => Place::ports(limited, Side::Outbound),
    }
}

/// Finds an inbound limit on one leaf or port:
/// only its nodes miss frames, while later frames reach the others.
fn inbound_place(fabric: &Fabric, cut: &[&Burst]) -> Option<Place> {
    let missed: BTreeSet<HostId> = cut
        .iter()
        .flat_map(|burst| {
            burst.missed.iter().filter_map(|frame| burst.targets.get(*frame).copied())
        })
        .collect();
    let others_later = |burst: &&Burst| {
        burst.arp
            && burst
                .missed
                .first()
                .is_some_and(|first| burst.targets.len() - first > 2 * burst.missed.len() - 1)
    };
    if cut.is_empty() || !cut.iter().all(others_later) {
        return None;
    }
    let leaves: BTreeSet<SwitchId> =
        missed.iter().map(|host| fabric.layout.leaf(*host)).collect::<Option<_>>()?;
    match (missed.len(), leaves.len()) {
        (1, _) => Some(Place::ports(&missed, Side::Inbound)),
        (_, 1) => Some(Place::leaves(fabric, &leaves, Side::Inbound)),
        _ => None,
    }
}
