//! Chooses who sends an ARP burst next, and to whom, within the network's broadcast budget.

use std::collections::BTreeSet;

use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::model::{Burst, Endpoint, HostId};
use netcheck_proto::limits;

use super::read::{is_cut, senders};
use crate::job::Job;

/// The widest burst. It leaves a few of a sender's 256 frames for confirming a cut.
const WIDEST: usize = limits::BURST_FRAMES - 16;
const NETWORK_BUDGET: usize = 4096;
/// The budget is ten frames a node, of which one is kept for the coordinator's own ARP requests.
const FRAMES_PER_NODE: usize = 9;

/// Senders that may refuse before a network is given up on.
const REFUSALS: usize = 3;

pub struct Plan {
    pub from: HostId,
    pub targets: Vec<HostId>,
}

pub fn budget(nodes: usize) -> usize {
    (FRAMES_PER_NODE * nodes).min(NETWORK_BUDGET)
}

/// The width of the first node's burst: Slurm's launch or, when it is named, MPI's wire-up.
pub fn width(peers: usize, tree_width: usize, is_named: bool) -> usize {
    peers.min(if is_named { WIDEST } else { tree_width.min(limits::PROLOG_BURST_FRAMES) })
}

/// The nodes that have a static entry for every peer, and so never send ARP requests.
pub fn with_static_entries(fabric: &Fabric) -> BTreeSet<HostId> {
    let ends = fabric.network.peers_to_resolve();
    ends.filter(|(end, peers)| end.static_peers > 0 && *peers == 0)
        .map(|(end, _)| end.host)
        .collect()
}

/// The bursts on one network.
pub struct Rehearsal<'a> {
    fabric: &'a Fabric<'a>,
    prolog_grade: bool,
    is_named: bool,
    /// The nodes that are fit to send, by leaf, and those chosen to send.
    leaves: Vec<Vec<HostId>>,
    sampled: Vec<HostId>,
    /// The targets. They alternate between leaves, so that a burst's lost tail is
    /// not all in one leaf.
    peers: Vec<&'a Endpoint>,
    done: Vec<Burst>,
    refusals: usize,
}

impl<'a> Rehearsal<'a> {
    pub fn new(fabric: &'a Fabric, causes: &Causes, job: &Job) -> Self {
        let exempt = with_static_entries(fabric);
        let is_fit = |host: &HostId| {
            !exempt.contains(host)
                && fabric.record.is_present(*host)
                && fabric.works(*host)
                && !causes.troubles(fabric, *host)
        };
        let leaves = fabric.layout.by_leaf(fabric.network.hosts().filter(is_fit));
        let live = fabric
            .layout
            .by_leaf(fabric.network.ends.iter().filter(|end| end.live).map(|end| end.host));
        let mut peers: Vec<_> = live.iter().flat_map(|leaf| leaf.iter().enumerate()).collect();
        peers.sort_by_key(|(place, _)| *place);
        let peers = peers.into_iter().filter_map(|(_, host)| fabric.end(*host)).collect();
        Self {
            sampled: sample(fabric, &leaves),
            fabric,
            prolog_grade: job.prolog_grade,
            is_named: job.sends_real_arp,
            leaves,
            peers,
            done: Vec::new(),
            refusals: 0,
        }
    }

    pub fn on_burst(&mut self, burst: Burst) {
        self.done.push(burst);
    }

    pub fn has_misses(&self) -> bool {
        self.done.iter().any(|burst| !burst.missed.is_empty())
    }

    pub fn on_refusal(&mut self, sender: HostId) {
        self.refusals += 1;
        self.leaves.iter_mut().for_each(|leaf| leaf.retain(|host| *host != sender));
        self.sampled = sample(self.fabric, &self.leaves);
    }

