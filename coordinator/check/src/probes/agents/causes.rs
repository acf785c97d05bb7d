//! `agent-down`: the agent took no part or dropped out, and no network fault explains that.

use netcheck_core::faults::{AgentState, Stalled};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HostId, Kind, Severity, grouped};

use super::read::{home, state, went_silent};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let is_explained = |state: &AgentState, host: HostId| {
        let is_disturbed = home(evidence, &evidence.record.hosts[host])
            .is_some_and(|fabric| causes.disturb(fabric, host));
        match state {
            AgentState::Lost(_) => {
                is_disturbed
                    || evidence
                        .fabrics
                        .iter()
                        .any(|it| went_silent(it, host) && causes.troubles(it, host))
            }
            AgentState::ControlFiltered => is_disturbed,
            AgentState::AgentStopped => {
                is_disturbed
                    && evidence.record.hosts[host].queries.is_some_and(|it| it.answered > 0)
            }
            _ => *state == AgentState::Down,
        }
    };
    let states =
        evidence.record.nodes().filter_map(|(id, host)| Some((state(evidence, host)?, id)));
    let states = grouped(states.filter(|(state, host)| !is_explained(state, *host)));
    let came_back = evidence
        .record
        .agents()
        .filter(|(host, agent)| agent.lost_ms.is_some() && evidence.record.is_present(*host));
    let stalled = came_back.filter_map(|(host, _)| {
        let fabric = home(evidence, &evidence.record.hosts[host])?;
        (!causes.disturb(fabric, host)).then_some((fabric.net, host))
    });
    let stalled = grouped(stalled).into_iter().map(|(net, hosts)| {
        Observed::of_hosts(Stalled, Kind::Flapping, Severity::Warn, hosts).on([net]).claiming([net])
    });
    let down = states
        .into_iter()
        .map(|(state, hosts)| Observed::of_hosts(state, Kind::AgentDown, Severity::Warn, hosts));
    down.chain(stalled).collect()
}
