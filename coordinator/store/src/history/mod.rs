//! The history folder: one SQLite database, with report files and the hooks' memory beside it.
//!
//! Nothing here may hold up a job. What the database cannot take at once waits in a file, and a
//! later writer or reader takes it in.

mod cabling;
mod database;
mod incidents;
mod memory;
mod query;
mod reports;
mod runs;
#[cfg(test)]
mod tests;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
pub use query::Query;
pub use runs::Entry;
use serde::Deserialize;

/// The `[history]` table of the config file. Its limits are those of the report files.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub dir: PathBuf,
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    pub max_megabytes: u64,
}

impl Default for History {
    fn default() -> Self {
        Self {
            dir: "/var/lib/netcheck/history".into(),
            max_age: Duration::from_secs(30 * 86_400),
            max_megabytes: 256,
        }
    }
}

impl History {
    /// The same limits, in another folder if one is named.
    pub fn or_in(&self, dir: Option<&Path>) -> Self {
        Self { dir: dir.unwrap_or(&self.dir).into(), ..self.clone() }
    }
}

fn make_folder(dir: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(dir)
        .with_context(|| format!("cannot create {}", dir.display()))
}

fn file_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c), "_")
}
