//! The reason that a drain gives Slurm. It is all that outlasts a diskless node's boot, so it
//! carries what a return needs to know: "netcheck: KIND: SUMMARY (routing) (health check)".

use netcheck_core::faults::Fault;
use netcheck_core::model::Kind;
use netcheck_report::Finding;
use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};

use super::{REASON_PREFIX, Start};
use crate::client::NodeState;

const CHARACTERS: usize = 200;
const ROUTING: &str = " (routing)";
const HEALTH: &str = " (health check)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reason {
    pub kind: Kind,
    /// A netmask or a route, which any peer can show to be mended.
    pub is_routing: bool,
    /// The node's own health check made the drain, and may end it.
    pub is_by_health_check: bool,
}

pub fn write(finding: &Finding, start: &Start) -> String {
    let is_routing = finding
        .cause
        .as_ref()
        .is_some_and(|it| matches!(it.fault, Fault::WrongNetmask(_) | Fault::NoRoute(_)));
    let tags = [(is_routing, ROUTING), (start.node.is_some() && start.job.is_empty(), HEALTH)];
    let text = plain(&format!("{REASON_PREFIX} {}: {}", finding.kind, finding.summary));
    tags.iter().filter(|(holds, _)| *holds).fold(text, |text, (_, tag)| text + tag)
}

/// `None` for another's reason, and for a kind that only a later release knows.
pub fn read(text: &str) -> Option<Reason> {
    let (kind, summary) = text.strip_prefix(REASON_PREFIX)?.split_once(':')?;
    Some(Reason {
        kind: Kind::deserialize(StrDeserializer::<value::Error>::new(kind.trim())).ok()?,
        is_routing: summary.trim_end_matches(HEALTH).ends_with(ROUTING),
        is_by_health_check: summary.ends_with(HEALTH),
    })
}

/// Reduces text to characters that Slurm and its logs pass unchanged.
pub fn plain(text: &str) -> String {
    let is_safe = |c: char| c == ' ' || c.is_ascii_graphic() && !"\"'\\|=".contains(c);
    text.replace('µ', "u")
        .chars()
        .map(|c| if is_safe(c) { c } else { '?' })
        .take(CHARACTERS)
        .collect()
}

pub fn is_ours(node: &NodeState) -> bool {
    node.reason.as_ref().is_some_and(|reason| reason.starts_with(REASON_PREFIX))
}

#[cfg(test)]
mod tests {
    use netcheck_core::model::Severity;

    use super::*;

    #[test]
    fn a_reason_is_read_back_whatever_the_summary_says() {
        for (kind, node) in [(Kind::NodeDown, None), (Kind::Mtu, Some("n1".to_owned()))] {
            let finding =
                Finding::new(kind, Severity::Fail, "n1 shows loss: 3 µs | ".repeat(20), "");
            let expected = Reason { kind, is_routing: false, is_by_health_check: node.is_some() };
            assert_eq!(
                read(&write(&finding, &Start { node, ..Default::default() })),
                Some(expected)
            );
        }
        assert!(
            read("netcheck: config-drift: n1 has no route (routing) (health check)")
                .unwrap()
                .is_routing
        );
    }

    #[test]
    fn other_reasons_have_no_kind() {
        for reason in ["", "netcheck:", "netcheck: loss", "netcheck: new: a loss: b", "me: loss: a"]
        {
            assert_eq!(read(reason), None, "{reason}");
        }
    }
}
