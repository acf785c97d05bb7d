//! The config's `[[silence]]` entries.

use crate::infer::cause::Cause;
use crate::model::{HostId, Record, Severity, Silence};

/// The silence that lowers a cause to `info` on the day of the check.
pub fn covering<'a>(record: &'a Record, cause: &Cause) -> Option<&'a Silence> {
    let applies = |silence: &&Silence| {
        let named = |nodes: &Vec<String>| {
            let holds = |hosts: &[HostId]| {
                !hosts.is_empty()
                    && record.node_names(hosts).iter().all(|node| nodes.contains(node))
            };
            let pairs = cause.lone_pairs();
            holds(&cause.hosts)
                || !pairs.is_empty() && pairs.iter().all(|(a, b)| holds(&[*a]) || holds(&[*b]))
        };
        let is_its_network = |name: &String| {
            cause.network().is_some_and(|net| {
                record.network(net).id == *name || record.network(net).interface == *name
            })
        };
        silence.kind == cause.kind
            && silence.holds_at(record.started)
            && silence.nodes.as_ref().is_none_or(named)
            && silence.network.as_ref().is_none_or(is_its_network)
    };
    record.policy.silences.iter().find(applies).filter(|_| cause.severity > Severity::Info)
}
