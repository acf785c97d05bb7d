//! `agent-down`: the agent took no part, and no fault of the network accounts for that.

use super::read::{State, home, state, went_silent};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HostId, Kind, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{Wording, agree};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let is_explained = |state: &State, host: HostId| {
        let on_its_way = home(evidence, &evidence.record.hosts[host])
            .is_some_and(|fabric| causes.disturb(fabric, host));
        match state {
            State::Lost(_) => {
                on_its_way
                    || evidence
                        .fabrics
                        .iter()
                        .any(|it| went_silent(it, host) && causes.troubles(it, host))
            }
            State::ControlFiltered => on_its_way,
            _ => *state == State::Down,
        }
    };
    let states =
        evidence.record.nodes().filter_map(|(id, host)| Some((state(evidence, host)?, id)));
    let states = grouped(states.filter(|(state, host)| !is_explained(state, *host)));
    states
        .into_iter()
        .map(|(state, hosts)| Cause::of_hosts(state, Kind::AgentDown, Severity::Warn, hosts))
        .collect()
}

impl Fault for State {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, hosts) = (evidence.record, &cause.hosts);
        let who = names(record, hosts);
        let agents = agree(hosts.len(), "agent", "agents");
        let (summary, advice) = match self {
            State::AgentStopped => (
                format!(
                    "{who} {} on the network, but no agent does",
                    agree(hosts.len(), "answers", "answer")
                ),
                "Start it with `systemctl start netcheck-agent`, or open its UDP ports in the firewall",
            ),
            State::ControlFiltered => (
                format!(
                    "The {agents} on {who} can be heard, but no control connection gets through"
                ),
                "Open the control port (UDP 7817 by default) in the firewall there",
            ),
            State::Refused(why) => (
                format!("The {agents} on {who} would not take part: {why}"),
                "Compare the identities on both sides with `netcheck status`, and see the agent's log",
            ),
            State::Busy => (
                format!("The {agents} on {who} had no room for another run"),
                "Try again when fewer checks are running",
            ),
            State::Lost(why) => (
                format!("The {agents} on {who} dropped out during the check: {why}"),
                "Check again; if it recurs, see the agent's log and the host's load",
            ),
            State::NotLaunched(why) => (
                format!("No agent could be started on {who}: {why}"),
                "Try `ssh -oBatchMode=yes NODE true` or `srun -w NODE true` by \
             hand, fix what stops it, and check again",
            ),
            State::Unknown | State::Down => (
                format!("No agent answered on {who}, and too few others did to tell why"),
                "Check this host's own network first, then that the agents are running",
            ),
        };
        Wording::new(summary, advice)
    }
}
