//! Chooses who sends an ARP burst next, and to whom, within the network's broadcast budget.

use std::collections::{BTreeSet, HashSet};

use netcheck_proto::limits;

use crate::diagnose::Causes;
use crate::diagnose::broadcasts::{is_cut, senders};
use crate::diagnose::view::View;
use crate::record::{Burst, HostId};

/// Leaves a sender a little of its 256 frames to confirm a cut with.
const WIDEST: usize = limits::BURST_FRAMES - 16;
const NETWORK_BUDGET: usize = 4096;
/// Of ten frames a node, one is kept for the coordinator's own ARP requests.
const FRAMES_PER_NODE: usize = 9;

pub struct Plan {
    pub from: HostId,
    pub targets: Vec<HostId>,
}

pub fn budget(nodes: usize) -> usize {
    (FRAMES_PER_NODE * nodes).min(NETWORK_BUDGET)
}

/// The width of the first node's burst: MPI's wire-up, or in a prolog only Slurm's launch.
pub fn width(peers: usize, tree_width: usize, prolog_grade: bool) -> usize {
    peers.min(if prolog_grade { tree_width.min(limits::PROLOG_BURST_FRAMES) } else { WIDEST })
}

/// The next burst, given those so far. Hosts in `unwilling` have refused one.
pub fn next(
    view: &View,
    causes: &Causes,
    done: &[Burst],
    prolog_grade: bool,
    unwilling: &HashSet<HostId>,
) -> Option<Plan> {
    let record = view.record;
    let done: Vec<&Burst> = done.iter().collect();
    let verdicts = senders(done.iter().copied());
    let left = budget(view.network.ends.len())
        .saturating_sub(done.iter().map(|burst| burst.targets.len()).sum());
    if let Some(repeat) = confirmation(&done, left).filter(|plan| !unwilling.contains(&plan.from)) {
        return Some(repeat);
    }
    let is_fit = |host: &HostId| {
        record.is_present(*host)
            && view.works(*host)
            && !unwilling.contains(host)
            && !causes.troubles(view, *host)
    };
    let has_sent = |host: &HostId| done.iter().any(|burst| burst.from == *host);
    let leaves = view.layout.by_leaf(view.network.hosts().filter(is_fit));
    let full = width(view.network.ends.len() - 1, record.policy.slurm.tree_width, prolog_grade);
    let plan = |from: HostId, width: usize| {
        let targets = targets(view, from, width, verdicts.len() * width);
        (!targets.is_empty() && targets.len() <= left).then_some(Plan { from, targets })
    };
    if done.is_empty() {
        return leaves.iter().flatten().find_map(|first| plan(*first, full));
    }
    if prolog_grade {
        return None;
    }

    // A cut sender's leaf-mate tells a limit on one port from one on the leaf.

    let is_everywhere = verdicts.len() >= 2 && verdicts.values().all(|bursts| is_cut(bursts));
    let sampled = sample(view, &leaves);
    let spare =
        budget(view.network.ends.len()) * 2 / 3 - full.min(budget(view.network.ends.len()) * 2 / 3);
    let narrow = (spare / sampled.len().saturating_sub(1).max(1))
        .max(record.policy.slurm.tree_width)
        .min(full);
    // Where the first burst was cut, only equally wide ones can be compared with it.
    let width = if verdicts.values().any(|bursts| is_cut(bursts)) { full } else { narrow };
    let unsent = sampled
        .iter()
        .filter(|host| !has_sent(host))
        .take(if is_everywhere && verdicts.len() >= 3 { 0 } else { usize::MAX });
    let mates = verdicts.iter().filter(|(_, bursts)| is_cut(bursts) && !is_everywhere).filter_map(
        |(cut, bursts)| {
            let leaf = leaves.iter().find(|leaf| leaf.contains(cut))?;
            let near =
                |host: &&HostId| view.layout.leaf(*cut).is_some() || host.abs_diff(*cut) == 1;
            let mate = leaf.iter().filter(near).rev().find(|host| *host != cut)?;
            (!leaf.iter().filter(near).any(|host| host != cut && has_sent(host)))
                .then_some((*mate, bursts[0].targets.len()))
        },
    );
    let mates: Vec<_> = mates.collect();
    let follow_ups = mates.iter().copied().filter(|_| verdicts.len() >= 2);
    let wide = follow_ups
        .chain(unsent.map(|host| (*host, width)))
        .chain(mates.iter().copied())
        .find_map(|(from, width)| plan(from, width));
    wide.or_else(|| ask_after_senders(view, &done, &leaves).filter(|_| left > 0))
}

