//! `storm-control`: a switch has shut a port for its broadcasts.
use netcheck_core::faults::{AgentState, ShutPort};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Host, HostId, Kind, Severity};

use crate::probes::agents::read::state;
use crate::probes::broadcasts::read::hold;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let cause = |fabric: &Fabric| {
        let held = hold(fabric).unwrap_or_default();
        let is_shut = |(id, host): &(HostId, &Host)| match fabric.end(*id) {
            Some(_) if record.shut_ports.contains(&(fabric.net, *id)) => true,
            Some(end) => {
                held.contains(&end.address.addr())
                    && (fabric.is_link_down(*id)
                        || !fabric.works(*id) && fabric.pairs_at(*id).next().is_some())
            }
            None => {
                host.address().is_some_and(|it| held.contains(&it))
                    && state(evidence, host) == Some(AgentState::Down)
            }
        };
        let hosts: Vec<HostId> = record.nodes().filter(is_shut).map(|(id, _)| id).collect();
        let cause = (!hosts.is_empty())
            .then(|| Observed::of_hosts(ShutPort, Kind::StormControl, Severity::Fail, hosts))?;
        Some(cause.on([fabric.net]).claiming(fabric.on_same_cables.iter().copied()))
    };
    evidence.fabrics.iter().filter_map(cause).collect()
}
