//! SchedulerParameters: what the site has, and the changes that its statistics call for.

use serde::Serialize;

/// The parameters as written, in order.
#[derive(Clone, Debug, Default)]
pub struct Parameters(Vec<String>);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub set: String,
    pub reason: String,
}

fn key(parameter: &str) -> &str {
    parameter.split('=').next().unwrap_or_default()
}

impl Parameters {
    pub fn parse(text: &str) -> Self {
        Self(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Into::into)
                .collect(),
        )
    }

    fn find(&self, name: &str) -> Option<&String> {
        self.0.iter().find(|parameter| key(parameter).eq_ignore_ascii_case(name))
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.find(name)?.split_once('=')?.1.parse().ok()
    }

    /// A change, unless the site has that flag already.
    pub fn turn_on(&self, name: &str, reason: &str) -> Option<Change> {
        self.find(name).is_none().then(|| Change { set: name.into(), reason: reason.into() })
    }

    /// A change, unless the site's value, or else Slurm's `default`, is good already.
    pub fn set(
        &self,
        name: &str,
        default: u64,
        value: u64,
        is_good: impl Fn(u64) -> bool,
        reason: &str,
    ) -> Option<Change> {
        (!is_good(self.number(name).unwrap_or(default)))
            .then(|| Change { set: format!("{name}={value}"), reason: reason.into() })
    }

    /// The whole line for slurm.conf, with all that the site has and `changes` does not replace.
    pub fn line_with(&self, changes: &[Change]) -> String {
        let is_kept = |own: &&String| {
            !changes.iter().any(|change| key(&change.set).eq_ignore_ascii_case(key(own)))
        };
        let all: Vec<&str> = self
            .0
            .iter()
            .filter(is_kept)
            .chain(changes.iter().map(|change| &change.set))
            .map(String::as_str)
            .collect();
        format!("SchedulerParameters={}", all.join(","))
    }
}
