//! `unreachable`: a node that is checked alone reports no carrier.

use netcheck_core::faults::NoCarrier;
use netcheck_core::infer::blame::{Explanation, Rival};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::thresholds::{LINK_DOWN_COST, PORT_COST};
use netcheck_core::model::{Kind, Severity};

use super::changes::unchanged_on;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let cause = |fabric: &Fabric| {
        let [end] = &fabric.network.ends[..] else { return None };
        // An interface may be down by design, but one that is up with an address should work.
        fabric
            .latest_interface(end.host)
            .filter(|it| it.up && !it.carrier && !causes.troubles(fabric, end.host))?;
        let rival =
            Rival { explanation: Explanation::SiteSetup, margin: PORT_COST - LINK_DOWN_COST };
        let cause = Cause::of_hosts(NoCarrier, Kind::Unreachable, Severity::Fail, [end.host]);
        Some(
            cause
                .on([fabric.net])
                .claiming([fabric.net])
                .during(unchanged_on(fabric, &[end.host]))
                .against([rival]),
        )
    };
    evidence.fabrics.iter().filter_map(cause).collect()
}
