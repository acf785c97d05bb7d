//! `mtu`: full-size packets are lost, or the nodes' MTUs differ.

use super::grouped;
use crate::diagnose::locate::{Blame, Culprit};
use crate::diagnose::scene::names;
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::words;

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let blames = causes.follow(case, Symptom::Oversize).into_iter();
    let mut found: Vec<_> = blames.map(|(view, blame)| narrow_path(view, blame)).collect();
    let differing: Vec<_> = case.views.iter().filter_map(|view| differing(view, &found)).collect();
    found.extend(differing);
    found
}

fn narrow_path(view: &View, blame: Blame) -> Cause {
    let sizes = || blame.pairs.iter().filter_map(|(a, b)| Some(&view.pair(*a, *b)?.sizes));
    let passes = sizes().map(|sizes| sizes.largest_answered).max().unwrap_or(0);
    let is_exact = sizes().any(|sizes| sizes.smallest_lost().map(|lost| lost - 1) == Some(passes));
    let full = sizes().flat_map(|sizes| &sizes.silent).max().copied().unwrap_or(0);
    let limit =
        if is_exact { format!("Packets over {passes} bytes") } else { "Full-size packets".into() };
    let (severity, fate) = match sizes().any(|sizes| sizes.announced) {
        true => (Severity::Warn, "are turned back by a router"),
        false => (Severity::Fail, "vanish"),
    };
    let summary = format!(
        "{limit} {fate} {} on {}, where the MTU is {full}",
        blame.traffic(view),
        view.label
    );
    let place = match blame.culprit {
        Culprit::Node { host, certain: true } => {
            format!("the switch port of {}", view.record.name(host))
        }
        _ => blame.suspect(view),
    };
    let advice = format!("Allow an MTU of {full} on {place}");
    let finding = Finding::new(Kind::Mtu, severity, summary, advice)
        .with("path_mtu", (passes > 0).then_some(passes))
        .with("mtu", full);
    Cause::of_blame(finding, view, Symptom::Oversize, blame)
}

fn differing(view: &View, found: &[Cause]) -> Option<Cause> {
    let is_reported =
        |host| found.iter().any(|cause| cause.nets == [view.net] && cause.hosts == [host]);
    let odd =
        view.network.ends.iter().filter(|end| end.mtu != view.usual_mtu && !is_reported(end.host));
    let odd = grouped(odd.map(|end| (end.mtu, end.host)));
    let smallest = *odd.keys().next()?.min(&view.usual_mtu);
    let usual = view.network.ends.iter().filter(|end| end.mtu == view.usual_mtu).count();
    let parts = odd
        .iter()
        .map(|(mtu, hosts)| format!("{mtu} on {}", names(view.record, hosts.iter().copied())));
    let summary = format!(
        "The MTU of {} is {}, but {} on {}",
        view.label,
        words::list(parts),
        view.usual_mtu,
        words::count(usual, "other node")
    );
    let advice = format!(
        "Give every node the same MTU, as with `ip link set {} mtu {}`: \
         TCP adapts, but UDP and RDMA traffic does not",
        view.network.interface, view.usual_mtu
    );
    let finding = Finding::new(Kind::Mtu, Severity::Warn, summary, advice)
        .with("path_mtu", smallest)
        .with("mtu", view.usual_mtu);
    Some(Cause::of_hosts(finding, odd.into_values().flatten()).on(view.net))
}
