//! Words for faults of agents that did not take part in the check.

use netcheck_core::faults::{AgentState, LossyPath, Stalled};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words::{agree, names, percent};

use super::describe::{Describe, Wording};

impl Describe for Stalled {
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

impl Describe for AgentState {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, hosts) = (evidence.record, &cause.hosts);
        let who = names(record, hosts);
        let agents = agree(hosts.len(), "agent", "agents");
        let (summary, advice) = match self {
            AgentState::AgentStopped => (
                format!(
                    "{who} {} on the network, but no agent does",
                    agree(hosts.len(), "answers", "answer")
                ),
                "Start it with `systemctl start netcheck-agent`, or open its UDP ports in the \
                 firewall; if it will not start, `journalctl -u netcheck-agent` says why, such as \
                 an expired identity",
            ),
            AgentState::ControlFiltered => (
                format!(
                    "The {agents} on {who} can be heard, but no control connection gets through"
                ),
                "Open the control port (UDP 7817 by default) in the firewall there",
            ),
            AgentState::Refused(why) => (
                format!("The {agents} on {who} would not take part: {why}"),
                "Compare the identities on both sides with `netcheck status`, and see the agent's \
                 log",
            ),
            AgentState::OtherVersion { agent, coordinator } => (
                format!(
                    "The {agents} on {who} {} of netcheck {agent} and this is {coordinator}, so \
                     {} went unchecked",
                    agree(hosts.len(), "is", "are"),
                    agree(hosts.len(), "that node", "those nodes")
                ),
                "Install the same version on the nodes and on this host; until then their jobs \
                 run unchecked",
            ),
            AgentState::Busy => (
                format!("The {agents} on {who} had no room for another run"),
                "Try again when fewer checks are running",
            ),
            AgentState::Lost(why) => (
                format!("The {agents} on {who} dropped out during the check: {why}"),
                "Check again; if it recurs, see the agent's log and the host's load",
            ),
            AgentState::NotLaunched(why) => (
                format!("No agent could be started on {who}: {why}"),
                "Try `ssh -oBatchMode=yes NODE true` or `srun -w NODE true` by hand, fix what \
                 stops it, and check again",
            ),
            AgentState::Unknown | AgentState::Down => (
                format!("No agent answered on {who}, and too few others did to tell why"),
                "Check this host's own network first, then that the agents are running",
            ),
        };
        Wording::new(summary, advice)
    }
}

impl Describe for LossyPath {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (hosts, share) = (&cause.hosts, self.0.share());
        let summary = format!(
            "About {} of round trips to {} are lost on {} ({} queries), too many to check {}",
            percent(share),
            names(evidence.record, hosts),
            cause.fabric(evidence).label,
            self.0.sent,
            agree(hosts.len(), "it", "them"),
        );
        let advice = agree(
            hosts.len(),
            "Its agent runs: check its cable and switch port, then its leaf's uplink",
            "Their agents run: check the switch or the uplink that they share",
        );
        Wording::new(summary, advice).with("loss_percent", (100.0 * share).round())
    }
}
