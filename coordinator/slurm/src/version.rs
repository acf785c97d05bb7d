//! A release of Slurm, and the defaults that changed between releases.

use std::str::FromStr;

use anyhow::{Context, Error};

/// The year and the month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16, u16);

/// Before 24.11 slurmctld started a thread for each RPC, up to this many.
pub const SERVER_THREADS: u64 = 256;

impl FromStr for Version {
    type Err = Error;

    /// "24.11", or "slurm-wlm 22.05.8" as `--version` prints it.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut numbers = text
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .split('.')
            .map(|part| part.parse().ok());
        let (year, month) = numbers
            .next()
            .flatten()
            .zip(numbers.next().flatten())
            .context("give a release, such as 24.11")?;
        Ok(Self(year, month))
    }
}

impl Version {
    /// Whether PrologFlags=DeferBatch implies Alloc.
    pub fn defers_with_alloc(self) -> bool {
        self >= Self(26, 5)
    }

    pub fn tree_width(self) -> usize {
        if self < Self(23, 11) { 50 } else { 16 }
    }

    /// The RPCs that slurmctld serves at once. `configured` is its `conmgr_threads`.
    pub fn server_threads(self, configured: Option<u64>, processors: Option<u64>) -> u64 {
        match configured.filter(|threads| *threads > 0) {
            _ if self < Self(24, 11) => SERVER_THREADS,
            Some(threads) => threads,
            None if self < Self(25, 5) => 64,
            None if self < Self(25, 11) => processors.map_or(64, |count| 2 * count),
            None => processors.map_or(32, |count| (2 * count).min(32)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_follow_the_release() {
        let defaults = |text: &str, configured| {
            text.parse::<Version>()
                .map(|it| (it.tree_width(), it.server_threads(configured, Some(8))))
                .ok()
        };
        assert_eq!(defaults("slurm-wlm 22.05.8\n", Some(9)), Some((50, 256)));
        assert_eq!(defaults("slurm 23.11.0-0rc1", None), Some((16, 256)));
        assert_eq!(defaults("24.11", None), Some((16, 64)));
        assert_eq!(defaults("25.05.1", None), Some((16, 16)));
        assert_eq!(defaults("25.05.1", Some(100)), Some((16, 100)));
        assert_eq!(defaults("slurm", None), None);
        let threads = |version: Version| version.server_threads(None, Some(64));
        assert_eq!([Version(25, 5), Version(25, 11)].map(threads), [128, 32]);
        assert!(Version(26, 5).defers_with_alloc() && !Version(25, 11).defers_with_alloc());
    }
}
