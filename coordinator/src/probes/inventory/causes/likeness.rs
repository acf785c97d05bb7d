//! What the rules that compare like nodes share.

use crate::infer::blame::Rival;
use crate::infer::evidence::Evidence;
use crate::model::HostId;
use crate::probes::phrases::grouped;

/// That these hosts are meant to differ from their like. It is as likely as for those with the fewest to gainsay them.
pub fn meant_to_differ(evidence: &Evidence, hosts: &[HostId]) -> Vec<Rival> {
    let by_like =
        grouped(hosts.iter().filter_map(|host| Some((evidence.likes.place(*host)?, *host))));
    let rivals = by_like
        .iter()
        .map(|(like, odd)| Rival::site_setup(odd.len(), evidence.likes.groups[*like].hosts.len()));
    rivals.min_by(|a, b| a.margin.total_cmp(&b.margin)).into_iter().collect()
}

/// "the other DGX H100 nodes"
pub fn the_others(evidence: &Evidence, hosts: &[HostId]) -> String {
    format!("the other {}", like_nodes(evidence, hosts))
}

/// "the other 3 DGX H100 nodes"
pub fn the_other(count: usize, evidence: &Evidence, hosts: &[HostId]) -> String {
    format!("the other {count} {}", like_nodes(evidence, hosts))
}

fn like_nodes(evidence: &Evidence, hosts: &[HostId]) -> String {
    let likes = &evidence.likes;
    let is_one_like = hosts.iter().all(|host| likes.place(*host) == likes.place(hosts[0]));
    match likes.like(hosts[0]).filter(|like| like.is_known() && likes.groups.len() > 1) {
        Some(like) if is_one_like => format!("{} nodes", like.label()),
        Some(_) => "nodes of the same hardware".into(),
        None => "nodes".into(),
    }
}

pub const IF_INTENDED: &str = "if that is intended, give these nodes a [[group]] in the config";
