//! From causes to the verdict, the nodes to drain, the unreachable pairs and the asymmetry.

use std::collections::BTreeSet;

use super::causes::{Cause, Causes};
use super::finding::{Finding, Kind, Verdict};
use super::health::{Aliases, Asymmetry, Health, is_impairment};
use super::view::{Case, Symptom, View};
use super::{silences, slurm_network};
use crate::record::{Contact, HostId, NetId};
use crate::words;

pub struct Diagnosis {
    pub verdict: Verdict,
    /// The worst first.
    pub findings: Vec<Finding>,
    pub unreachable: Vec<(NetId, HostId, HostId)>,
    pub asymmetry: Vec<Asymmetry>,
    pub drain: Vec<String>,
    /// For each network, the ordered pairs whose reachability is known.
    pub pairs_probed: Vec<usize>,
    /// The network that carries Slurm's traffic, and the one that should.
    pub slurm_network: (Option<NetId>, Option<NetId>),
    pub notes: Vec<String>,
}

pub fn conclude(case: &Case, all: &Causes) -> Diagnosis {
    let record = case.record;
    let mut causes = all.distinct(case);
    causes.sort_by_key(|cause| {
        (
            std::cmp::Reverse(cause.finding.severity),
            cause.finding.kind,
            std::cmp::Reverse(cause.hosts.len()),
            cause.hosts.first().copied(),
        )
    });
    let slurm_network = (slurm_network::current(record), slurm_network::best(case, &causes));
    if let (Some(current), Some(best)) = slurm_network
        && current != best
    {
        let is_about_it = |cause: &&mut Cause| {
            cause.nets.contains(&current)
                && matches!(cause.finding.kind, Kind::Latency | Kind::MessageTimeout)
        };
        for cause in causes.iter_mut().filter(is_about_it) {
            cause.finding.advice += &format!(
                ". {} would serve Slurm better: move every NodeAddr there, not just some",
                case.views[best].label
            );
        }
    }
    let health = Health::new(case, &causes);
    let aliases = Aliases::new(record);
    let mut findings: Vec<Finding> =
        causes.iter().map(|cause| finish(case, cause, &health, &aliases)).collect();

    // Seen from a coordinator that is itself cut off, everything else looks broken.
    let nodes = record.nodes().count();
    let unheard = record.nodes().filter(|(_, host)| {
        host.contact == Contact::Silent && !host.testimony.iter().any(|it| it.host_answered)
    });
    let is_cut_off = 2 * unheard.count() > nodes;
    for finding in &mut findings {
        finding.drain &= !is_cut_off;
        silences::apply(finding, record);
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));

    let mut notes = record.notes.clone();
    let (mut unreachable, mut pairs_probed, mut undecided) = (Vec::new(), Vec::new(), 0);
    for view in &case.views {
        let open = sort_pairs(view, all, &mut unreachable);
        pairs_probed.push(2 * (view.pairs.len() - open));
        undecided += open;
    }
    if undecided > 0 {
        notes.push(format!(
            "{} could not be shown either to work or to fail.",
            words::count(2 * undecided, "pair")
        ));
    }
    let checked = record.nodes().filter(|(_, host)| host.was_checked()).count();
    let nothing_to_probe = record.agents().count() > 1 && record.networks.is_empty();
    if nothing_to_probe {
        notes.push(
            "The nodes share no network: no subnet, and no route between interfaces of one name."
                .into(),
        );
    }
    // A silenced cause still accounts for its pairs; a mere remark does not.
    let has_cause = causes.iter().any(|cause| !cause.claims.is_empty());
    let too_few = 2 * checked < nodes || checked < nodes.min(2) || nothing_to_probe;
    let verdict = match Verdict::of(&findings) {
        _ if is_cut_off => Verdict::Incomplete,
        Verdict::Warn | Verdict::Pass if too_few => Verdict::Incomplete,
        Verdict::Pass if record.unfinished || undecided > 0 && !has_cause => Verdict::Incomplete,
        verdict => verdict,
    };
    let drained: BTreeSet<&String> = findings
        .iter()
        .filter(|finding| finding.drain)
        .flat_map(|finding| &finding.nodes)
        .collect();
    let drain = record
        .nodes()
        .map(|(_, host)| &host.name)
        .filter(|name| drained.contains(name))
        .cloned()
        .collect();
    Diagnosis {
        verdict,
        asymmetry: health.asymmetry(&aliases),
        findings,
        unreachable,
        drain,
        pairs_probed,
        slurm_network,
        notes,
    }
}

/// Collects the unreachable pairs, and returns how many pairs are undecided.
fn sort_pairs(
    view: &View,
    causes: &Causes,
    unreachable: &mut Vec<(NetId, HostId, HostId)>,
) -> usize {
    let mut undecided = 0;
    for (&(a, b), pair) in view.pairs.iter().filter(|(ends, pair)| !view.is_connected(**ends, pair))
    {
        let is_firm = |cause: &Cause| !cause.finding.kind.lets_some_through();
        if view.shows(Symptom::Silence, (a, b), pair) == Some(true)
            && causes.on_path(view, a, b).any(is_firm)
        {
            let lost = pair
                .directions
                .iter()
                .zip([(a, b), (b, a)])
                .filter(|(direction, _)| !direction.arrived);
            unreachable.extend(lost.map(|(_, (from, to))| (view.net, from, to)));
        } else {
            undecided += 1;
        }
    }
    undecided
}

fn finish(case: &Case, cause: &Cause, health: &Health, aliases: &Aliases) -> Finding {
    let mut finding = cause.finding.clone();
    finding.nodes = aliases.names(cause.hosts.iter().copied());
    finding.drain &= cause.hosts.iter().all(|host| case.record.hosts[*host].in_job);
    let Some((first, others)) = cause.nets.split_first() else { return finding };
    finding.network = Some(case.views[*first].network.id.clone());
    if !others.is_empty() {
        finding.summary += &format!(
            ", and likewise on {}",
            words::list(others.iter().map(|net| &case.views[*net].label))
        );
        finding = finding.with(
            "also_on",
            others.iter().map(|net| &case.views[*net].network.id).collect::<Vec<_>>(),
        );
    }
    if is_impairment(cause) && !cause.hosts.is_empty() {
        let fine = case
            .views
            .iter()
            .filter(|view| cause.hosts.iter().all(|host| health.is_good(view, *host)));
        let fine: Vec<_> = fine.map(|view| &view.label).collect();
        if !fine.is_empty() {
            finding.summary +=
                &format!("; {} {} fine", words::list(&fine), words::agree(fine.len(), "is", "are"));
        }
    }
    finding
}
