//! Sums up the tries of each path.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::infer::blame::Span;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::{Kind, Record, Service, Severity, TcpPath};
use netcheck_proto::calls::PortState;

#[derive(Clone, Copy, PartialEq)]
pub enum Finding {
    Open,
    /// The path failed its only try.
    Doubtful,
    /// The path failed all of several tries.
    Blocked(Span),
    Untried,
}

/// Leaves out the paths from a host to itself, which only show whether it listens.
pub fn paths(record: &Record) -> BTreeMap<TcpPath, Finding> {
    let listening = record.tries.iter().filter(|it| it.state == PortState::Listening);
    let listening: BTreeSet<(Service, u16)> =
        listening.map(|it| (it.path.to, it.path.port)).collect();
    let mut paths = BTreeMap::<TcpPath, Vec<(Option<bool>, u32)>>::new();
    for it in record.tries.iter().filter(|it| it.path.to.host() != Some(it.path.from)) {
        let passed = match it.state {
            PortState::Untried => None,
            // A reset shows that the path is open, unless something is known to listen there.
            PortState::Refused => Some(
                it.path.to != Service::Srun && !listening.contains(&(it.path.to, it.path.port)),
            ),
            state => Some(state == PortState::Listening),
        };
        paths.entry(it.path).or_default().push((passed, it.at_ms));
    }
    let sum_up = |tries: Vec<(Option<bool>, u32)>| match tries
        .iter()
        .filter(|(passed, _)| *passed == Some(false))
        .count()
    {
        _ if tries.iter().any(|(passed, _)| *passed == Some(true)) => Finding::Open,
        1 if tries.len() == 1 => Finding::Doubtful,
        0 | 1 => Finding::Untried,
        _ => Finding::Blocked(Span::of(tries.iter().map(|(_, at_ms)| *at_ms))),
    };
    paths.into_iter().map(|(path, tries)| (path, sum_up(tries))).collect()
}

/// Whether a wrong name, or a fault of the network that Slurm uses, explains a failure.
pub fn is_explained(evidence: &Evidence, causes: &Causes, path: &TcpPath) -> bool {
    // srun's host is the coordinator, which is not in `hosts` and lies outside every part.
    let to = path.to.host().unwrap_or(evidence.record.leader());
    let fabric = evidence
        .record
        .slurm_net_of(path.from)
        .or(evidence.slurm_net)
        .map(|net| &evidence.fabrics[net]);
    let mut misnamed = causes
        .0
        .iter()
        .filter(|it| it.kind == Kind::NameResolution && it.severity == Severity::Fail);
    matches!(path.to, Service::Slurmctld(_))
        && misnamed.any(|it| it.hosts.binary_search(&path.from).is_ok())
        || matches!(path.to, Service::Slurmd(node) if evidence.record.hosts[node].has_moved())
        || fabric.is_some_and(|it| {
            // Connections that fail beside lost probes show no firewall.
            let controls = it.pair(path.from, to).into_iter().flat_map(|pair| pair.controls());
            let lossy: Count = controls.map(|batch| batch.count).sum();
            lossy.share() > 0.5
                || causes.troubles(it, path.from)
                || path.to.host().is_some()
                    && causes.explain(it, Symptom::SlurmdPort, path.from, to)
        })
}
