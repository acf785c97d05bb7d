//! Whether a node that netcheck drained may go back into service.

use netcheck_core::model::thresholds::AGREEING_NODES;
use netcheck_core::model::{Contact, HardwareClasses, Kind, Record, Severity, Verdict, Why};
use netcheck_report::{Finding, Report};

use super::reason::{self, Reason};
use crate::client::NodeState;

/// Why a node must stay drained, if it must.
pub fn obstacle(node: &NodeState, report: &Report) -> Option<String> {
    let name = &node.host.name;
    let reason = node.reason.as_deref().and_then(reason::read);
    let drained_for = reason.map(|it| it.kind);
    let was_checked =
        report.record.nodes().any(|(_, host)| host.name == *name && host.agent.is_some())
            || report.nodes_checked == report.nodes_total;
    match report.findings.iter().find(|finding| keeps_drained(finding, name, drained_for)) {
        Some(finding) => Some(finding.summary.clone()),
        None if report.nodes_checked < 2 => {
            Some("no healthy peer could be reached to check it against".into())
        }
        None if report.verdict == Verdict::Incomplete
            || report.record.unfinished
            || !was_checked =>
        {
            Some("its check could not be finished".into())
        }
        None if reason.is_some_and(|it| !was_looked_for(&report.record, name, it)) => Some(
            "no peer that could be reached has the hardware to show that its fault is gone".into(),
        ),
        None => node
            .awaits_reboot()
            .then(|| "it passes, but resuming it would cancel its reboot".into()),
    }
}

/// Whether the check had what it takes to find a fault of this sort in the node.
fn was_looked_for(record: &Record, node: &str, reason: Reason) -> bool {
    let Some(host) = record.hosts.position(|it| it.name == node) else { return false };
    let host =
        if let Contact::SameHost(keeper) = record.hosts[host].contact { keeper } else { host };
    let classes = HardwareClasses::of(record);
    let peers = classes.class(host).map_or(0, |class| class.hosts.len() - 1);
    let is_unshared =
        record.left_out.iter().any(|it| it.why == Why::Unshared && it.hosts.contains(&host));
    match reason.kind {
        Kind::RdmaPort | Kind::ConfigDrift if !reason.is_routing => peers >= AGREEING_NODES,
        Kind::RdmaPath => {
            !record.rdma.unchecked.contains(&host)
                && record.rdma.rails.iter().any(|rail| rail.end(host).is_some())
        }
        Kind::TcpBlocked => record.messages.iter().any(|it| it.to == host),
        // The faulty link may be one that none of these peers has.
        _ => !is_unshared || peers > 0,
    }
}

fn keeps_drained(finding: &Finding, node: &str, drained_for: Option<Kind>) -> bool {
    let names_it = finding.nodes.iter().any(|name| name == node);
    // A flapping link passes whenever it happens to be up, so it keeps the node drained.
    if names_it && finding.kind == Kind::Flapping && finding.severity > Severity::Info {
        return true;
    }
    let is_unchecked = matches!(finding.kind, Kind::AgentDown | Kind::ProbeBlocked);
    let is_grave = finding.severity == Severity::Fail
        || finding.severity == Severity::Warn
            && (is_unchecked || drained_for == Some(finding.kind));
    // A finding without nodes lies between pairs, or in the whole fabric, and may be this node's.
    is_grave && (names_it || finding.nodes.is_empty() && finding.kind != Kind::StormControl)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(kind: Kind, nodes: &[&str]) -> Finding {
        let nodes = nodes.iter().map(|node| node.to_string()).collect();
        Finding { nodes, ..Finding::new(kind, Severity::Warn, "", "") }
    }

    #[test]
    fn flapping_keeps_only_the_nodes_that_it_names() {
        let keeps = |nodes| keeps_drained(&warning(Kind::Flapping, nodes), "n1", Some(Kind::Mtu));
        assert!(keeps(&["n1", "n2"]));
        assert!(!keeps(&["n2"]));
        assert!(!keeps(&[]));
    }

    #[test]
    fn a_warning_keeps_a_node_that_was_drained_for_its_kind() {
        let loss = warning(Kind::Loss, &["n1"]);
        assert!(keeps_drained(&loss, "n1", Some(Kind::Loss)));
        assert!(!keeps_drained(&loss, "n1", Some(Kind::Mtu)));
        assert!(!keeps_drained(&loss, "n1", None));
    }

    #[test]
    fn any_peer_shows_a_mended_route_and_only_its_class_a_mended_interface() {
        use netcheck_core::model::testing::{interface, record_of};
        let record = record_of(2, |n| vec![interface("eth0", &[&format!("10.0.0.{n}/24")])]);
        let was_looked_for = |is_routing| {
            let reason = Reason { kind: Kind::ConfigDrift, is_routing, is_by_health_check: false };
            was_looked_for(&record, record.name(0.into()), reason)
        };
        assert!(was_looked_for(true) && !was_looked_for(false));
    }
}
