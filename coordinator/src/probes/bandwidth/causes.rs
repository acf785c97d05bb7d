//! `bandwidth`: a node or an uplink carries less than its like. A host that cannot keep up is `slow-host`.

use super::read::{self, Rate};
use crate::infer::blame::{Explanation, Rival};
use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::model::thresholds::{BANDWIDTH_SHARES, STARVED_PERCENT};
use crate::model::{Kind, Record, Severity};
use crate::words::{Wording, rate};

#[derive(Debug)]
struct Slow {
    part: Part,
    /// Its slower direction.
    rate: Rate,
    is_bidirectional: bool,
}

pub fn find(evidence: &Evidence, known: &Causes) -> Vec<Cause> {
    let mut found = Vec::new();
    for fabric in evidence.all_fabrics().filter(|_| !evidence.record.transfers.is_empty()) {
        for (mut rates, part) in [
            (read::nodes(evidence, fabric), Part::Port as fn(_) -> _),
            (read::uplinks(evidence, fabric), Part::Uplink),
        ] {
            rates.retain(|rate| rate.is_slow() && rate.was_retested);
            for own in rates.chunk_by(|a, b| a.unit == b.unit) {
                let rate =
                    if own[0].share() <= own[own.len() - 1].share() { own[0] } else { own[1] };
                found.extend(cause(
                    fabric,
                    known,
                    Slow { part: part(rate.unit), rate, is_bidirectional: own.len() == 2 },
                ));
            }
        }
    }
    found
}

fn cause(fabric: &Fabric, known: &Causes, slow: Slow) -> Option<Cause> {
    let (part, Rate { best, is_inbound, .. }) = (slow.part.clone(), slow.rate);
    let hosts = part.hosts(fabric);
    if known.0.iter().any(|it| it.kind == Kind::SlowHost && it.hosts == hosts) {
        return None;
    }
    let waiting = if is_inbound { best.receiver_full_percent } else { best.sender_idle_percent };
    let (kind, severity) = match () {
        () if waiting >= STARVED_PERCENT && matches!(part, Part::Port(_)) => {
            (Kind::SlowHost, Severity::Warn)
        }
        () if slow.rate.share() < BANDWIDTH_SHARES[1] => (Kind::Bandwidth, Severity::Fail),
        () => (Kind::Bandwidth, Severity::Warn),
    };
    let switches =
        part.switch().iter().map(|it| fabric.layout.switches[*it].name.clone()).collect();
    let cause = Cause {
        switches,
        claims: vec![(fabric.net, part)],
        ..Cause::of_hosts(slow, kind, severity, hosts)
    };
    // Traffic that is not netcheck's takes its share too.
    Some(cause.on([fabric.net]).against([Rival::open(Explanation::Congestion)]))
}

impl Fault for Slow {
    fn scope(&self) -> Scope {
        Scope::Network
    }

    fn could_show_in(&self, record: &Record) -> bool {
        !record.transfers.is_empty()
    }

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
            "{subject} {verb} only {} on {}, against {} for like {peers}",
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
