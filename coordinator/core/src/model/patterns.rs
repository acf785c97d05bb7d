//! Matches names against the config's patterns, which may hold `*` and `?`.

use wildmatch::WildMatch;

pub fn matches_any<S: AsRef<str>>(patterns: &[S], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern.as_ref()).matches(name))
}
