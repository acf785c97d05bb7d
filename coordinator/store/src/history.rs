//! The folder of kept reports. Their names say when, and for which job, so that pruning reads none.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use netcheck_report::{Report, json};
use netcheck_slurm::text_file::read_text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::saved;

/// Capped because every prolog lists the folder, which must stay quick.
const MOST_FILES: usize = 10_000;
const SUFFIX: &str = ".netcheck.json";
const STATE_BYTES: u64 = 16 << 20;

/// The `[history]` table of the config file.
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

pub struct Kept {
    pub path: PathBuf,
    pub written: SystemTime,
    bytes: u64,
}

impl History {
    /// The same limits, in another folder if one is named.
    pub fn or_in(&self, dir: Option<&Path>) -> Self {
        Self { dir: dir.unwrap_or(&self.dir).into(), ..self.clone() }
    }

    /// Writes a report as `LABEL.TIME.netcheck.json`, after making room for it.
    pub fn keep(&self, label: &str, report: &Report) -> Result<PathBuf> {
        let text = json::render(report)?;
        fs::create_dir_all(&self.dir)
            .with_context(|| format!("cannot create {}", self.dir.display()))?;
        self.prune(text.len() as u64, SystemTime::now())?;
        let time =
            humantime::format_rfc3339_millis(report.started).to_string().replace([':', '-'], "");
        let label = file_name(label);
        let path = self.dir.join(format!("{label}.{time}{SUFFIX}"));
        self.write(&path, text.as_bytes())?;
        Ok(path)
    }

    /// The nodes of the latest report that was kept for a job.
    pub fn nodes_of_job(&self, id: &str) -> Vec<String> {
        let is_its = |kept: &Kept| {
            kept.path
                .file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(&format!("job-{id}.")))
        };
        let record = self
            .list(SUFFIX)
            .unwrap_or_default()
            .into_iter()
            .filter(is_its)
            .find_map(|kept| saved::read(&kept.path).ok());
        record
            .iter()
            .flat_map(|record| record.nodes())
            .filter(|(_, host)| !host.borrowed)
            .map(|(_, host)| host.name.clone())
            .collect()
    }

    /// What a hook remembers between runs. It starts afresh if the file is missing or damaged.
    pub fn recall<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let text = read_text(&self.state_path(name), STATE_BYTES);
        text.ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn remember(&self, name: &str, state: &impl Serialize) -> Result<()> {
        fs::create_dir_all(&self.dir)
            .with_context(|| format!("cannot create {}", self.dir.display()))?;
        self.write(&self.state_path(name), &serde_json::to_vec(state)?)
    }

    /// On a full disk, deletes the oldest reports, unless deleting all would not free enough.
    fn write(&self, path: &Path, contents: &[u8]) -> Result<()> {
        let write = || crate::files::replace(path, 0o644, contents);
        let mut outcome = write();
        let mut old = if outcome.is_ok() { Vec::new() } else { self.list(SUFFIX)? };
        let free =
            rustix::fs::statvfs(&self.dir).map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
        let can_help =
            free.saturating_add(old.iter().map(|it| it.bytes).sum()) >= contents.len() as u64;
        while can_help
            && outcome.as_ref().is_err_and(crate::files::is_out_of_room)
            && let Some(oldest) = old.pop()
        {
            let _ = fs::remove_file(oldest.path);
            outcome = write();
        }
        outcome
    }

    /// Takes the named lock; `None` while another process holds it.
    pub fn lock(&self, name: &str) -> Result<Option<fs::File>> {
        let path = self.state_path(name).with_extension("lock");
        let file = fs::create_dir_all(&self.dir)
            .and_then(|()| fs::File::options().create(true).append(true).mode(0o600).open(&path));
        Ok(Some(file.with_context(|| format!("cannot write {}", path.display()))?)
            .filter(|file| file.try_lock().is_ok()))
    }

    fn state_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!(".{}.state", file_name(name)))
    }

    /// The files whose names end in `suffix`, the newest first.
    pub fn list(&self, suffix: &str) -> Result<Vec<Kept>> {
        let entries = fs::read_dir(&self.dir)
            .with_context(|| format!("cannot read {}", self.dir.display()))?;
        let ours = entries
            .flatten()
            .filter(|entry| entry.file_name().as_encoded_bytes().ends_with(suffix.as_bytes()));
        // Another prolog may prune a file at any moment.
        let kept = ours.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some(Kept {
                path: entry.path(),
                written: metadata.modified().ok()?,
                bytes: metadata.len(),
            })
        });
        let mut kept: Vec<Kept> = kept.collect();
        kept.sort_by_key(|kept| std::cmp::Reverse(kept.written));
        Ok(kept)
    }

    /// Deletes reports beyond the limits. Touches no file that netcheck did not write.
    fn prune(&self, mut bytes: u64, now: SystemTime) -> Result<()> {
        for (kept, count) in self.list(SUFFIX)?.into_iter().zip(2..) {
            bytes += kept.bytes;
            let is_old = now.duration_since(kept.written).is_ok_and(|age| age > self.max_age);
            if is_old || bytes > self.max_megabytes.saturating_mul(1 << 20) || count > MOST_FILES {
                let _ = fs::remove_file(kept.path);
            }
        }
        Ok(())
    }
}

fn file_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c), "_")
}
