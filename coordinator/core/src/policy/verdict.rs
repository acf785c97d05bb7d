//! From causes to the verdict, the nodes to drain and the unreachable pairs.

use std::cmp::Reverse;

use super::drain::{self, Spared};
use super::{silences, slurm_network};
use crate::faults::Fault;
use crate::infer::cause::Cause;
use crate::infer::causes::{Causes, Diagnosis};
use crate::infer::evidence::Fabric;
use crate::infer::merge;
use crate::infer::observed::Observed;
use crate::infer::symptom::Symptom;
use crate::model::{ByNet, HostId, Kind, NetId, Record, Severity, Silence, Verdict};

pub struct Outcome<'a> {
    pub verdict: Verdict,
    /// The worst first.
    pub rulings: Vec<Ruling<'a>>,
    /// The fewest nodes to leave out, so that the rest do not fail.
    pub avoid: Vec<HostId>,
    /// The borrowed witnesses that fail, and are not reported.
    pub failing_witnesses: Vec<HostId>,
    pub unreachable: Vec<(NetId, HostId, HostId)>,
    /// For each network, the ordered pairs whose reachability is known.
    pub pairs_probed: ByNet<usize>,
    /// Ordered pairs that were probed, and shown neither to work nor to fail.
    pub pairs_undecided: usize,
    /// There are several agents, and no network that they share.
    pub has_nothing_to_probe: bool,
    /// The network that Slurm's traffic should take.
    pub best_for_slurm: Option<NetId>,
}

/// One cause, and what is to be done about it.
pub struct Ruling<'a> {
    pub cause: Cause,
    pub silence: Option<&'a Silence>,
    pub drain: Result<(), Spared>,
}

impl Ruling<'_> {
    pub fn severity(&self) -> Severity {
        if self.silence.is_some() { Severity::Info } else { self.cause.severity }
    }
}

pub fn conclude<'a>(Diagnosis { evidence, causes: all }: &Diagnosis<'a>) -> Outcome<'a> {
    let record = evidence.record;
    let mut causes = merge::distinct(evidence, &all.0);
    let is_borrowed = |host: &HostId| record.hosts[*host].borrowed;
    let in_nodes = causes.iter().filter(|it| it.severity == Severity::Fail && it.is_in_nodes());
    let failing_witnesses =
        in_nodes.flat_map(|it| it.hosts.iter().copied()).filter(is_borrowed).collect();
    causes.retain_mut(|cause| keep_to_the_job(record, cause));
    let best_for_slurm = slurm_network::best(evidence, &causes);
    let rule = |cause: Cause| Ruling {
        silence: silences::covering(record, &cause),
        drain: drain::decide(record, &cause),
        cause,
    };
    let mut rulings: Vec<Ruling> = causes.into_iter().map(rule).collect();
    rulings.sort_by_key(|it| {
        let Observed { severity, kind, hosts, .. } = &*it.cause;
        // Faults that hurt traffic are listed before settings that differ.
        let rank = match kind {
            Kind::Flapping => Kind::Loss,
            Kind::Service | Kind::JobSetup => Kind::TcpBlocked,
            Kind::RdmaPath | Kind::Bandwidth => Kind::RdmaPort,
            kind => *kind,
        };
        (Reverse((it.severity(), *severity)), rank, Reverse(hosts.len()), hosts.first().copied())
    });

    let (mut unreachable, mut pairs_probed, mut undecided) = (Vec::new(), ByNet::new(), 0);
    let mut has_unexplained = false;
    for fabric in &evidence.fabrics {
        let open = sort_pairs(fabric, all, &mut unreachable);
        pairs_probed.push(2 * (fabric.pairs.len() - open.len()));
        undecided += open.len();
        // A silenced cause still explains its pairs; an `info` cause does not.
        has_unexplained |= open.iter().any(|(a, b)| {
            all.on_path(fabric, *a, *b).all(|cause| cause.severity == Severity::Info)
        });
    }
    let nodes = record.nodes().count();
    let checked = record.nodes().filter(|(_, host)| host.was_checked()).count();
    let has_nothing_to_probe =
        record.agents().count() > 1 && record.all_networks().next().is_none();
    let too_few = 2 * checked < nodes || checked < nodes.min(2) || has_nothing_to_probe;
    let verdict = match Verdict::worst(rulings.iter().map(Ruling::severity)) {
        _ if drain::is_cut_off(record) || record.unconfirmed.is_some() => Verdict::Incomplete,
        Verdict::Warn | Verdict::Pass if too_few => Verdict::Incomplete,
        Verdict::Pass if record.unfinished || has_unexplained => Verdict::Incomplete,
        verdict => verdict,
    };
    unreachable.retain(|(_, a, b)| concerns_the_job(record, *a, *b));
    Outcome {
        verdict,
        avoid: super::avoid::nodes(evidence, &rulings),
        failing_witnesses,
        rulings,
        unreachable,
        pairs_probed,
        pairs_undecided: 2 * undecided,
        has_nothing_to_probe,
        best_for_slurm,
    }
}

/// Collects the unreachable pairs, and returns those that are undecided.
fn sort_pairs(
    fabric: &Fabric,
    causes: &Causes,
    unreachable: &mut Vec<(NetId, HostId, HostId)>,
) -> Vec<(HostId, HostId)> {
    let mut undecided = Vec::new();
    for (&(a, b), pair) in
        fabric.pairs.iter().filter(|(ends, pair)| !fabric.is_connected(**ends, pair))
    {
        let is_firm = |cause: &Cause| {
            !cause.kind.lets_some_through() || matches!(cause.fault, Fault::ShutPort(_))
        };
        if fabric.shows(Symptom::NoEcho, (a, b), pair) == Some(true)
            && causes.on_path(fabric, a, b).any(is_firm)
        {
            let arrived = pair.outage().unwrap_or_default().arrived;
            let lost = arrived.into_iter().zip([(a, b), (b, a)]).filter(|(arrived, _)| !arrived);
            unreachable.extend(lost.map(|(_, (from, to))| (fabric.net, from, to)));
        } else {
            undecided.push((a, b));
        }
    }
    undecided
}

/// Takes borrowed witnesses out of a cause, and says whether anything is left.
fn keep_to_the_job(record: &Record, cause: &mut Cause) -> bool {
    if cause.hosts.is_empty() {
        let pairs = cause.lone_pairs();
        return pairs.is_empty() || pairs.iter().any(|(a, b)| concerns_the_job(record, *a, *b));
    }
    cause.hosts.retain(|host| !record.hosts[*host].borrowed);
    !cause.hosts.is_empty()
}

/// Both ends are the job's or, in a job of one node, one end is.
fn concerns_the_job(record: &Record, a: HostId, b: HostId) -> bool {
    let [a, b] = [a, b].map(|host| record.hosts[host].borrowed);
    !a && !b || a != b && record.own_nodes().nth(1).is_none()
}
