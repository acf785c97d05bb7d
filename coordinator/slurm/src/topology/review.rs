//! `topology`: what is wrong with a topology file.

use std::collections::{BTreeMap, HashMap, HashSet};

use netcheck_core::model::{Kind, Severity};
use netcheck_core::words;
use netcheck_core::words::agree;
use netcheck_report::Finding;

use crate::conf::Conf;
use crate::topology::{Span, Topology};

/// More islands than this are one finding.
const LISTED_ISLANDS: usize = 3;

pub fn findings(topology: &Topology, spans: &[Span], conf: &Conf) -> Vec<Finding> {
    let mut findings: Vec<_> =
        [duplicates(topology), undefined(topology), mixed(topology), loops(topology, spans)]
            .into_iter()
            .flatten()
            .collect();
    if topology.is_tree {
        // With TopoOptional, only a job that asks for switches is kept to one tree.
        let is_optional = conf.has_flag("topologyparam", "topooptional");
        findings.extend(islands(topology, spans, is_optional));
    }
    findings.extend(under_two_leaves(spans));
    if !conf.nodes.is_empty() && !spans.is_empty() {
        findings.extend(against_conf(spans, conf));
    }
    findings
}

fn finding<'a>(
    severity: Severity,
    summary: String,
    advice: &str,
    switches: impl IntoIterator<Item = &'a String>,
    nodes: impl IntoIterator<Item = &'a String>,
) -> Finding {
    Finding {
        switches: switches.into_iter().cloned().collect(),
        nodes: nodes.into_iter().cloned().collect(),
        ..Finding::new(Kind::Topology, severity, summary, advice)
    }
}

fn distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| seen.insert(*name)).collect()
}

fn duplicates(topology: &Topology) -> Option<Finding> {
    let mut seen = HashSet::new();
    let twice = distinct(
        topology.switches.iter().map(|switch| &switch.name).filter(|name| !seen.insert(*name)),
    );
    let summary = format!(
        "{} {} defined more than once, so slurmctld will not start",
        words::nodes(&twice),
        agree(twice.len(), "is", "are")
    );
    (!twice.is_empty()).then(|| {
        finding(Severity::Fail, summary, "Join the definitions into one, or rename one", twice, [])
    })
}

fn undefined(topology: &Topology) -> Option<Finding> {
    let defined: HashSet<&String> = topology.switches.iter().map(|switch| &switch.name).collect();
    let unknown = distinct(
        topology
            .switches
            .iter()
            .flat_map(|switch| &switch.children)
            .filter(|name| !defined.contains(name)),
    );
    let summary = format!(
        "{} {} named under another switch but never defined, so slurmctld will not start",
        words::nodes(&unknown),
        agree(unknown.len(), "is", "are")
    );
    (!unknown.is_empty()).then(|| {
        finding(Severity::Fail, summary, "Define the switch, or correct its spelling", unknown, [])
    })
}

fn mixed(topology: &Topology) -> Option<Finding> {
    let both = topology
        .switches
        .iter()
        .filter(|switch| !switch.nodes.is_empty() && !switch.children.is_empty());
    let both = distinct(both.map(|switch| &switch.name));
    let summary = format!(
        "{} {} both nodes and switches, which Slurm does not allow",
        words::nodes(&both),
        agree(both.len(), "lists", "list")
    );
    (!both.is_empty()).then(|| {
        finding(Severity::Fail, summary, "Move the nodes to a leaf of their own below it", both, [])
    })
}

/// Finds cycles: only in a cycle can a child's level be as high as its parent's.
fn loops(topology: &Topology, spans: &[Span]) -> Option<Finding> {
    let levels: HashMap<&String, u32> = spans.iter().map(|span| (&span.name, span.level)).collect();
    let looping = topology.switches.iter().filter(|switch| {
        switch.children.iter().any(|child| levels.get(child) >= levels.get(&switch.name))
    });
    let looping = distinct(looping.map(|switch| &switch.name));
    let summary = format!(
        "{} {} below itself",
        words::nodes(&looping),
        agree(looping.len(), "is", "each lie")
    );
    (!looping.is_empty()).then(|| {
        finding(
            Severity::Fail,
            summary,
            "List only the switches further down in each `Switches=`",
            looping,
            [],
        )
    })
}

