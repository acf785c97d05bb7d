//! From causes to the verdict, the nodes to drain, the unreachable pairs and the asymmetry.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::causes::{Cause, Causes};
use super::finding::{Finding, Kind, Severity, Verdict};
use super::slurm_network;
use super::view::{Case, Symptom, View};
use crate::record::{Contact, HostId, NetId, Record, Silence};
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asymmetry {
    pub nodes: Vec<String>,
    pub bad: String,
    pub good: Vec<String>,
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
        silence(finding, record);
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
    let checked = record
        .nodes()
        .filter(|(_, host)| matches!(host.contact, Contact::Reached | Contact::SameHost(_)))
        .count();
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

/// It makes a network worse for its nodes, rather than merely setting them up unlike their peers.
fn is_impairment(cause: &Cause) -> bool {
    let kind = cause.finding.kind;
    cause.finding.severity > Severity::Info
        && !cause.claims.is_empty()
        && !matches!(kind, Kind::ProbeBlocked | Kind::SlowHost | Kind::StormControl)
}

fn silence(finding: &mut Finding, record: &Record) {
    let today = humantime::format_rfc3339_seconds(record.started).to_string();
    let applies = |silence: &&Silence| {
        let named = |nodes: &Vec<String>| {
            !finding.nodes.is_empty() && finding.nodes.iter().all(|node| nodes.contains(node))
        };
        let is_its_network = |name: &String| {
            record.networks.iter().any(|it| {
                Some(&it.id) == finding.network.as_ref()
                    && (it.id == *name || it.interface == *name)
            })
        };
        silence.kind == finding.kind
            && today[..10] <= *silence.until
            && silence.nodes.as_ref().is_none_or(named)
            && silence.network.as_ref().is_none_or(is_its_network)
    };
    if let Some(silence) =
        record.policy.silences.iter().find(applies).filter(|_| finding.severity > Severity::Info)
    {
        let reason =
            if silence.reason.is_empty() { String::new() } else { format!(": {}", silence.reason) };
        finding.summary += &format!(" (silenced until {}{reason})", silence.until);
        finding.evidence.insert("silenced_until".into(), silence.until.clone().into());
        (finding.severity, finding.drain) = (Severity::Info, false);
    }
}

/// Which nodes are bad on which network.
struct Health<'a> {
    case: &'a Case<'a>,
    bad: BTreeSet<(NetId, HostId)>,
}

impl<'a> Health<'a> {
    fn new(case: &'a Case, causes: &[Cause]) -> Self {
        let mut bad = BTreeSet::new();
        for cause in causes.iter().filter(|cause| is_impairment(cause)) {
            for net in cause.nets.iter().chain(cause.claims.iter().map(|(net, _)| net)) {
                bad.extend(
                    cause
                        .hosts
                        .iter()
                        .filter(|host| case.record.hosts[**host].in_job)
                        .map(|host| (*net, *host)),
                );
            }
        }
        Self { case, bad }
    }

    fn is_good(&self, view: &View, host: HostId) -> bool {
        view.works(host) && !self.bad.contains(&(view.net, host))
    }

    fn asymmetry(&self, aliases: &Aliases) -> Vec<Asymmetry> {
        let mut rows = BTreeMap::<(NetId, Vec<NetId>), Vec<HostId>>::new();
        for &(net, host) in &self.bad {
            let good =
                self.case.views.iter().filter(|view| self.is_good(view, host)).map(|view| view.net);
            rows.entry((net, good.collect())).or_default().push(host);
        }
        let id = |net: NetId| self.case.views[net].network.id.clone();
        let rows = rows.into_iter().filter(|((_, good), _)| !good.is_empty());
        rows.map(|((bad, good), hosts)| Asymmetry {
            nodes: aliases.names(hosts),
            bad: id(bad),
            good: good.into_iter().map(id).collect(),
        })
        .collect()
    }
}

/// Slurm nodes that share a host share its faults.
struct Aliases<'a> {
    record: &'a Record,
    of: BTreeMap<HostId, Vec<HostId>>,
}

impl<'a> Aliases<'a> {
    fn new(record: &'a Record) -> Self {
        let mut of = BTreeMap::<HostId, Vec<HostId>>::new();
        for (id, host) in record.nodes() {
            if let Contact::SameHost(keeper) = host.contact {
                of.entry(keeper).or_default().push(id);
            }
        }
        Self { record, of }
    }

    fn names(&self, hosts: impl IntoIterator<Item = HostId>) -> Vec<String> {
        let with_aliases = hosts
            .into_iter()
            .flat_map(|host| self.of.get(&host).into_iter().flatten().copied().chain([host]));
        with_aliases
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|host| self.record.name(host).to_owned())
            .collect()
    }
}
