//! `mtu`: full-size packets are lost, or the nodes' MTUs differ.

use netcheck_core::faults::{MtuHole, MtuMismatch};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Kind, Severity, grouped};

use crate::probes::latency::read::follow;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut found: Vec<_> =
        follow(evidence, causes, Symptom::Oversize).into_iter().map(narrow_path).collect();
    let differing: Vec<_> =
        evidence.fabrics.iter().filter_map(|fabric| differing(fabric, &found)).collect();
    found.extend(differing);
    found
}

fn narrow_path((fabric, blame): (&Fabric, Blame)) -> Observed {
    let sizes = || blame.pairs.iter().filter_map(|(a, b)| Some(&fabric.pair(*a, *b)?.sizes));
    let passes = sizes().map(|sizes| sizes.largest_answered).max().unwrap_or(0);
    let fault = MtuHole {
        passes,
        is_exact: sizes().any(|sizes| sizes.smallest_lost().map(|lost| lost - 1) == Some(passes)),
        full: sizes().flat_map(|sizes| &sizes.silent).max().copied().unwrap_or(0),
        is_announced: sizes().any(|sizes| sizes.announced),
    };
    let severity = if fault.is_announced { Severity::Warn } else { Severity::Fail };
    Observed::of_blame(fault, Kind::Mtu, severity, fabric, blame)
}

fn differing(fabric: &Fabric, found: &[Observed]) -> Option<Observed> {
    let is_reported =
        |host| found.iter().any(|cause| cause.nets == [fabric.net] && cause.hosts == [host]);
    let odd = fabric
        .network
        .ends
        .iter()
        .filter(|end| end.mtu != fabric.usual_mtu && !is_reported(end.host));
    let odd = grouped(odd.map(|end| (end.mtu, end.host)));
    let hosts: Vec<HostId> = odd.values().flatten().copied().collect();
    (!hosts.is_empty()).then(|| {
        Observed::of_hosts(MtuMismatch(odd), Kind::Mtu, Severity::Warn, hosts).on([fabric.net])
    })
}