/// Whatever the widest switch does not reach, grouped under the widest switches that do.
fn islands(topology: &Topology, spans: &[Span], is_optional: bool) -> Vec<Finding> {
    let mut widest: Vec<&Span> = spans.iter().collect();
    widest.sort_by_key(|span| std::cmp::Reverse((span.nodes.len(), span.level)));
    let (mut reached, mut tops) = (HashSet::new(), Vec::new());
    for span in widest {
        let nodes: Vec<&String> = span.nodes.iter().filter(|node| reached.insert(*node)).collect();
        tops.extend((!nodes.is_empty()).then_some((span, nodes)));
    }
    let Some(((mainland, _), islands)) = tops.split_first() else { return Vec::new() };
    let advice = match topology.switches.iter().any(|switch| !switch.children.is_empty()) {
        true => format!(
            "Add {} below {} and its peers, or below a new top switch",
            agree(islands.len(), "it", "them"),
            mainland.name
        ),
        false => "Add a top switch whose `Switches=` lists every leaf".into(),
    };
    let cause = |islands: &[(&Span, Vec<&String>)]| {
        let (switches, nodes): (Vec<_>, Vec<_>) = (
            islands.iter().map(|(span, _)| &span.name).collect(),
            islands.iter().flat_map(|(_, nodes)| nodes).copied().collect(),
        );
        let summary = format!(
            "{} {}: no switch joins {} {} to those of {}, so no job{} can use both",
            words::nodes(&switches),
            agree(switches.len(), "is an island", "are islands"),
            agree(switches.len(), "its", "their"),
            words::count(nodes.len(), "node"),
            mainland.name,
            if is_optional { " with --switches" } else { "" }
        );
        finding(
            if is_optional { Severity::Info } else { Severity::Warn },
            summary,
            &advice,
            switches,
            nodes,
        )
    };
    islands
        .chunks(if islands.len() > LISTED_ISLANDS { islands.len() } else { 1 })
        .map(cause)
        .collect()
}

fn under_two_leaves(spans: &[Span]) -> Option<Finding> {
    let mut leaves = BTreeMap::<&String, Vec<&String>>::new();
    for leaf in spans.iter().filter(|span| span.level == 0) {
        leaf.nodes.iter().for_each(|node| leaves.entry(node).or_default().push(&leaf.name));
    }
    leaves.retain(|_, leaves| leaves.len() > 1);
    let summary = format!(
        "{} {} under more than one leaf",
        words::nodes(leaves.keys()),
        agree(leaves.len(), "is", "are")
    );
    let advice = "That is right for a node with a port on each; otherwise remove one";
    (!leaves.is_empty()).then(|| {
        finding(
            Severity::Info,
            summary,
            advice,
            distinct(leaves.values().flatten().copied()),
            leaves.keys().copied(),
        )
    })
}

fn against_conf(spans: &[Span], conf: &Conf) -> Vec<Finding> {
    let placed = distinct(spans.iter().flat_map(|span| &span.nodes));
    let unknown: Vec<&String> = placed
        .iter()
        .copied()
        .filter(|node| conf.node(node).is_none() && conf.caveat().is_empty())
        .collect();
    let placed: HashSet<&String> = placed.into_iter().collect();
    let must_be_placed =
        !conf.has_several_topologies && !conf.has_flag("topologyparam", "topooptional");
    let unplaced: Vec<&String> = conf
        .nodes
        .iter()
        .filter(|node| must_be_placed && !node.is_virtual)
        .map(|node| &node.host.name)
        .filter(|name| !placed.contains(name))
        .collect();
    let cases = [
        (
            unplaced,
            "under no switch, and cannot share a job with nodes that are",
            "Add each to the `Nodes=` of its leaf",
        ),
        (
            unknown,
            "in the topology but not in slurm.conf",
            "Correct the name, or remove the node from the topology",
        ),
    ];
    let cases = cases.into_iter().filter(|(nodes, ..)| !nodes.is_empty());
    cases
        .map(|(nodes, what, advice)| {
            finding(
                Severity::Warn,
                format!("{} {} {what}", words::nodes(&nodes), agree(nodes.len(), "is", "are")),
                advice,
                [],
                nodes,
            )
        })
        .collect()
}
