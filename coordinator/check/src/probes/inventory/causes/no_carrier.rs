//! `unreachable`: a node that is checked alone reports no carrier.

use netcheck_core::faults::NoCarrier;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Kind, Severity};

use super::changes::unchanged_on;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |fabric: &Fabric| {
        let [end] = &fabric.network.ends[..] else { return None };
        // An interface may be down by design, but one that is up with an address should work.
        fabric
            .latest_interface(end.host)
            .filter(|it| it.up && !it.carrier && !causes.troubles(fabric, end.host))?;
        // An interface that none of its witnesses has is more likely a spare.
        let severity =
            if evidence.record.agents().nth(1).is_some() { Severity::Warn } else { Severity::Fail };
        let cause = Observed::of_hosts(NoCarrier, Kind::Unreachable, severity, [end.host]);
        Some(
            cause.on([fabric.net]).claiming([fabric.net]).during(unchanged_on(fabric, &[end.host])),
        )
    };
    evidence.fabrics.iter().filter_map(cause).collect()
}
