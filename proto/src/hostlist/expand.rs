//! From a hostlist to its names.

use super::{MAX_HOSTS, MAX_NAME_BYTES, Range};

/// Why a hostlist was refused. Each variant holds the start of the offending text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("{0:?} has a '[' that is not closed; close each group, as in n[1-4]")]
    Unclosed(String),
    #[error("{0:?} has a ']' with no '[' before it; open each group, as in n[1-4]")]
    Unopened(String),
    #[error("{0:?} nests brackets; write groups one after another, as in r[1-2]n[1-4]")]
    Nested(String),
    #[error(
        "{item:?} in {term:?} is not a number or a range; brackets hold only digits, '-' and ',', \
         as in n[1-4,7]"
    )]
    NotARange { term: String, item: String },
    #[error("the range {low}-{high} in {term:?} runs backwards; write {high}-{low}")]
    Backwards { term: String, low: u64, high: u64 },
    #[error("a number in {0:?} is too large; use at most 19 digits in brackets")]
    NumberTooLarge(String),
    #[error("{0:?} takes the list to more than {MAX_HOSTS} hosts; narrow its ranges")]
    TooManyHosts(String),
    #[error("{0:?} makes a name of over {MAX_NAME_BYTES} bytes; separate names with commas")]
    NameTooLong(String),
}

/// Lists the names in the order of `scontrol show hostnames`, repeats included.
///
/// Text may follow the last bracket, as it may since Slurm 23.11. An empty list has no names.
pub fn expand(hostlist: &str) -> Result<Vec<String>, HostlistError> {
    let mut patterns = Vec::new();
    let mut total = 0u64;
    for term in terms(hostlist) {
        let pattern = Pattern::parse(term)?;
        total = total.saturating_add(pattern.count());
        if total > MAX_HOSTS as u64 {
            return Err(HostlistError::TooManyHosts(excerpt(term)));
        }
        if pattern.longest_name() > MAX_NAME_BYTES {
            return Err(HostlistError::NameTooLong(excerpt(term)));
        }
        patterns.push(pattern);
    }
    let mut names = Vec::with_capacity(total as usize);
    for pattern in patterns {
        pattern.append_names(&mut names);
    }
    Ok(names)
}

/// Splits at the separators that lie outside brackets.
fn terms(hostlist: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separates = move |c: char| {
        inside = c == '[' || (inside && c != ']');
        !inside && (c == ',' || c.is_whitespace())
    };
    hostlist.split(separates).filter(|term| !term.is_empty())
}

/// One term of a hostlist.
struct Pattern<'a> {
    groups: Vec<Group<'a>>,
    suffix: &'a str,
}

/// A pair of brackets and the text before it.
struct Group<'a> {
    prefix: &'a str,
    ranges: Vec<Range>,
}

impl<'a> Pattern<'a> {
    fn parse(term: &'a str) -> Result<Self, HostlistError> {
        let mut groups = Vec::new();
        let mut rest = term;
        while let Some((prefix, after)) = rest.split_once('[') {
            if prefix.contains(']') {
                return Err(HostlistError::Unopened(excerpt(term)));
            }
            let Some((items, after)) = after.split_once(']') else {
                return Err(HostlistError::Unclosed(excerpt(term)));
            };
            if items.contains('[') {
                let balanced = term.matches('[').count() == term.matches(']').count();
                let error = if balanced { HostlistError::Nested } else { HostlistError::Unclosed };
                return Err(error(excerpt(term)));
            }
            let ranges = items.split(',').map(|item| parse_range(item, term));
            groups.push(Group { prefix, ranges: ranges.collect::<Result<_, _>>()? });
            rest = after;
        }
        if rest.contains(']') {
            return Err(HostlistError::Unopened(excerpt(term)));
        }
        Ok(Self { groups, suffix: rest })
    }

    fn count(&self) -> u64 {
        self.groups.iter().map(Group::count).fold(1, u64::saturating_mul)
    }

    fn longest_name(&self) -> usize {
        self.groups.iter().map(Group::longest_piece).sum::<usize>() + self.suffix.len()
    }

    fn append_names(&self, names: &mut Vec<String>) {
        let Some((last, leading)) = self.groups.split_last() else {
            names.push(self.suffix.to_owned());
            return;
        };
        // Slurm varies the last group fastest, then the first, the second and so on.
        let mut stems = vec![String::new()];
        for group in leading {
            stems = group
                .pieces()
                .flat_map(|piece| stems.iter().map(move |stem| format!("{stem}{piece}")))
                .collect();
        }
        let endings: Vec<_> = last.pieces().map(|piece| piece + self.suffix).collect();
        for stem in stems {
            names.extend(endings.iter().map(|ending| format!("{stem}{ending}")));
        }
    }
}

impl Group<'_> {
    fn count(&self) -> u64 {
        let sizes = self.ranges.iter().map(|range| (range.high - range.low).saturating_add(1));
        sizes.fold(0, u64::saturating_add)
    }

    fn longest_piece(&self) -> usize {
        let digits = self.ranges.iter().map(|range| range.digits(range.high));
        self.prefix.len() + digits.max().unwrap_or(0)
    }

    /// The prefix with each number in turn.
    fn pieces(&self) -> impl Iterator<Item = String> {
        self.ranges.iter().flat_map(move |&Range { low, high, width }| {
            (low..=high).map(move |value| format!("{}{value:0width$}", self.prefix))
        })
    }
}

fn parse_range(item: &str, term: &str) -> Result<Range, HostlistError> {
    let number = |digits: &str| {
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(HostlistError::NotARange { term: excerpt(term), item: excerpt(item) });
        }
        digits.parse::<u64>().map_err(|_| HostlistError::NumberTooLarge(excerpt(term)))
    };
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let (low, high) = (number(first)?, number(last)?);
    if low > high {
        return Err(HostlistError::Backwards { term: excerpt(term), low, high });
    }
    // Slurm ignores the padding of the upper bound.
    Ok(Range { low, high, width: first.len() })
}

/// Enough of `text` to find it by, without flooding the terminal.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
