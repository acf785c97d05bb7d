//! Unreachable pairs: folded into a few lines, and as a matrix where the cluster is small.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::words;

use super::page::{BOLD, FAINT, PLAIN, Page};
use crate::Report;

const MATRIX_NODES: usize = 16;

type Names<'a> = BTreeSet<&'a str>;

fn pairs_on<'a>(report: &'a Report, id: &str) -> BTreeSet<(&'a str, &'a str)> {
    let pairs = report.unreachable_pairs.iter().filter(|pair| pair.network == id);
    pairs.map(|pair| (pair.from.as_str(), pair.to.as_str())).collect()
}

pub fn unreachable(page: &mut Page, report: &Report, rows: usize) {
    let mut lines = Vec::new();
    for network in &report.networks {
        for (sources, arrow, targets) in fold(&pairs_on(report, &network.id)) {
            lines.push(format!(
                "{}: {} {arrow} {}",
                network.label,
                words::nodes(sources),
                words::nodes(targets)
            ));
        }
    }
    if !lines.is_empty() {
        page.gap();
        page.line(
            BOLD,
            &format!(
                "Unreachable: {}",
                words::count(report.unreachable_pairs.len(), "ordered pair")
            ),
        );
        lines.iter().take(rows).for_each(|line| page.item(PLAIN, "", line));
        page.left_out(lines.len(), rows);
    }
}

/// Sources that miss the same targets share a line, those that miss most first.
/// Each pair is on one line.
fn fold<'a>(pairs: &BTreeSet<(&'a str, &'a str)>) -> Vec<(Names<'a>, &'static str, Names<'a>)> {
    let mut lines = Vec::new();
    for (both_directions, arrow) in [(true, "<->"), (false, "->")] {
        let mut targets = BTreeMap::<&str, Names>::new();
        for (from, to) in
            pairs.iter().filter(|(from, to)| pairs.contains(&(to, from)) == both_directions)
        {
            targets.entry(from).or_default().insert(to);
        }
        let mut sources = BTreeMap::<Names, Names>::new();
        for (from, targets) in targets {
            sources.entry(targets).or_default().insert(from);
        }
        let mut groups: Vec<_> = sources.into_iter().collect();
        groups.sort_by_key(|(targets, sources)| {
            (std::cmp::Reverse(targets.len()), sources.first().copied())
        });
        let mut said = Names::new();
        for (mut targets, sources) in groups {
            if both_directions {
                targets.retain(|target| !said.contains(target));
                said.extend(&sources);
            }
            lines.extend((!targets.is_empty()).then_some((sources, arrow, targets)));
        }
    }
    lines
}

/// Draws up to `most` of the networks that have unreachable pairs.
pub fn matrix(page: &mut Page, report: &Report, most: usize) {
    let broken =
        report.record.networks.iter().map(|network| (network, pairs_on(report, &network.id)));
    let mut drawn: Vec<_> = broken
        .filter(|(network, pairs)| {
            !pairs.is_empty() && (3..=MATRIX_NODES).contains(&network.ends.len())
        })
        .collect();
    drawn.sort_by_key(|(_, pairs)| std::cmp::Reverse(pairs.len()));
    for (network, pairs) in drawn.into_iter().take(most) {
        let names: Vec<&str> = network.hosts().map(|host| report.record.name(host)).collect();
        let label = report.label_of(&network.id);
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let numbers: String = (1..=names.len()).map(|number| format!("{number:>3}")).collect();
        page.gap();
        page.line(
            FAINT,
            &format!("{:1$}{numbers}   X: row cannot reach column on {label}", "", width + 3),
        );
        for (from, number) in names.iter().zip(1..) {
            let cell = |to: &&str| {
                if from == to {
                    "   "
                } else if pairs.contains(&(from, to)) {
                    "  X"
                } else {
                    "  ."
                }
            };
            page.line(
                PLAIN,
                &format!("{from:width$} {number:>2}{}", names.iter().map(cell).collect::<String>()),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

    #[test]
    fn a_dead_node_is_one_line() {
        let pairs = NAMES[1..].iter().flat_map(|peer| [("a", *peer), (*peer, "a")]).collect();
        assert_eq!(fold(&pairs), [(["a"].into(), "<->", NAMES[1..].iter().copied().collect())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn folding_neither_loses_nor_invents_a_pair(
            picks in prop::collection::vec((0..6usize, 0..6usize), 0..30)
        ) {
            let pairs: BTreeSet<_> = picks
                .into_iter()
                .filter(|(a, b)| a != b)
                .map(|(a, b)| (NAMES[a], NAMES[b]))
                .collect();
            let mut unfolded = BTreeSet::new();
            for (sources, arrow, targets) in fold(&pairs) {
                for (from, to) in
                    sources.iter().flat_map(|from| targets.iter().map(move |to| (*from, *to)))
                {
                    unfolded.insert((from, to));
                    unfolded.extend((arrow == "<->").then_some((to, from)));
                }
            }
            prop_assert_eq!(unfolded, pairs);
        }
    }
}