    /// The next burst, given those so far.
    pub fn next(&self) -> Option<Plan> {
        let (fabric, done) = (self.fabric, self.done.iter().collect::<Vec<_>>());
        let (budget, tree_width) =
            (budget(fabric.network.ends.len()), fabric.record.policy.slurm.tree_width);
        let left = budget.saturating_sub(done.iter().map(|burst| burst.targets.len()).sum());
        if self.refusals >= REFUSALS {
            return None;
        }
        if let Some(repeat) = confirmation(&done, left)
            .filter(|plan| self.leaves.iter().flatten().any(|host| *host == plan.from))
        {
            return Some(repeat);
        }
        let verdicts = senders(done.iter().copied());
        let full = width(fabric.network.ends.len() - 1, tree_width, self.is_named);
        let plan = |(from, width): (HostId, usize)| {
            let targets = self.targets(from, width, verdicts.len() * width);
            (!targets.is_empty() && targets.len() <= left).then_some(Plan { from, targets })
        };
        if done.is_empty() {
            return self.leaves.iter().flatten().find_map(|first| plan((*first, full)));
        } else if self.prolog_grade {
            return None;
        }

        let cut: Vec<_> = verdicts.iter().filter(|(_, bursts)| is_cut(bursts)).collect();
        let is_everywhere = verdicts.len() >= 2 && cut.len() == verdicts.len();
        let spare = (budget * 2 / 3).saturating_sub(full);
        let others = self.sampled.len().saturating_sub(1).max(1);
        let narrow = (spare / others).max(tree_width).min(full);
        // Where a burst was cut, only equally wide ones can be compared with it.
        let width = if cut.is_empty() { narrow } else { full };
        let is_settled = is_everywhere && verdicts.len() >= 3;
        let unsent = self
            .sampled
            .iter()
            .filter(|host| !is_settled && !self.has_sent(**host))
            .map(|host| (*host, width));
        let mates = cut.iter().filter(|_| !is_everywhere).filter_map(|(host, bursts)| {
            Some((self.untried_mate(**host)?, bursts[0].targets.len()))
        });
        // With only one sender so far, another leaf tells more than a leaf-mate does.
        let wide =
            mates.clone().filter(|_| verdicts.len() >= 2).chain(unsent).chain(mates).find_map(plan);
        // A brief link drop can look like a limit, so repeat a cut that no other sender met.
        let repeat = || match cut[..] {
            [(from, bursts)]
                if bursts.len() == 1 && 2 * bursts[0].targets.len() <= limits::BURST_FRAMES =>
            {
                Some(Plan { from: *from, targets: bursts[0].targets.clone() }).filter(|plan| {
                    plan.targets.len() <= left
                        && self.leaves.iter().flatten().any(|host| host == from)
                })
            }
            _ => None,
        };
        wide.or_else(repeat)
    }

    fn has_sent(&self, host: HostId) -> bool {
        self.done.iter().any(|burst| burst.from == host)
    }

    /// A leaf-mate of a cut sender, to tell a limit on one port from a limit on the leaf.
    fn untried_mate(&self, cut: HostId) -> Option<HostId> {
        let leaf = self.leaves.iter().find(|leaf| leaf.contains(&cut))?;
        let is_near = |host: &HostId| {
            *host != cut && (self.fabric.layout.leaf(cut).is_some() || host.0.abs_diff(cut.0) == 1)
        };
        let mut mates = leaf.iter().copied().filter(is_near);
        mates.clone().next_back().filter(|_| !mates.any(|mate| self.has_sent(mate)))
    }

    /// `width` peers on the sender's link, from `skip` on.
    fn targets(&self, from: HostId, width: usize, skip: usize) -> Vec<HostId> {
        let Some(own) = self.fabric.end(from) else { return Vec::new() };
        let on_link =
            self.peers.iter().filter(|end| end.shares_link(own) && end.address != own.address);
        let peers: Vec<HostId> = on_link.map(|end| end.host).collect();
        let start = if width < peers.len() { skip % peers.len() } else { 0 };
        peers.iter().cycle().skip(start).take(width.min(peers.len())).copied().collect()
    }
}

/// Repeats a burst that lost a frame.
/// A limit will cut it again, as the switch's allowance is now spent; random loss will not.
fn confirmation(done: &[&Burst], left: usize) -> Option<Plan> {
    let last =
        done.last().filter(|last| last.void || !last.missed.is_empty() && !is_cut(&[last]))?;
    let own = done.iter().filter(|burst| burst.from == last.from);
    let width = last.targets.len().min(limits::BURST_FRAMES - last.targets.len()).min(left);
    (own.count() == 1 && width > 0).then(|| Plan {
        from: last.from,
        targets: last.targets[last.targets.len() - width..].to_vec(),
    })
}

/// The senders: the first node of each leaf and subnet, spread over the job.
/// If that gives only one, the middle and last nodes too.
fn sample(fabric: &Fabric, leaves: &[Vec<HostId>]) -> Vec<HostId> {
    let mut places = BTreeSet::new();
    let all: Vec<HostId> = leaves.concat();
    let mut chosen: Vec<HostId> = all
        .iter()
        .copied()
        .filter(|host| {
            places.insert((fabric.layout.leaf(*host), fabric.end(*host).map(|end| end.subnet)))
        })
        .collect();
    if chosen.len() == 1 {
        chosen.extend([all[all.len() / 2], all[all.len() - 1]]);

        chosen.dedup();
    }
    let most = NETWORK_BUDGET / 64;
    chosen.iter().copied().step_by(chosen.len().div_ceil(most).max(1)).collect()
}
