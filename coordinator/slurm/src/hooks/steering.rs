//! Keeps jobs away from a fault for which no node is drained.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use netcheck_core::infer::part::Part;
use netcheck_core::model::Severity;
use netcheck_report::{Finding, Report};
use serde::{Deserialize, Serialize};

use crate::requeue::{Capacity, Request};
use crate::topology::Span;

/// A job that is still pending this long after it was moved may have its old nodes again.
const PATIENCE: Duration = Duration::from_secs(600);

/// What jobs are to stay away from.
#[derive(Debug, PartialEq)]
pub struct Detour {
    pub nodes: BTreeSet<String>,
    /// The switches at fault, each with all its nodes.
    pub switches: Vec<(String, Vec<String>)>,
}

impl Detour {
    /// The ways around the report's faults, the best first.
    pub fn choices(report: &Report, spans: &[Span], cluster: &[Capacity]) -> Vec<Self> {
        let usual = Self::of(report, spans);
        let (mut sides, mut insides) = (Vec::new(), Vec::new());
        for finding in report.findings.iter().filter(|it| it.severity == Severity::Fail) {
            // Slurm must still reach the nodes behind a cut, for a job to run there.
            let is_cut_apart = finding.network != report.slurm_network.current
                && finding
                    .cause
                    .iter()
                    .flat_map(|it| &it.blames)
                    .any(|it| matches!(it.part, Part::Uplink(_)));
            let with = |nodes: Vec<&String>| Self {
                nodes: usual
                    .nodes
                    .iter()
                    .filter(|it| {
                        !is_involved(finding, it)
                            && !below(finding, spans).any(|span| span.nodes.contains(it))
                    })
                    .chain(nodes)
                    .cloned()
                    .collect(),
                switches: Vec::new(),
            };
            for span in below(finding, spans) {
                // Of two leaves that are cut apart, either may be at fault, so neither is reserved.
                sides.extend(
                    (finding.switches.len() == 2).then(|| with(span.nodes.iter().collect())),
                );
                let outside =
                    cluster.iter().map(|it| &it.node).filter(|it| !span.nodes.contains(it));
                insides.extend(
                    (is_cut_apart && finding.switches.len() == 1).then(|| with(outside.collect())),
                );
            }
        }
        sides.sort_by_key(|side| side.nodes.is_disjoint(&usual.nodes));
        sides.into_iter().chain([usual]).chain(insides).collect()
    }

    /// The report's nodes to avoid or, where a switch is at fault, all below it, in the job or not.
    fn of(report: &Report, spans: &[Span]) -> Self {
        let failures = report.findings.iter().filter(|it| it.severity == Severity::Fail);
        let named = failures
            .filter(|it| it.switches.len() == 1 && it.nodes.len() < report.record.nodes().count());
        let switches: Vec<_> = named
            .flat_map(|it| below(it, spans))
            .map(|span| (span.name.clone(), span.nodes.clone()))
            .collect();
        let mut nodes: BTreeSet<String> =
            switches.iter().flat_map(|(_, nodes)| nodes).cloned().collect();
        // The report may have chosen the sound side of a cut, as the smaller.
        let is_blamed = |node: &&String| {
            switches.is_empty()
                || report
                    .findings
                    .iter()
                    .any(|it| it.severity == Severity::Fail && is_involved(it, node))
        };
        nodes.extend(report.avoid.iter().filter(is_blamed).cloned());
        Self { nodes, switches }
    }

    /// Why a job on `held` cannot be moved. A job that no other nodes would suit must run here.
    pub fn obstacle(
        &self,
        request: &Request,
        held: &[String],
        cluster: &[Capacity],
        spans: &[Span],
        requeues: u32,
    ) -> Option<String> {
        let why = match () {
            () if !request.can_requeue => "it cannot be requeued",
            () if request.restarts >= requeues => {
                return Some(format!(
                    "it has been requeued {} already",
                    netcheck_core::words::count(request.restarts as usize, "time")
                ));
            }
            () if request.is_pinned
                || request.required.iter().any(|node| self.nodes.contains(node)) =>
            {
                "it is tied to these nodes"
            }
            () if !self.has_room(request, held, cluster, spans) => {
                "too few other nodes would suit it"
            }
            () => return None,
        };
        Some(why.into())
    }

