//! `bandwidth`: a node or an uplink carries less than its like. A host that cannot keep up is `slow-host`.

use netcheck_core::faults::{LowBandwidth, Rate};
use netcheck_core::infer::blame::{Explanation, Rival};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::part::Part;
use netcheck_core::model::thresholds::{BANDWIDTH_SHARES, STARVED_PERCENT};
use netcheck_core::model::Kind;
use netcheck_core::model::Severity;

use super::read;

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
                    LowBandwidth { part: part(rate.unit), rate, is_bidirectional: own.len() == 2 },
                ));
            }
        }
    }
    found
}

fn cause(fabric: &Fabric, known: &Causes, slow: LowBandwidth) -> Option<Cause> {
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
