//! Finds what the bad pairs have in common: a node, a switch, a group, the network, or nothing.
//!
//! Whatever is blamed must have no good pair to its name, and its accusers must have one.

mod groups;
mod nodes;
mod switches;

use std::collections::{BTreeMap, BTreeSet};

use super::view::View;
use crate::record::HostId;

/// A pair on which a symptom was looked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub from: HostId,
    pub to: HostId,
    pub bad: bool,
}

/// Which of a host's or a switch's pairs a fault affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Both,
    Inbound,
    Outbound,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    /// Unless `certain`, the evidence fits its leaf's uplink just as well.
    Node {
        host: HostId,
        certain: bool,
    },
    /// The way into a switch, by its index in the layout. With `or`, only two are in view and either may be it.
    Uplink {
        switch: usize,
        or: Option<usize>,
    },
    /// All traffic through a switch.
    Switch(usize),
    /// Nodes, ascending, that no known switch accounts for.
    Group(Vec<HostId>),
    Network,
    Pairs(BTreeSet<(HostId, HostId)>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blame {
    pub culprit: Culprit,
    pub side: Side,
    /// The bad pairs that it accounts for, in order; never empty.
    pub pairs: Vec<(HostId, HostId)>,
}

impl Culprit {
    /// Whether traffic between two hosts passes the culprit.
    pub fn covers(&self, view: &View, a: HostId, b: HostId) -> bool {
        match self {
            Self::Node { host, .. } => a == *host || b == *host,
            Self::Uplink { switch, .. } => switches::crosses(view, *switch, a, b),
            Self::Switch(switch) => switches::passes(view, *switch, a, b),
            Self::Group(members) => {
                members.binary_search(&a).is_ok() || members.binary_search(&b).is_ok()
            }
            Self::Network => true,
            Self::Pairs(pairs) => pairs.contains(&(a, b)) || pairs.contains(&(b, a)),
        }
    }

    /// Whether `host` is among [`Self::hosts`].
    pub fn holds(&self, view: &View, host: HostId) -> bool {
        match self {
            Self::Uplink { switch, .. } | Self::Switch(switch) => {
                view.layout.chain(host).contains(switch)
            }
            _ => self.covers(view, host, host),
        }
    }

    /// The nodes that it lies in or cuts off.
    pub fn hosts(&self, view: &View) -> Vec<HostId> {
        match self {
            Self::Node { host, .. } => vec![*host],
            Self::Uplink { switch, .. } | Self::Switch(switch) => view.layout.switches[*switch]
                .members
                .iter()
                .copied()
                .filter(|host| view.end(*host).is_some() || view.record.hosts[*host].is_unknown())
                .collect(),
            Self::Group(members) => members.clone(),
            Self::Network => view.network.hosts().collect(),
            Self::Pairs(_) => Vec::new(),
        }
    }
}

struct Graph<'a> {
    view: &'a View<'a>,
    edges: &'a [Edge],
    sides: &'static [Side],
    /// Bad edges that nothing has been blamed for yet.
    open: BTreeSet<usize>,
    /// The edges at each host.
    at: BTreeMap<HostId, Vec<usize>>,
    blames: Vec<Blame>,
}

/// Accounts for every bad edge. A host that `admits` the fault, as by having no carrier, needs no witnesses.
pub fn locate(
    view: &View,
    edges: &[Edge],
    directed: bool,
    admits: impl Fn(HostId) -> bool,
) -> Vec<Blame> {
    let open: BTreeSet<usize> = (0..edges.len()).filter(|edge| edges[*edge].bad).collect();
    if open.is_empty() {
        return Vec::new();
    }
    let mut at = BTreeMap::<HostId, Vec<usize>>::new();
    for (index, edge) in edges.iter().enumerate() {
        at.entry(edge.from).or_default().push(index);
        at.entry(edge.to).or_default().push(index);
    }
    let sides: &[Side] = if directed { &[Side::Inbound, Side::Outbound] } else { &[Side::Both] };
    let mut graph = Graph { view, edges, sides, open, at, blames: Vec::new() };
    graph.blame_network();
    graph.blame_proven_nodes(&admits);
    graph.blame_switches();
    graph.blame_other_nodes(&admits);
    graph.blame_groups();
    let rest: Vec<usize> = graph.open.iter().copied().collect();
    let pairs = rest.iter().map(|edge| (edges[*edge].from, edges[*edge].to)).collect();
    graph.blame(Culprit::Pairs(pairs), Side::Both, rest);
    graph.blames
}

impl Edge {
    fn other(&self, host: HostId) -> HostId {
        if self.from == host { self.to } else { self.from }
    }
}

impl Side {
    fn opposite(self) -> Self {
        match self {
            Self::Both => Self::Both,
            Self::Inbound => Self::Outbound,
            Self::Outbound => Self::Inbound,
        }
    }
}

impl Graph<'_> {
    fn incident(&self, host: HostId, side: Side) -> impl Iterator<Item = (usize, &Edge)> {
        let edges =
            self.at.get(&host).into_iter().flatten().map(|index| (*index, &self.edges[*index]));
        edges.filter(move |(_, edge)| {
            side == Side::Both || (side == Side::Inbound) == (edge.to == host)
        })
    }

    fn open_at(&self, host: HostId, side: Side) -> Vec<usize> {
        self.incident(host, side)
            .map(|(index, _)| index)
            .filter(|index| self.open.contains(index))
            .collect()
    }

    fn has_good_edge(&self, host: HostId, side: Side) -> bool {
        self.incident(host, side).any(|(_, edge)| !edge.bad)
    }

    /// The hosts at either end of an open edge.
    fn involved(&self) -> BTreeSet<HostId> {
        self.open.iter().flat_map(|edge| [self.edges[*edge].from, self.edges[*edge].to]).collect()
    }

    fn blame(&mut self, culprit: Culprit, side: Side, edges: impl IntoIterator<Item = usize>) {
        let taken = edges.into_iter().filter(|edge| self.open.remove(edge));
        let mut pairs: Vec<_> =
            taken.map(|edge| (self.edges[edge].from, self.edges[edge].to)).collect();
        pairs.sort_unstable();
        if !pairs.is_empty() {
            self.blames.push(Blame { culprit, side, pairs });
        }
    }

    /// Nothing works, and not because every tested pair has the same host in it.
    fn blame_network(&mut self) {
        let is_star = self.at.values().any(|edges| edges.len() == self.edges.len());
        if self.open.len() == self.edges.len() && !is_star {
            let layout = &self.view.layout;
            let leaf = layout.leaf(self.edges[0].from);
            let only_leaf =
                leaf.filter(|_| self.view.network.hosts().all(|host| layout.leaf(host) == leaf));
            self.blame(
                only_leaf.map_or(Culprit::Network, Culprit::Switch),
                Side::Both,
                0..self.edges.len(),
            );
        }
    }
}
