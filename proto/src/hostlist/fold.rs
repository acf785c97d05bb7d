//! From names to a short hostlist.

use std::collections::HashMap;

use super::{Range, natural_order};

/// Longer runs of digits may not fit a `u64`, so they stay text.
const MAX_DIGITS: usize = 19;

/// Writes a set of names as a naturally sorted hostlist that expands to the same set.
///
/// Every number in a name can fold, so whole racks read `r[1-4]u[03-09]n[1-2]`. The result may
/// have text after its last bracket (`r1u[03-09]n1`), which Slurm reads only from 23.11.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let mut families: HashMap<Vec<&str>, Vec<Vec<Number>>> = HashMap::new();
    for name in names.iter().map(AsRef::as_ref).filter(|name| !name.is_empty()) {
        let (texts, numbers) = split(name);
        families.entry(texts).or_default().push(numbers);
    }

    let mut terms = Vec::new();
    for (texts, points) in families {
        for block in blocks(points) {
            let lowest = block.iter().map(|axis| &axis[..1]);
            terms.push((write_term(&texts, lowest), write_term(&texts, block.iter())));
        }
    }
    terms.sort_unstable_by(|(a, _), (b, _)| natural_order(a, b));
    terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>().join(",")
}

/// A number as it is written: `1` and `01` name different hosts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Number {
    value: u64,
    digits: usize,
}

/// Stands for every combination of one number from each axis. Each axis is sorted.
type Block = Vec<Vec<Number>>;

/// Splits a name into its numbers and the texts round them. There is one more text than numbers.
fn split(name: &str) -> (Vec<&str>, Vec<Number>) {
    let (mut texts, mut numbers) = (Vec::new(), Vec::new());
    let (mut text_start, mut start) = (0, 0);
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let end = start + run.len();
        if run[0].is_ascii_digit()
            && run.len() <= MAX_DIGITS
            && let Ok(value) = name[start..end].parse()
        {
            texts.push(&name[text_start..start]);
            numbers.push(Number { value, digits: run.len() });
            text_start = end;
        }
        start = end;
    }
    texts.push(&name[text_start..]);
    (texts, numbers)
}

/// Covers the points with disjoint blocks, in one pass for each axis that varies.
fn blocks(mut points: Vec<Vec<Number>>) -> Vec<Block> {
    points.sort_unstable();
    points.dedup();
    let varies = |&axis: &usize| points.iter().any(|point| point[axis] != points[0][axis]);
    let singles = points.iter().map(|point| point.iter().map(|&number| vec![number]).collect());
    // Merge along the last number first, as Slurm does, to keep a chassis or a rack together.
    (0..points[0].len()).rev().filter(varies).fold(singles.collect(), merge_along)
}

/// Joins the blocks that differ on `axis` alone.
fn merge_along(blocks: Vec<Block>, axis: usize) -> Vec<Block> {
    let mut merged: HashMap<Block, Vec<Number>> = HashMap::new();
    for mut block in blocks {
        let numbers = std::mem::take(&mut block[axis]);
        merged.entry(block).or_default().extend(numbers);
    }
    let restore = |(mut block, mut numbers): (Block, Vec<Number>)| {
        numbers.sort_unstable();
        block[axis] = numbers;
        block
    };
    merged.into_iter().map(restore).collect()
}

fn write_term(texts: &[&str], axes: impl Iterator<Item = impl AsRef<[Number]>>) -> String {
    let mut term = texts[0].to_owned();
    for (axis, text) in axes.zip(&texts[1..]) {
        let items: Vec<_> = ranges(axis.as_ref()).into_iter().map(write_range).collect();
        match axis.as_ref() {
            [_] => term.extend([&items[0], *text]),
            _ => term.extend(["[", &items.join(","), "]", text]),
        }
    }
    term
}

fn write_range(Range { low, high, width }: Range) -> String {
    if low == high { format!("{low:0width$}") } else { format!("{low:0width$}-{high:0width$}") }
}

fn ranges(numbers: &[Number]) -> Vec<Range> {
    // Sorting by length keeps 1,2 and 01,02 from interleaving.
    let mut numbers = numbers.to_vec();
    numbers.sort_by_key(|number| number.digits);
    let mut ranges: Vec<Range> = Vec::new();
    for Number { value, digits } in numbers {
        match ranges.last_mut() {
            Some(last) if last.high + 1 == value && last.digits(value) == digits => {
                last.high = value;
            }
            _ => ranges.push(Range { low: value, high: value, width: digits }),
        }
    }
    ranges.sort_by_key(|range| range.low);
    ranges
}
