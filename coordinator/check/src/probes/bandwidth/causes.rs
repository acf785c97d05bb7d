//! `bandwidth`: a node or an uplink is slower than its hardware class.
//! A host that cannot keep up is `slow-host`.

use netcheck_core::faults::{LowBandwidth, Rate};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::model::thresholds::{BANDWIDTH_SHARES, STARVED_PERCENT};
use netcheck_core::model::{Kind, Severity};

use super::read;

pub fn find(evidence: &Evidence, known: &Causes) -> Vec<Observed> {
    let mut found = Vec::new();
    for fabric in evidence.all_fabrics().filter(|_| !evidence.record.transfers.is_empty()) {
        let slow = slow(read::nodes(evidence, fabric), Part::Port)
            .into_iter()
            .chain(slow(read::uplinks(evidence, fabric), Part::Uplink));
        found.extend(slow.filter_map(|slow| cause(fabric, known, slow)));
    }
    found
}

fn slow<U: Copy + Eq>(mut rates: Vec<Rate<U>>, part: fn(U) -> Part) -> Vec<LowBandwidth> {
    rates.retain(|rate| rate.is_slow() && rate.was_retested);
    let fault = |own: &[Rate<U>]| {
        let rate = if own[0].share() <= own[own.len() - 1].share() { own[0] } else { own[1] };
        LowBandwidth {
            part: part(rate.unit),
            rate: rate.without_unit(),
            is_bidirectional: own.len() == 2,
        }
    };
    rates.chunk_by(|a, b| a.unit == b.unit).map(fault).collect()
}

fn cause(fabric: &Fabric, known: &Causes, slow: LowBandwidth) -> Option<Observed> {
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
    let cause = Observed {
        switches,
        claims: vec![(fabric.net, part)],
        ..Observed::of_hosts(slow, kind, severity, hosts)
    };
    Some(cause.on([fabric.net]))
}
