//! `mtu`: full-size packets are lost, or the nodes' MTUs differ.

use std::collections::BTreeMap;

use crate::infer::blame::Blame;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::{HostId, Kind, Severity};
use crate::probes::latency::read::follow;
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording};

#[derive(Debug)]
struct NarrowPath {
    passes: u16,
    /// One byte more is known not to pass.
    is_exact: bool,
    full: u16,
    /// A router says so, and the kernel adapts.
    is_announced: bool,
}

/// The nodes of each MTU but the usual one.
#[derive(Debug)]
struct Differing(BTreeMap<u32, Vec<HostId>>);

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let mut found: Vec<_> =
        follow(evidence, causes, Symptom::Oversize).into_iter().map(narrow_path).collect();
    let differing: Vec<_> =
        evidence.fabrics.iter().filter_map(|fabric| differing(fabric, &found)).collect();
    found.extend(differing);
    found
}

fn narrow_path((fabric, blame): (&Fabric, Blame)) -> Cause {
    let sizes = || blame.pairs.iter().filter_map(|(a, b)| Some(&fabric.pair(*a, *b)?.sizes));
    let passes = sizes().map(|sizes| sizes.largest_answered).max().unwrap_or(0);
    let fault = NarrowPath {
        passes,
        is_exact: sizes().any(|sizes| sizes.smallest_lost().map(|lost| lost - 1) == Some(passes)),
        full: sizes().flat_map(|sizes| &sizes.silent).max().copied().unwrap_or(0),
        is_announced: sizes().any(|sizes| sizes.announced),
    };
    let severity = if fault.is_announced { Severity::Warn } else { Severity::Fail };
    Cause::of_blame(fault, Kind::Mtu, severity, fabric, blame)
}

fn differing(fabric: &Fabric, found: &[Cause]) -> Option<Cause> {
    let is_reported =
        |host| found.iter().any(|cause| cause.nets == [fabric.net] && cause.hosts == [host]);
    let odd = fabric
        .network
        .ends
        .iter()
        .filter(|end| end.mtu != fabric.usual_mtu && !is_reported(end.host));
    let odd = grouped(odd.map(|end| (end.mtu, end.host)));
    let hosts: Vec<HostId> = odd.values().flatten().copied().collect();
    (!hosts.is_empty())
        .then(|| Cause::of_hosts(Differing(odd), Kind::Mtu, Severity::Warn, hosts).on([fabric.net]))
}

impl Fault for NarrowPath {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let Self { passes, full, .. } = *self;
        let limit = if self.is_exact {
            format!("Packets over {passes} bytes")
        } else {
            "Full-size packets".into()
        };
        let fate = if self.is_announced { "are turned back by a router" } else { "vanish" };
        let summary = format!(
            "{limit} {fate} {} on {}, where the MTU is {full}",
            blame.traffic(fabric),
            fabric.label
        );
        let place = match blame.part {
            Part::Port(host) if cause.candidates().next().is_none() => {
                format!("the switch port of {}", fabric.record.name(host))
            }
            _ => blame.suspect(fabric),
        };
        Wording::new(summary, format!("Allow an MTU of {full} on {place}"))
            .with("path_mtu", (passes > 0).then_some(passes))
            .with("mtu", full)
    }
}

impl Fault for Differing {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let fabric = cause.fabric(evidence);
        let usual = fabric.network.ends.iter().filter(|end| end.mtu == fabric.usual_mtu).count();
        let parts =
            self.0.iter().map(|(mtu, hosts)| format!("{mtu} on {}", names(fabric.record, hosts)));
        let summary = format!(
            "The MTU of {} is {}, but {} on {}",
            fabric.label,
            words::list(parts),
            fabric.usual_mtu,
            words::count(usual, "other node")
        );
        let advice = format!(
            "Give every node the same MTU, as with `ip link set {} mtu {}`: TCP adapts, but UDP \
             and RDMA traffic does not",
            fabric.network.interface, fabric.usual_mtu
        );
        let smallest = self.0.keys().fold(fabric.usual_mtu, |least, mtu| least.min(*mtu));
        Wording::new(summary, advice).with("path_mtu", smallest).with("mtu", fabric.usual_mtu)
    }
}
