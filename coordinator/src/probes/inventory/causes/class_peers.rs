//! What the rules that compare like nodes share.

use crate::infer::blame::Rival;
use crate::infer::evidence::Evidence;
use crate::model::HostId;
use crate::probes::phrases::grouped;

/// That these hosts are meant to differ from their like. It is as likely as for those with the fewest to gainsay them.
pub fn meant_to_differ(evidence: &Evidence, hosts: &[HostId]) -> Vec<Rival> {
    let by_class =
        grouped(hosts.iter().filter_map(|host| Some((evidence.classes.place(*host)?, *host))));
    let rivals = by_class.iter().map(|(class, odd)| {
        Rival::site_setup(odd.len(), evidence.classes.groups[*class].hosts.len())
    });
    rivals.min_by(|a, b| a.margin.total_cmp(&b.margin)).into_iter().collect()
}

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

pub const IF_INTENDED: &str = "if that is intended, give these nodes a [[group]] in the config";
