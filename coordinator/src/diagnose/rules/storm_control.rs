//! `storm-control`: a switch drops broadcasts above some rate.

use std::collections::{BTreeMap, BTreeSet};

use crate::diagnose::broadcasts::{Limit, is_cut, limit_of, senders};
use crate::diagnose::locate::Culprit;
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::{Burst, HostId};
use crate::words;

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    case.views.iter().filter_map(|view| cause(view, causes)).collect()
}

fn cause(view: &View, causes: &Causes) -> Option<Cause> {
    let record = view.record;
    let mut bursts = senders(record.bursts.iter().filter(|burst| burst.net == view.net));
    // A lossy sender loses broadcasts for its own reasons.
    bursts.retain(|host, _| !causes.troubles(view, *host));
    let ramps: Vec<_> = record.ramps.iter().filter(|ramp| ramp.net == view.net).collect();
    let limits: BTreeMap<HostId, Limit> =
        ramps.iter().filter_map(|ramp| Some((ramp.from, limit_of(ramp)?))).collect();
    let cut: Vec<&Burst> =
        bursts.values().filter(|bursts| is_cut(bursts)).map(|bursts| bursts[0]).collect();
    let limited: BTreeSet<HostId> =
        cut.iter().map(|burst| burst.from).chain(limits.keys().copied()).collect();
    limited.first()?;
    // Only a sender that was tried as hard as the limited ones speaks against a limit on its own port.
    let narrowest = cut.iter().filter_map(|burst| burst.missed.first()).min().copied();
    let whole = bursts
        .iter()
        .filter(|(_, bursts)| narrowest.is_some_and(|first| bursts[0].targets.len() > first + 1))
        .map(|(host, _)| *host);
    let lowest = limits.values().map(|limit| limit.per_second).min().unwrap_or(0);
    let well_above = lowest.saturating_add(lowest / 4);
    let free: BTreeSet<HostId> = whole
        .chain(
            ramps
                .iter()
                .filter(|ramp| ramp.steps.iter().any(|step| step.rate() > well_above))
                .map(|ramp| ramp.from),
        )
        .filter(|host| !limited.contains(host))
        .collect();
    let place = inbound_place(view, &cut).unwrap_or_else(|| place(view, &limited, &free));

    let peers = view
        .network
        .ends
        .iter()
        .filter(|end| {
            view.end(*limited.first().unwrap_or(&0)).is_some_and(|own| own.shares_link(end))
        })
        .count()
        .saturating_sub(1);
    let launch = peers.min(record.policy.slurm.tree_width);
    let worst = cut.iter().min_by_key(|burst| burst.missed.first());
    let limit = limits.values().min_by_key(|limit| limit.per_second);
    let passes = worst
        .and_then(|burst| burst.missed.first().copied())
        .or(limit.map(|limit| limit.allowance as usize))?;
    // A burst that was seen to pass outweighs an allowance that was worked out.
    let passes = if cut.is_empty() {
        passes.max(bursts.values().map(|bursts| bursts[0].targets.len()).max().unwrap_or(0))
    } else {
        passes
    };
    let (severity, meaning) = match passes {
        _ if passes < launch => (Severity::Fail, format!("Slurm's launch needs {launch} at once")),
        _ if passes < peers => (
            Severity::Warn,
            format!(
                "Slurm's launch needs {launch} at once and fits, but MPI's wire-up needs {peers}"
            ),
        ),
        _ => (
            Severity::Info,
            format!(
                "that is enough for Slurm's launch ({launch} at once) and MPI's wire-up ({peers})"
            ),
        ),
    };
    let observed = match (limit, worst) {
        (Some(limit), _) => format!(
            " above about {} a second, after a burst of {}",
            words::thousands(limit.per_second as usize),
            limit.allowance
        ),
        (None, Some(burst)) if burst.arp => format!(
            ": only {} of {} ARP requests sent at once were answered",
            answered(burst),
            burst.targets.len()
        ),
        (None, Some(burst)) => {
            format!(": only {} of {} sent at once arrived", answered(burst), burst.targets.len())
        }
        (None, None) => return None,
    };
    let summary = format!(
        "Storm control on {} drops broadcasts {}{observed}; {meaning}",
        view.label, place.words
    );
    let advice = match (severity, limit) {
        (Severity::Info, Some(limit)) => format!(
            "Raise the limit before running jobs of more than \
             about {} nodes from cold caches",
            passes.max(limit.allowance as usize) + 1
        ),
        (_, Some(_)) => "Raise the switches' broadcast limit, or give \
            the nodes static ARP entries"
            .into(),
        (_, None) => "Raise the switches' broadcast limit, or give the nodes static ARP \
            entries; `--probes storm` measures the limit"
            .into(),
    };
    let mut finding = Finding {
        switches: place.switches,
        ..Finding::new(Kind::StormControl, severity, summary, advice)
    }
    .with("scope", place.scope)
    .with("senders", limited.iter().map(|host| record.name(*host)).collect::<Vec<_>>())
    .with("launch_needs", launch)
    .with("wire_up_needs", peers);
    if let Some(burst) = worst {
        finding = finding.with("burst", burst.targets.len()).with("answered", answered(burst));
    }
    if let Some(limit) = limit {
        finding =
            finding.with("limit_pps", limit.per_second).with("burst_allowance", limit.allowance);
    }
    Some(Cause {
        claims: vec![(view.net, Culprit::Network)],
        ..Cause::of_hosts(finding, place.hosts).on(view.net)
    })
}