    /// Whether each avoided node of the job has a stand-in that offers at least as much.
    fn has_room(
        &self,
        request: &Request,
        held: &[String],
        cluster: &[Capacity],
        spans: &[Span],
    ) -> bool {
        // Slurm keeps a job within one tree.
        let tree = spans
            .iter()
            .filter(|span| span.nodes.contains(&held[0]))
            .max_by_key(|span| span.nodes.len());
        let tree: Option<HashSet<&String>> = tree.map(|span| span.nodes.iter().collect());
        let held: HashSet<&String> = held.iter().collect();
        let partition = cluster.iter().filter(|it| it.partition == request.partition);
        let (taken, mut free): (Vec<_>, Vec<_>) = partition.partition(|it| held.contains(&it.node));
        free.retain(|it| {
            it.serves
                && !self.nodes.contains(&it.node)
                && !request.excluded.contains(&it.node)
                && tree.as_ref().is_none_or(|tree| tree.contains(&it.node))
        });
        let replaces = |new: &Capacity, old: &Capacity| {
            new.cpus >= old.cpus
                && new.megabytes >= old.megabytes
                && (old.gres.is_empty() || new.gres == old.gres)
                && (!request.has_constraint
                    || old.features.iter().all(|it| *it == old.node || new.features.contains(it)))
        };
        !taken.is_empty()
            && taken.iter().filter(|it| self.nodes.contains(&it.node)).all(|old| {
                free.iter()
                    .position(|new| replaces(new, old))
                    .map(|place| free.swap_remove(place))
                    .is_some()
            })
    }
}

fn below<'a>(finding: &Finding, spans: &'a [Span]) -> impl Iterator<Item = &'a Span> {
    finding.switches.iter().filter_map(|name| spans.iter().find(|span| span.name == *name))
}

fn is_involved(finding: &Finding, node: &String) -> bool {
    finding.nodes.iter().chain(finding.pairs.iter().flatten()).any(|name| name == node)
}

/// Whether netcheck's reservations may hold all these nodes: a third of any partition at most.
pub fn may_reserve(nodes: &HashSet<&String>, cluster: &[Capacity]) -> bool {
    let mut partitions = HashMap::<&str, (usize, usize)>::new();
    for it in cluster {
        let (held, all) = partitions.entry(&it.partition).or_default();
        (*held, *all) = (*held + usize::from(nodes.contains(&it.node)), *all + 1);
    }
    partitions.values().all(|(held, all)| 3 * held <= *all)
}

/// The jobs that were moved from this host, so that none waits for good on what it must avoid.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Moved(pub Vec<Move>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub job: String,
    /// The nodes that netcheck added to those that the job excludes.
    pub added: Vec<String>,
    pub at: SystemTime,
}

impl Move {
    pub fn is_due(&self, now: SystemTime) -> bool {
        now.duration_since(self.at).map_or(true, |age| age >= PATIENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> Vec<String> {
        netcheck_proto::hostlist::expand(list).unwrap()
    }

    fn cluster() -> Vec<Capacity> {
        let node = |node| Capacity {
            node,
            partition: "p".into(),
            serves: true,
            cpus: 8,
            ..Default::default()
        };
        names("n[1-6]").into_iter().map(node).collect()
    }

    #[test]
    fn a_job_moves_only_where_other_nodes_would_suit_it() {
        let detour = Detour { nodes: names("n[1-2]").into_iter().collect(), switches: Vec::new() };
        let free = Request { can_requeue: true, partition: "p".into(), ..Default::default() };
        let moves = |request: &Request, cluster: &[Capacity]| {
            detour.obstacle(request, &names("n[1-4]"), cluster, &[], 3).is_none()
        };
        assert!(moves(&free, &cluster()));
        for tied in [
            Request { restarts: 3, ..free.clone() },
            Request { can_requeue: false, ..free.clone() },
            Request { required: names("n2"), ..free.clone() },
            Request { excluded: names("n6"), ..free.clone() },
            Request { is_pinned: true, ..free.clone() },
        ] {
            assert!(!moves(&tied, &cluster()), "{tied:?}");
        }
        let changes: [fn(&mut Capacity); 3] =
            [|it| it.serves = false, |it| it.cpus = 4, |it| it.partition = "q".into()];
        for change in changes {
            let mut cluster = cluster();
            change(&mut cluster[5]);
            assert!(!moves(&free, &cluster));
        }
    }

    #[test]
    fn reservations_hold_a_third_of_a_partition_at_most() {
        assert!(may_reserve(&names("n[1-2]").iter().collect(), &cluster()));
        assert!(!may_reserve(&names("n[1-3]").iter().collect(), &cluster()));
    }
}
