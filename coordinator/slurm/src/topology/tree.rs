//! Draws a topology as an indented tree.

use std::collections::{HashMap, HashSet};

use netcheck_core::words;

use crate::topology::{Span, Topology};

/// Deeper than any real fabric. It keeps lines short for a file that chains thousands of switches.
const DEPTH: usize = 12;

/// At most `most` lines: lower levels are left out to fit. `marked` leaves are the job's.
pub fn draw(topology: &Topology, spans: &[Span], marked: &[String], most: usize) -> Vec<String> {
    let whole = rows(topology, spans, marked);
    let fits = |depth: &usize| whole.iter().filter(|(own, _)| own <= depth).count() <= most;
    let depth = (0..=DEPTH).rev().find(fits).unwrap_or(0);
    let mut lines: Vec<String> = whole
        .iter()
        .filter(|(own, _)| *own <= depth)
        .take(most)
        .map(|(depth, text)| format!("{}{text}", "  ".repeat(*depth)))
        .collect();
    if lines.len() < whole.len() {
        lines.push(format!(
            "{} more; --verbose shows all",
            words::thousands(whole.len() - lines.len())
        ));
    }
    lines
}

fn rows(topology: &Topology, spans: &[Span], marked: &[String]) -> Vec<(usize, String)> {
    let by_name: HashMap<&String, &Span> = spans.iter().map(|span| (&span.name, span)).collect();
    let marked: HashSet<&String> = marked.iter().collect();
    let mut children = HashMap::<&String, Vec<&String>>::new();
    for switch in &topology.switches {
        children.entry(&switch.name).or_default().extend(&switch.children);
    }
    // Spines with the same switches below them share a line.
    let mut twins = HashMap::<&Vec<&String>, Vec<&String>>::new();
    for span in spans.iter().filter(|span| span.level > 0) {
        twins.entry(&children[&span.name]).or_default().push(&span.name);
    }
    let mut tops: Vec<&Span> = spans.iter().collect();
    tops.sort_by_key(|span| std::cmp::Reverse(span.level));
    let mut pending: Vec<(usize, &String)> =
        tops.into_iter().rev().map(|span| (0, &span.name)).collect();
    let (mut rows, mut drawn) = (Vec::new(), HashSet::new());
    while let Some((depth, name)) = pending.pop() {
        if !drawn.insert(name) {
            continue;
        }
        let text = match by_name.get(name) {
            None => format!("{name}  (not defined)"),
            Some(span) if span.level == 0 => {
                let mark = if marked.contains(name) { "  <- the job" } else { "" };
                format!(
                    "{name}  {}: {}{mark}",
                    words::count(span.nodes.len(), "node"),
                    words::nodes(&span.nodes)
                )
            }
            Some(span) => {
                let together = &twins[&children[name]];
                drawn.extend(together);
                pending.extend(
                    children[name].iter().rev().map(|child| ((depth + 1).min(DEPTH), *child)),
                );
                format!("{}  {}", words::nodes(together), words::count(span.nodes.len(), "node"))
            }
        };
        rows.push((depth, text));
    }
    rows
}