/// A burst that lost a frame is sent again: the switch's allowance is spent by now, and chance will not repeat itself.
fn confirmation(done: &[&Burst], left: usize) -> Option<Plan> {
    let last = done.last().filter(|last| !last.missed.is_empty() && !is_cut(&[last]))?;
    let own = done.iter().filter(|burst| burst.from == last.from);
    let width = last.targets.len().min(limits::BURST_FRAMES - last.targets.len()).min(left);
    (own.count() == 1 && width > 0).then(|| Plan {
        from: last.from,
        targets: last.targets[last.targets.len() - width..].to_vec(),
    })
}

/// The first node of each leaf and of each subnet, spread over the job; with only one of them, its middle and last too.
fn sample(view: &View, leaves: &[Vec<HostId>]) -> Vec<HostId> {
    let mut places = BTreeSet::new();
    let all: Vec<HostId> = leaves.concat();
    let mut chosen: Vec<HostId> = all
        .iter()
        .copied()
        .filter(|host| {
            places.insert((view.layout.leaf(*host), view.end(*host).map(|end| end.subnet)))
        })
        .collect();
    if chosen.len() == 1 {
        chosen.extend([all[all.len() / 2], all[all.len() - 1]]);
        // Enough bursts to ask for every address.
        chosen.extend(all.iter().step_by(WIDEST).skip(3));
        chosen.dedup();
    }
    let most = NETWORK_BUDGET / 64;
    chosen.iter().copied().step_by(chosen.len().div_ceil(most).max(1)).collect()
}

/// `width` peers on the sender's link, from `skip` on. They alternate between leaves, so that a cut tail is no one leaf's.
fn targets(view: &View, from: HostId, width: usize, skip: usize) -> Vec<HostId> {
    let Some(own) = view.end(from) else { return Vec::new() };
    let peers = view.network.ends.iter().filter(|end| {
        end.host != from && end.live && end.shares_link(own) && end.address != own.address
    });
    let leaves = view.layout.by_leaf(peers.map(|end| end.host));
    let mut order: Vec<_> =
        leaves.iter().flat_map(|leaf| leaf.iter().copied().enumerate()).collect();
    order.sort_by_key(|(place, _)| *place);
    let start = if width < order.len() { skip % order.len() } else { 0 };
    order.iter().cycle().skip(start).take(width.min(order.len())).map(|(_, host)| *host).collect()
}

/// Nobody has asked for a sender's own address yet, so a second claimant of it would go unseen.
fn ask_after_senders(view: &View, done: &[&Burst], leaves: &[Vec<HostId>]) -> Option<Plan> {
    let asked: HashSet<HostId> =
        done.iter().flat_map(|burst| burst.targets.iter().copied()).collect();
    let is_such_a_question = |burst: &Burst| matches!(burst.targets[..], [only] if done.iter().any(|other| other.from == only));
    done.iter()
        .filter(|burst| burst.arp && !is_such_a_question(burst) && !asked.contains(&burst.from))
        .find_map(|burst| {
            let own = view.end(burst.from)?;
            let is_free = |host: &HostId| {
                view.end(*host).is_some_and(|end| end.shares_link(own))
                    && done.iter().all(|burst| burst.from != *host)
            };
            Some(Plan {
                from: leaves.iter().flatten().copied().find(is_free)?,
                targets: vec![burst.from],
            })
        })
}
