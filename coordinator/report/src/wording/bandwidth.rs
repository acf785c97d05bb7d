//! Words for faults of links with low bandwidth.

use netcheck_core::faults::{LowBandwidth, Rate};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::Part;
use netcheck_core::model::Kind;
use netcheck_core::words::rate;

use super::describe::{Describe, Wording};
use super::places::NamePart;

impl Describe for LowBandwidth {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, Rate { mbit, is_inbound, .. }) = (cause.fabric(evidence), self.rate);
        let expected = self.rate.expected.unwrap_or(mbit);
        let verb = match (self.is_bidirectional, is_inbound) {
            (true, _) => "carries",
            (_, true) => "receives",
            (_, false) => "sends",
        };
        let (subject, peers, look_at) = match self.part {
            Part::Port(host) => (
                evidence.record.name(host).into(),
                "nodes",
                "its PCIe slot, and any rate limit or other traffic",
            ),
            _ => (
                format!("The uplink of {}", cause.switches.join(", ")),
                "leaves",
                "count its links that are up",
            ),
        };
        let summary = format!(
            "{subject} {verb} only {} on {}, against {} for {peers} of its class",
            rate(mbit),
            fabric.label,
            rate(expected)
        );
        let wording = match cause.kind {
            Kind::SlowHost => Wording::new(
                format!("{summary}, because the host does not keep up"),
                "The link is not the limit: look for load on its processors, and measure again \
                 when it is idle",
            ),
            _ => Wording::new(summary, format!("Check {}, and {look_at}", self.part.name(fabric))),
        };
        let direction = if self.is_bidirectional {
            "both"
        } else if is_inbound {
            "in"
        } else {
            "out"
        };
        wording
            .with("mbit", mbit.round())
            .with("expected_mbit", expected.round())
            .with("direction", direction)
    }
}
