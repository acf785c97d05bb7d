//! The report files, and which of them give way to a new one.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use netcheck_report::{Report, json};

use super::History;

/// Capped because every prolog lists the folder, which must stay quick.
const MOST_FILES: usize = 10_000;
pub const SUFFIX: &str = ".netcheck.json";
/// A longer gap between two reports ages the older ones by only this much: the clock may be wrong.
const LONGEST_GAP: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct Kept {
    pub path: PathBuf,
    pub name: String,
    pub written: SystemTime,
    bytes: u64,
}

/// What the database knows of the files.
#[derive(Default)]
pub struct Worth {
    pub passes: HashSet<String>,
    /// The reports behind drains that still stand.
    pub evidence: HashSet<String>,
}

impl History {
    /// Writes a report as `LABEL.TIME.netcheck.json`, after making room for it.
    pub(super) fn write_report(&self, label: &str, report: &Report) -> Result<PathBuf> {
        let text = json::render(report)?;
        super::make_folder(&self.dir)?;
        let time =
            humantime::format_rfc3339_millis(report.started).to_string().replace([':', '-'], "");
        let path = self.dir.join(format!("{}.{time}{SUFFIX}", super::file_name(label)));
        // Without the database, the evidence for a drain cannot be told from the rest.
        let mut spare = match self.worth() {
            Ok(worth) => self.prune(&worth, text.len() as u64, SystemTime::now())?,
            Err(_) => Vec::new(),
        };
        let write = || crate::files::replace(&path, 0o644, text.as_bytes());
        let mut outcome = write();
        let free =
            rustix::fs::statvfs(&self.dir).map_or(0, |it| it.f_bavail.saturating_mul(it.f_frsize));
        let can_help =
            free.saturating_add(spare.iter().map(|it| it.bytes).sum()) >= text.len() as u64;
        while can_help
            && outcome.as_ref().is_err_and(crate::files::is_out_of_room)
            && let Some(next) = spare.pop()
        {
            let _ = fs::remove_file(next.path);
            outcome = write();
        }
        outcome.map(|()| path)
    }

    /// The files whose names end in `suffix`, the newest first.
    pub fn list(&self, suffix: &str) -> Result<Vec<Kept>> {
        let entries = fs::read_dir(&self.dir)
            .with_context(|| format!("cannot read {}", self.dir.display()))?;
        // Another prolog may prune a file at any moment.
        let kept = entries.flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok().filter(|it| it.ends_with(suffix))?;
            let metadata = entry.metadata().ok()?;
            Some(Kept {
                path: entry.path(),
                name,
                written: metadata.modified().ok()?,
                bytes: metadata.len(),
            })
        });
        let mut kept: Vec<Kept> = kept.collect();
        kept.sort_by_key(|kept| std::cmp::Reverse(kept.written));
        Ok(kept)
    }

    /// Deletes reports beyond the limits, and returns the others that could go, the first to go last.
    /// It touches no file that netcheck did not write.
    pub(super) fn prune(
        &self,
        worth: &Worth,
        new_bytes: u64,
        now: SystemTime,
    ) -> Result<Vec<Kept>> {
        let remove = |path: &Path| drop(fs::remove_file(path));
        let limit = self.max_megabytes.saturating_mul(1 << 20);
        let (mut spare, mut age, mut later) = (self.list(SUFFIX)?, Duration::ZERO, now);
        spare.retain(|it| {
            age += later.duration_since(it.written).unwrap_or_default().min(LONGEST_GAP);
            later = later.min(it.written);
            let is_evidence = worth.evidence.contains(&it.name);
            if age > self.max_age && !is_evidence {
                remove(&it.path);
            }
            age <= self.max_age && !is_evidence
        });
        // One huge report must not push out all the others: it counts for little, and goes early.
        spare.sort_by_key(|it| (worth.passes.contains(&it.name), it.bytes > limit / 4));
        let mut bytes = new_bytes.min(limit / 4) + spare.iter().map(|it| it.bytes).sum::<u64>();
        while (bytes > limit || spare.len() >= MOST_FILES)
            && let Some(next) = spare.pop()
        {
            bytes -= next.bytes;
            remove(&next.path);
        }
        Ok(spare)
    }
}
