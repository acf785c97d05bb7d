//! The config's `[[silence]]` entries.

use super::finding::{Finding, Severity};
use crate::record::{Record, Silence};

/// Lowers a finding to `info` if a silence covers it on the day of the check.
pub fn apply(finding: &mut Finding, record: &Record) {
    let today = humantime::format_rfc3339_seconds(record.started).to_string();
    let applies = |silence: &&Silence| {
        let named = |nodes: &Vec<String>| {
            !finding.nodes.is_empty() && finding.nodes.iter().all(|node| nodes.contains(node))
        };
        let is_its_network = |name: &String| {
            record.networks.iter().any(|it| {
                Some(&it.id) == finding.network.as_ref()
                    && (it.id == *name || it.interface == *name)
            })
        };
        silence.kind == finding.kind
            && today[..10] <= *silence.until
            && silence.nodes.as_ref().is_none_or(named)
            && silence.network.as_ref().is_none_or(is_its_network)
    };
    if let Some(silence) =
        record.policy.silences.iter().find(applies).filter(|_| finding.severity > Severity::Info)
    {
        let reason =
            if silence.reason.is_empty() { String::new() } else { format!(": {}", silence.reason) };
        finding.summary += &format!(" (silenced until {}{reason})", silence.until);
        finding.evidence.insert("silenced_until".into(), silence.until.clone().into());
        (finding.severity, finding.drain) = (Severity::Info, false);
    }
}
