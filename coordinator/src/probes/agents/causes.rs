//! `agent-down`: the agent took no part or dropped out, and no fault of the network accounts for that.

use super::read::{State, home, state, went_silent};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HostId, Kind, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{Wording, agree};

/// Its agent stopped answering, and came back on the same connection.
#[derive(Debug)]
struct Stalled;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let is_explained = |state: &State, host: HostId| {
        let is_disturbed = home(evidence, &evidence.record.hosts[host])
            .is_some_and(|fabric| causes.disturb(fabric, host));
        match state {
            State::Lost(_) => {
                is_disturbed
                    || evidence
                        .fabrics
                        .iter()
                        .any(|it| went_silent(it, host) && causes.troubles(it, host))
            }
            State::ControlFiltered => is_disturbed,
            State::AgentStopped => {
                is_disturbed
                    && evidence.record.hosts[host].queries.is_some_and(|it| it.answered > 0)
            }
            _ => *state == State::Down,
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
        Cause::of_hosts(Stalled, Kind::Flapping, Severity::Warn, hosts).on([net]).claiming([net])
    });
    let down = states
        .into_iter()
        .map(|(state, hosts)| Cause::of_hosts(state, Kind::AgentDown, Severity::Warn, hosts));
    down.chain(stalled).collect()
}

impl Fault for Stalled {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} stopped answering on {} during the check, and came back",
            names(evidence.record, &cause.hosts),
            cause.fabric(evidence).label
        );
        Wording::new(
            summary,
            "Run `netcheck watch` to see whether it recurs; the link or the whole host may have \
             stalled",
        )
        .with("drops", 1)
    }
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
                "Start it with `systemctl start netcheck-agent`, or open its UDP ports in the \
                 firewall",
            ),
            State::ControlFiltered => (
                format!(
                    "The {agents} on {who} can be heard, but no control connection gets through"
                ),
                "Open the control port (UDP 7817 by default) in the firewall there",
            ),
            State::Refused(why) => (
                format!("The {agents} on {who} would not take part: {why}"),
                "Compare the identities on both sides with `netcheck status`, and see the agent's \
                 log",
            ),
            State::OtherVersion { agent, coordinator } => (
                format!(
                    "The {agents} on {who} {} of netcheck {agent} and this is {coordinator}, so \
                     {} went unchecked",
                    agree(hosts.len(), "is", "are"),
                    agree(hosts.len(), "that node", "those nodes")
                ),
                "Install the same version on the nodes and on this host; until then their jobs \
                 run unchecked",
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
                "Try `ssh -oBatchMode=yes NODE true` or `srun -w NODE true` by hand, fix what \
                 stops it, and check again",
            ),
            State::Unknown | State::Down => (
                format!("No agent answered on {who}, and too few others did to tell why"),
                "Check this host's own network first, then that the agents are running",
            ),
        };
        Wording::new(summary, advice)
    }
}