fn answered(burst: &Burst) -> usize {
    burst.targets.len().saturating_sub(burst.missed.len())
}

struct Place {
    scope: &'static str,
    words: String,
    hosts: Vec<HostId>,
    switches: Vec<String>,
}

impl Place {
    fn leaves(view: &View, leaves: &BTreeSet<usize>, direction: &str) -> Self {
        let switches: Vec<String> =
            leaves.iter().map(|leaf| view.layout.switches[*leaf].name.clone()).collect();
        let hosts = leaves.iter().flat_map(|leaf| Culprit::Switch(*leaf).hosts(view)).collect();
        Self {
            scope: "leaf",
            words: format!("{direction} the nodes of {}", words::list(&switches)),
            hosts,
            switches,
        }
    }

    fn ports(view: &View, hosts: &BTreeSet<HostId>, direction: &str) -> Self {
        let words = format!("{direction} {}", names(view.record, hosts.iter().copied()));
        Self { scope: "port", words, hosts: hosts.iter().copied().collect(), switches: Vec::new() }
    }
}

/// Where the limit is, from which senders ran into it and which did not.
fn place(view: &View, limited: &BTreeSet<HostId>, free: &BTreeSet<HostId>) -> Place {
    if free.is_empty() && limited.len() > 1 {
        return Place {
            scope: "everywhere",
            words: "from every node tried".into(),
            hosts: Vec::new(),
            switches: Vec::new(),
        };
    }
    let in_leaf = |hosts: &BTreeSet<HostId>, leaf: usize| {
        hosts.iter().filter(|host| view.layout.leaf(**host) == Some(leaf)).count()
    };
    let leaves: Option<BTreeSet<usize>> =
        limited.iter().map(|host| view.layout.leaf(*host)).collect();
    match leaves.filter(|leaves| {
        leaves.iter().all(|leaf| in_leaf(free, *leaf) == 0)
            && leaves.iter().any(|leaf| in_leaf(limited, *leaf) >= 2)
    }) {
        Some(leaves) => Place::leaves(view, &leaves, "from"),
        None if free.is_empty() => {
            Place { scope: "unknown", ..Place::ports(view, limited, "from") }
        }
        None => Place::ports(view, limited, "from"),
    }
}

/// A limit on the way into one leaf or port: only its nodes miss out, while later frames reach the others.
fn inbound_place(view: &View, cut: &[&Burst]) -> Option<Place> {
    let missed: BTreeSet<HostId> = cut
        .iter()
        .flat_map(|burst| {
            burst.missed.iter().filter_map(|frame| burst.targets.get(*frame).copied())
        })
        .collect();
    let others_later = |burst: &&Burst| {
        burst.arp
            && burst
                .missed
                .first()
                .is_some_and(|first| burst.targets.len() - first > 2 * burst.missed.len() - 1)
    };
    if cut.is_empty() || !cut.iter().all(others_later) {
        return None;
    }
    let leaves: BTreeSet<usize> =
        missed.iter().map(|host| view.layout.leaf(*host)).collect::<Option<_>>()?;
    match (missed.len(), leaves.len()) {
        (1, _) => Some(Place::ports(view, &missed, "to")),
        (_, 1) => Some(Place::leaves(view, &leaves, "to")),
        _ => None,
    }
}
