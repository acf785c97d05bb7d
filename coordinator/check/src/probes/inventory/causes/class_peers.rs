//! What the rules that compare like nodes share.

use netcheck_core::infer::blame::Rival;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, grouped};

/// That these hosts are meant to differ from their like. It is as likely as for those with the fewest to gainsay them.
pub fn meant_to_differ(evidence: &Evidence, hosts: &[HostId]) -> Vec<Rival> {
    let by_class =
        grouped(hosts.iter().filter_map(|host| Some((evidence.classes.place(*host)?, *host))));
    let rivals = by_class.iter().map(|(class, odd)| {
        Rival::site_setup(odd.len(), evidence.classes.groups[*class].hosts.len())
    });
    rivals.min_by(|a, b| a.margin.total_cmp(&b.margin)).into_iter().collect()
}
