//! What the localiser concludes: a part, the measurements against it, and its rivals.

use std::collections::BTreeSet;

use super::part::{Part, Side};
use super::symptom::Symptom;
use crate::model::statistics::Count;
use crate::model::thresholds::{FAINTEST_LOSS, SETTLED_MARGIN, TIED_MARGIN};
use crate::model::{HostId, Layout, NetId, SwitchId};

#[derive(Clone, Debug, PartialEq)]
pub struct Blame {
    pub net: NetId,
    pub symptom: Symptom,
    pub part: Part,
    pub side: Side,
    /// The pairs that show the symptom, in order; never empty.
    pub pairs: Vec<(HostId, HostId)>,
    /// How many pairs cross the part without showing the symptom.
    pub passing_pairs: usize,
    pub seen: Span,
    /// Other explanations, the closest first.
    pub rivals: Vec<Rival>,
}

/// When something was first and last seen, from the start of the check.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub first_ms: u32,
    pub last_ms: u32,
}

/// Another explanation of the same evidence.
#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub explanation: Explanation,
    /// The natural logarithm of the odds against this explanation.
    pub margin: f64,
    /// Where other nodes decide it rather than a likelihood, how many did.
    pub votes: Option<Votes>,
}

/// The other nodes that have the same part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Votes {
    pub sound: usize,
    pub asked: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Explanation {
    Part(NetId, Part),
    /// Faults of single pairs, or chance.
    Coincidence,
    /// Loss below the threshold, inflated by bad luck or by other loss on the same paths.
    SlighterLoss,
    /// Some pairs have stopped losing packets, and the others were not retested since.
    StoppedLoss,
    /// Another failure on the same cables, which may reach further than it seems to.
    OtherFailure,
    /// A change on a host whose agent was no longer there to report it.
    UnreportedChange,
    /// A full queue, which a job can cause on a sound cable.
    Congestion,
    /// A switch that drops the broadcasts or multicasts by which hosts find each other.
    DroppedBroadcasts,
    /// A host that is up, behind a firewall that drops everything.
    HostFirewall,
    /// A stopped agent, and a single witness that cannot reach the host.
    StoppedAgent,
    /// A difference that the site intends, or a fault in what the nodes share.
    SiteSetup,
    /// The node's leaf switch, or whatever else it shares with its leaf-mates.
    Leaf,
    /// The same, where neither a topology nor LLDP says which leaf that is.
    UnknownLeaf,
    /// Another leaf, whose nodes fail or were not asked, if the topology has the node misplaced.
    OtherLeaf,
    /// A live host that has another address now, where no broadcast can find it.
    ChangedAddress,
    /// A host that has just started, and whose links and services are still coming up.
    ComingUp,
}

/// One pair on which a symptom was looked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub from: HostId,
    pub to: HostId,
    /// Trials and failures. For loss a trial is a packet; other symptoms have a single trial.
    pub count: Count,
    /// How often a trial fails on a healthy path.
    pub chance: f64,
    pub seen: Span,
}

impl Observation {
    /// A single trial, of a kind that never fails on a healthy path.
    pub fn of((from, to): (HostId, HostId), is_bad: bool, seen: Span) -> Self {
        Self { from, to, count: Count::new(1, is_bad.into()), chance: 0.0, seen }
    }

    /// The pair failed no more often than a healthy path may.
    pub fn is_good(&self) -> bool {
        self.count.share() < 1.5 * FAINTEST_LOSS
    }

    pub fn is_bad(&self) -> bool {
        self.count.lost > 0.0
    }
}

impl Span {
    /// The span of evidence without a time. Joining it to another span changes nothing.
    pub const NEVER: Self = Self { first_ms: u32::MAX, last_ms: 0 };

    pub fn of(moments: impl IntoIterator<Item = u32>) -> Self {
        let spans = moments.into_iter().map(|at_ms| Self { first_ms: at_ms, last_ms: at_ms });
        spans.fold(Self::NEVER, Self::join)
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            first_ms: self.first_ms.min(other.first_ms),
            last_ms: self.last_ms.max(other.last_ms),
        }
    }

    pub fn length_ms(self) -> u32 {
        self.last_ms.saturating_sub(self.first_ms)
    }
}

impl Rival {
    /// A rival that the evidence does nothing to rule out.
    pub fn open(explanation: Explanation) -> Self {
        Self::at_odds(explanation, 0.0)
    }

    pub fn at_odds(explanation: Explanation, margin: f64) -> Self {
        Self { explanation, margin, votes: None }
    }

    /// A rival that other nodes rule out altogether, or not at all.
    pub fn by_votes(explanation: Explanation, votes: Votes, is_ruled_out: bool) -> Self {
        Self {
            explanation,
            margin: if is_ruled_out { SETTLED_MARGIN } else { 0.0 },
            votes: Some(votes),
        }
    }

    pub fn part(&self) -> Option<&Part> {
        if let Explanation::Part(_, part) = &self.explanation { Some(part) } else { None }
    }
}

impl Blame {
    pub fn margin(&self) -> f64 {
        self.rivals.first().map_or(0.0, |rival| rival.margin)
    }

    /// The hosts of the failing pairs that lie outside the blamed part.
    pub fn witnesses(&self, layout: &Layout) -> BTreeSet<HostId> {
        let ends = self.pairs.iter().flat_map(|(a, b)| [*a, *b]);
        ends.filter(|host| !self.part.holds(layout, *host)).collect()
    }

    /// With only two switches in the check, the other switch, whose uplink fits equally well.
    pub fn twin(&self, layout: &Layout) -> Option<SwitchId> {
        let Part::Uplink(own) = self.part else { return None };
        let is_apart = |other: SwitchId| {
            let is_below =
                |low: SwitchId, high| layout.chain(layout.switches[low].members[0]).contains(&high);
            !is_below(own, other) && !is_below(other, own)
        };
        let mut tied = self.rivals.iter().filter(|rival| rival.margin < TIED_MARGIN);
        tied.find_map(|rival| match rival.part()? {
            Part::Uplink(other) if is_apart(*other) => Some(*other),
            _ => None,
        })
    }
}
