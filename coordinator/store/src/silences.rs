//! The silences that `netcheck silence` keeps beside the config, which a
//! rollout does not overwrite.

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use netcheck_core::model::{Kind, Silence};
use netcheck_proto::hostlist;
use netcheck_slurm::text_file::read_text;
use serde::{Deserialize, Serialize};

use crate::files;

pub const FILE: &str = "silences.toml";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Silences {
    /// The highest id so far. An id is never reused.
    pub last_id: u32,
    pub silence: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: u32,
    /// Empty for all kinds.
    pub kinds: Vec<Kind>,
    pub nodes: Option<String>,
    pub network: Option<String>,
    #[serde(with = "humantime_serde")]
    pub until: std::time::SystemTime,
    pub reason: String,
}

impl Silences {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        files::from_toml(&read_text(path, MAX_BYTES)?)
            .with_context(|| format!("in {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(
            path,
            0o644,
            format!("# Written by `netcheck silence`.\n{}", toml::to_string(self)?).as_bytes(),
        )
    }

    /// One silence for each kind of each entry that has not expired.
    pub fn in_force(&self) -> Result<Vec<Silence>> {
        let mut all = Vec::new();
        for entry in self.silence.iter().filter(|entry| entry.until.elapsed().is_err()) {
            let nodes = entry
                .nodes
                .as_deref()
                .map(hostlist::expand)
                .transpose()
                .with_context(|| format!("in the silence {}", entry.id))?;
            let kinds = if entry.kinds.is_empty() { Kind::value_variants() } else { &entry.kinds };
            all.extend(kinds.iter().map(|kind| Silence {
                kind: *kind,
                nodes: nodes.clone(),
                network: entry.network.clone(),
                until: netcheck_core::words::time(entry.until),
                reason: entry.reason.clone(),
            }));
        }
        Ok(all)
    }
}
