//! What a node remembers from one health check to the next, and when it may
//! return itself to service.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const DAY: Duration = Duration::from_secs(86_400);

/// The `[health]` table of the config file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub enforce: bool,
    /// Passes in a row before a node returns to service.
    pub passes: u32,
    pub returns_per_day: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enforce: false, passes: 3, returns_per_day: 2 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The reason given to Slurm, while the node has drained itself.
    pub reason: Option<String>,
    passes: u32,
    returns: Vec<SystemTime>,
    /// The node was drained again after its daily limit of returns, and waits for an admin.
    keeps_failing: bool,
    /// The fault of the last report that was kept.
    pub last_fault: String,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    Failing,
    /// The number of passes in a row.
    Passed(u32),
    KeepsFailing,
    MayReturn,
}

impl Memory {
    pub fn on_drain(&mut self, reason: String, settings: &Settings, now: SystemTime) {
        self.returns.retain(|then| now.duration_since(*then).unwrap_or_default() < DAY);
        (self.reason, self.passes, self.keeps_failing) =
            (Some(reason), 0, self.returns.len() >= settings.returns_per_day);
    }

    pub fn on_check(&mut self, has_passed: bool, settings: &Settings) -> Standing {
        self.passes = if has_passed { self.passes.saturating_add(1) } else { 0 };
        match self.passes {
            0 => Standing::Failing,
            _ if self.keeps_failing => Standing::KeepsFailing,
            passes if passes < settings.passes => Standing::Passed(passes),
            _ => Standing::MayReturn,
        }
    }

    pub fn on_return(&mut self, now: SystemTime) {
        self.reason = None;
        self.returns.push(now);
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::*;
    use super::*;

    #[test]
    fn a_node_returns_after_passes_in_a_row_until_it_has_failed_too_often() {
        let (mut memory, settings, now) =
            (Memory::default(), Settings::default(), SystemTime::UNIX_EPOCH);
        let mut episode = |now, checks: &[bool]| {
            memory.on_drain("netcheck: loss".into(), &settings, now);
            let last = checks
                .iter()
                .map(|it| memory.on_check(*it, &settings))
                .collect::<Vec<_>>()
                .pop()
                .unwrap();
            if last == MayReturn {
                memory.on_return(now);
            }
            last
        };
        assert_eq!(episode(now, &[true, true, false, true, true]), Passed(2));
        assert_eq!(
            [(); 3].map(|()| episode(now, &[true; 3])),
            [MayReturn, MayReturn, KeepsFailing]
        );
        assert_eq!(episode(now + 2 * DAY, &[true; 3]), MayReturn);
    }
}
