//! `unreachable`: a node that is checked alone, and says itself that a cable is out.

use super::changes::unchanged_on;
use crate::infer::blame::{Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::thresholds::{LINK_DOWN_COST, PORT_COST};
use crate::model::{Kind, Severity};
use crate::words::Wording;

#[derive(Debug)]
struct NoCarrier;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let cause = |fabric: &Fabric| {
        let [end] = &fabric.network.ends[..] else { return None };
        // An interface that is switched off may be meant to be; one that is up with an address is meant to work.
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

impl Fault for NoCarrier {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (name, interface) = (
            evidence.record.name(cause.hosts[0]),
            cause.fabric(evidence).interface_of(cause.hosts[0]),
        );
        Wording::new(
            format!("{interface} on {name} has no carrier"),
            "Check its cable and switch port",
        )
    }
}
