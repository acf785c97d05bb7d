//! The switches above the checked nodes, with the culprits marked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use maud::{Markup, html};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{Layout, SwitchId};
use netcheck_core::words;

use super::findings::{FINDINGS, badge};
use super::heat_map::faults_on;
use crate::{Finding, Report};

/// A switch with more children than this lists only those that lead to a culprit.
const LISTED: usize = 12;
const DEPTH: usize = 12;

struct Tree<'a> {
    report: &'a Report,
    layout: &'a Layout<'a>,
    faults: Vec<&'a Finding>,
    /// The places in `faults` of the findings that name each node or switch.
    naming: HashMap<&'a String, Vec<usize>>,
    /// By parent; `None` for the tops.
    children: BTreeMap<Option<SwitchId>, BTreeSet<SwitchId>>,
}

pub fn section(report: &Report, evidence: &Evidence) -> Markup {
    // Networks without a fault share the drawing of their topology.
    let mut drawings = BTreeMap::<_, (Vec<&str>, &Layout, Vec<&Finding>)>::new();
    for fabric in evidence.all_fabrics() {
        let (Some(first), faults) = (fabric.layout.switches.first(), faults_on(report, fabric))
        else {
            continue;
        };
        let key = (faults.is_empty(), (!faults.is_empty()).then_some(fabric.net), &first.network);
        drawings.entry(key).or_insert((Vec::new(), &fabric.layout, faults)).0.push(&fabric.label);
    }
    html! {
        @for (labels, layout, faults) in drawings.into_values() {
            h2 { "Switches of " (words::list(labels)) }
            ul.tree { (Tree::new(report, layout, faults).below(None, 0)) }
        }
    }
}

impl<'a> Tree<'a> {
    fn new(report: &'a Report, layout: &'a Layout<'a>, faults: Vec<&'a Finding>) -> Self {
        let mut children = BTreeMap::<_, BTreeSet<_>>::new();
        for (index, switch) in layout.switches.iter_enumerated() {
            let above =
                layout.chain(switch.members[0]).iter().copied().filter(|other| *other > index);
            let mut holding = above.filter(|other| {
                switch
                    .members
                    .iter()
                    .all(|host| layout.switches[*other].members.binary_search(host).is_ok())
            });
            children.entry(holding.next()).or_default().insert(index);
        }
        let mut naming = HashMap::<_, Vec<_>>::new();
        for (place, finding) in faults.iter().enumerate() {
            finding
                .nodes
                .iter()
                .chain(&finding.switches)
                .for_each(|name| naming.entry(name).or_default().push(place));
        }
        Self { report, layout, faults, naming, children }
    }

    fn names(&self, switch: SwitchId) -> impl Iterator<Item = &'a String> {
        self.layout.switches[switch]
            .members
            .iter()
            .map(|host| &self.report.record.hosts[*host].name)
    }

    fn below(&self, parent: Option<SwitchId>, depth: usize) -> Markup {
        let mut all: Vec<SwitchId> = self
            .children
            .get(&parent)
            .into_iter()
            .flatten()
            .copied()
            .filter(|_| depth < DEPTH)
            .collect();
        all.sort_by_key(|switch| self.layout.switches[*switch].members[0]);
        let (shown, quiet): (Vec<_>, Vec<_>) = all.iter().partition(|switch| {
            all.len() <= LISTED || self.names(**switch).any(|name| self.naming.contains_key(name))
        });
        html! {
            @for switch in shown {
                li { (self.line(switch)) ul { (self.below(Some(switch), depth + 1)) } }
            }
            @if !quiet.is_empty() {
                li.faint {
                    (words::nodes(
                        quiet.iter().map(|switch| &self.layout.switches[*switch].name)
                    ))
                    ": no finding"
                }
            }
        }
    }

    fn line(&self, index: SwitchId) -> Markup {
        let switch = self.layout.switches[index];
        let own: BTreeSet<&String> = self.names(index).filter(|_| switch.level == 0).collect();
        let places =
            own.iter().copied().chain([&switch.name]).filter_map(|name| self.naming.get(name));
        let places: BTreeSet<usize> = places.flatten().copied().collect();
        html! {
            b { (switch.name) } " "
            span.faint {
                @if switch.level == 0 { (words::nodes(&own)) }
                @else { (words::count(switch.members.len(), "node")) }
            }
            @for finding in places.range(..FINDINGS).map(|place| self.faults[*place]) {
                @let nodes: Vec<_> = finding.nodes.iter()
                    .filter(|node| finding.switches.is_empty() && own.contains(node))
                    .collect();
                @if finding.switches.contains(&switch.name) {
                    " " (badge(finding.severity))
                    " " b class=(finding.severity) { "◀ " (finding.kind) }
                } @else if !nodes.is_empty() {
                    " " (badge(finding.severity)) " " (words::nodes(nodes)) ": " (finding.kind)
                }
            }
        }
    }
}
