//! The parts of a network that a fault can lie in.

use std::collections::BTreeSet;

use super::evidence::Fabric;
use super::pair::Pair;
use crate::model::{HostId, Layout, Purpose, SwitchId};

/// Switches are indexes into the layout, and lists of hosts are in ascending order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// A host's interface, its cable and its switch port.
    Port(HostId),
    /// A switch's link to the rest of the network.
    Uplink(SwitchId),
    /// All traffic through a switch.
    Switch(SwitchId),
    /// The path to a group of hosts that reach each other, but match no known switch.
    HiddenUplink(Vec<HostId>),
    /// All traffic of these hosts.
    Nodes(Vec<HostId>),
    Network,
    Pairs(BTreeSet<(HostId, HostId)>),
}

/// Which of a part's traffic a fault affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Both,
    Inbound,
    Outbound,
}

impl Part {
    /// Whether traffic between two hosts crosses this part.
    pub fn covers(&self, layout: &Layout, a: HostId, b: HostId) -> bool {
        match self {
            Self::Port(_) | Self::Nodes(_) | Self::Network => {
                self.holds(layout, a) || self.holds(layout, b)
            }
            Self::Uplink(_) | Self::HiddenUplink(_) => {
                self.holds(layout, a) != self.holds(layout, b)
            }
            Self::Switch(switch) => {
                climbs_to(layout, *switch, a, b) || climbs_to(layout, *switch, b, a)
            }
            Self::Pairs(pairs) => pairs.contains(&(a, b)) || pairs.contains(&(b, a)),
        }
    }

    /// Like [`Self::covers`], for traffic from `from` to `to` on one `side` of the part.
    pub fn carries(&self, layout: &Layout, side: Side, from: HostId, to: HostId) -> bool {
        self.covers(layout, from, to)
            && match side {
                Side::Both => true,
                Side::Inbound => self.holds(layout, to),
                Side::Outbound => self.holds(layout, from),
            }
    }

    /// Whether the part lies in `host` or cuts it off.
    pub fn holds(&self, layout: &Layout, host: HostId) -> bool {
        match self {
            Self::Port(own) => *own == host,
            Self::Uplink(switch) | Self::Switch(switch) => layout.chain(host).contains(switch),
            Self::HiddenUplink(hosts) | Self::Nodes(hosts) => hosts.binary_search(&host).is_ok(),
            Self::Network => true,
            Self::Pairs(_) => false,
        }
    }

    /// The hosts that the part lies in or cuts off.
    pub fn hosts(&self, fabric: &Fabric) -> Vec<HostId> {
        match self {
            Self::Port(host) => vec![*host],
            Self::Uplink(switch) | Self::Switch(switch) => {
                let members = fabric.layout.switches[*switch].members.iter().copied();
                members
                    .filter(|host| {
                        fabric.end(*host).is_some() || fabric.record.hosts[*host].is_unknown()
                    })
                    .collect()
            }
            Self::HiddenUplink(hosts) | Self::Nodes(hosts) => hosts.clone(),
            Self::Network => fabric.network.hosts().collect(),
            Self::Pairs(_) => Vec::new(),
        }
    }

    pub fn switch(&self) -> Option<SwitchId> {
        if let Self::Uplink(switch) | Self::Switch(switch) = self { Some(*switch) } else { None }
    }
}

impl Fabric<'_> {
    /// The pairs, including the controller's, that cross `part`.
    pub fn pairs_through(&self, part: &Part) -> Vec<((HostId, HostId), &Pair)> {
        match part {
            Part::Port(host) => self.pairs_at(*host).collect(),
            _ => self.all_pairs().filter(|((a, b), _)| part.covers(&self.layout, *a, *b)).collect(),
        }
    }

    /// The pairs through `part` that share an end with this one, and have had a round trip.
    pub fn working_beside(
        &self,
        (a, b): (HostId, HostId),
        part: &Part,
    ) -> impl Iterator<Item = ((HostId, HostId), &Pair)> {
        let ends = self.network.hosts().flat_map(move |peer| [(a, peer), (b, peer)]);
        let through = ends.filter(|(end, peer)| part.covers(&self.layout, *end, *peer));
        let pairs = through.filter_map(|ends| Some((ends, self.pair(ends.0, ends.1)?)));
        pairs.filter(|(_, pair)| pair.has_round_trip())
    }

    /// How often a pair's retest failed while other traffic crossed `part` without loss.
    pub fn controlled_silences(&self, ends: (HostId, HostId), part: &Part) -> usize {
        let Some(pair) = self.pair(ends.0, ends.1) else { return 0 };
        let retests = pair.batches.iter().filter(|it| it.purpose == Purpose::Reach);
        let moments: BTreeSet<u32> = retests.map(|batch| batch.at_ms).collect();
        let controls = self.working_beside(ends, part).flat_map(|(_, pair)| pair.controls());
        let clean = controls.filter(|it| it.count.lost == 0.0 && moments.contains(&it.at_ms));
        clean.map(|batch| batch.at_ms).collect::<BTreeSet<_>>().len()
    }
}

/// Whether the shortest path from `host` to `other` goes up as far as `switch`.
fn climbs_to(layout: &Layout, switch: SwitchId, host: HostId, other: HostId) -> bool {
    // The path to a host that the topology leaves out is unknown beyond the first switch.
    let height = if layout.chain(other).is_empty() { 0 } else { layout.distance(host, other) };
    layout.chain(host).iter().take(height + 1).any(|above| *above == switch)
}
