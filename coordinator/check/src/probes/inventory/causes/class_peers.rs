//! Shared by the rules that compare the nodes of a hardware class.

use netcheck_core::infer::blame::Rival;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, grouped};

/// The rival that these hosts differ from their class by design.
/// Its margin is that of the class with the least evidence against them.
pub fn meant_to_differ(evidence: &Evidence, hosts: &[HostId]) -> Vec<Rival> {
    let by_class =
        grouped(hosts.iter().filter_map(|host| Some((evidence.classes.place(*host)?, *host))));
    let rivals = by_class.iter().map(|(class, odd)| {
        Rival::site_setup(odd.len(), evidence.classes.groups[*class].hosts.len())
    });
    rivals.min_by(|a, b| a.margin.total_cmp(&b.margin)).into_iter().collect()
}
