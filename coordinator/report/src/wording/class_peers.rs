//! Words for the nodes that a host was compared with.

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::HostId;

pub const IF_INTENDED: &str = "if that is intended, give these nodes a [[group]] in the config";

/// "the other DGX H100 nodes"
pub fn the_others(evidence: &Evidence, hosts: &[HostId]) -> String {
    format!("the other {}", class_nodes(evidence, hosts))
}

/// "the other 3 DGX H100 nodes"
pub fn the_other(count: usize, evidence: &Evidence, hosts: &[HostId]) -> String {
    format!("the other {count} {}", class_nodes(evidence, hosts))
}

fn class_nodes(evidence: &Evidence, hosts: &[HostId]) -> String {
    let classes = &evidence.classes;
    let is_one_class = hosts.iter().all(|host| classes.place(*host) == classes.place(hosts[0]));
    match classes.class(hosts[0]).filter(|class| class.is_known() && classes.groups.len() > 1) {
        Some(class) if is_one_class => format!("{} nodes", class.label()),
        Some(_) => "nodes of the same hardware".into(),
        None => "nodes".into(),
    }
}
