//! Words for a cut that the mesh saw between two checks.

use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::Part;
use netcheck_core::model::{Kind, Severity};

use crate::Finding;
use crate::wording::places::DescribeBlame;

/// A warning, until a check has confirmed it.
pub fn finding(evidence: &Evidence, blame: &Blame) -> Finding {
    let (record, fabric) = (evidence.record, evidence.fabric(blame.net));
    let (kind, what) = if blame.symptom.is_over_rdma() {
        (Kind::RdmaPath, "No RDMA traffic")
    } else {
        (Kind::Unreachable, "Nothing")
    };
    let parts: Vec<Part> = [blame.part.clone()]
        .into_iter()
        .chain(blame.twin(&fabric.layout).map(Part::Uplink))
        .collect();
    let name = |(a, b): &_| {
        let mut ends = [*a, *b].map(|host| record.name(host).to_owned());
        ends.sort_unstable();
        ends
    };
    Finding {
        network: Some(fabric.network.id.clone()),
        nodes: record.node_names(&parts.iter().flat_map(|it| it.hosts(fabric)).collect::<Vec<_>>()),
        switches: parts
            .iter()
            .filter_map(Part::switch)
            .map(|it| fabric.layout.switches[it].name.clone())
            .collect(),
        pairs: blame
            .pairs
            .iter()
            .filter(|_| matches!(blame.part, Part::Pairs(_)))
            .map(name)
            .collect(),
        ..Finding::new(
            kind,
            Severity::Warn,
            format!("{what} got through {} on {}", blame.traffic(fabric), fabric.label),
            format!("Check {}", blame.suspect(fabric)),
        )
    }
}
