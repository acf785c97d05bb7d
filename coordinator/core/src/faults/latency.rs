//! Faults of loss, delay and packet size.

use std::collections::BTreeMap;

use crate::model::statistics::Count;
use crate::model::thresholds::{DRAIN_MARGIN, PROOF_PROBES};
use crate::model::{HostId, Thresholds};

#[derive(Clone, Debug)]
pub struct Flapping {
    /// What was lost: "probes" or "connections".
    pub of: &'static str,
    pub count: Count,
    /// How many separate dropouts were seen.
    pub drops: usize,
}

#[derive(Clone, Debug)]
pub struct DeadFlows {
    pub dead: usize,
    pub flows: usize,
}

#[derive(Clone, Debug)]
pub struct HighLatency {
    pub rtt_us: u32,
}

#[derive(Clone, Debug)]
pub struct UnplacedLoss(pub Count);

#[derive(Clone, Debug)]
pub struct Loss {
    pub sent: f64,
    /// Packets lost leaving the part, and entering it.
    pub lost: [f64; 2],
    pub burst: f64,
    /// The weakest evidence that this part alone loses enough to fail.
    pub proof: Proof,
}

impl Loss {
    /// The loss is a failure, and more probes could still prove that the port alone causes it.
    pub fn lacks_proof(&self, limits: &Thresholds) -> bool {
        self.one_way().passes(limits.loss_fail_percent)
            && self.proof.count.odds_above(limits.loss_fail_percent) < DRAIN_MARGIN
            && self.proof.count.sent * self.burst < PROOF_PROBES
            && 100.0 * self.proof.count.bounds().end() > limits.loss_fail_percent
    }

    pub fn round_trip(&self) -> Count {
        Count { sent: self.sent, lost: self.lost[0] + self.lost[1] }.in_bursts_of(self.burst)
    }

    /// The loss in the worse direction.
    pub fn one_way(&self) -> Count {
        Count { sent: self.sent, lost: self.lost[0].max(self.lost[1]) }.in_bursts_of(self.burst)
    }

    pub fn percent(&self) -> f64 {
        (self.one_way().share() * 1000.0).round() / 10.0
    }

    /// More probes could still change its severity.
    pub fn is_borderline(&self, limits: &Thresholds) -> bool {
        self.round_trip().straddles(limits.loss_warn_percent)
            || self.one_way().straddles(limits.loss_fail_percent)
    }
}

/// Some pairs through a part, and what they lose in its worse direction.
#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub pairs: Vec<(HostId, HostId)>,
    pub count: Count,
}

#[derive(Clone, Debug)]
pub struct MtuHole {
    pub passes: u16,
    /// A packet one byte larger is known not to pass.
    pub is_exact: bool,
    pub full: u16,
    /// A router reports the smaller MTU, so the kernel adapts.
    pub is_announced: bool,
}

/// The nodes with an unusual MTU, by MTU.
#[derive(Clone, Debug)]
pub struct MtuMismatch(pub BTreeMap<u32, Vec<HostId>>);

/// The delay and round trip of the slowest host.
#[derive(Clone, Debug)]
pub struct SlowHost {
    pub delay_us: u32,
    pub rtt_us: u32,
}
