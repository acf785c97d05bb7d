//! What a watch puts into the history.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_report::Report;
use netcheck_report::timeline::{Change, News};
use netcheck_slurm::Site;
use netcheck_store::history::{Entry, History};

use crate::commands::output;

/// How often the history is told that the watch still runs.
pub const BEAT: Duration = Duration::from_secs(60);
const SLURM_WAIT: Duration = Duration::from_millis(300);

pub struct Keeper {
    pub history: History,
    began: SystemTime,
    last_beat: Option<Instant>,
    has_complained: bool,
}

impl Keeper {
    pub fn new(history: History, began: SystemTime) -> Self {
        Self { history, began, last_beat: None, has_complained: false }
    }

    pub fn beat(&mut self) {
        if self.last_beat.is_none_or(|it| it.elapsed() >= BEAT) {
            self.last_beat = Some(Instant::now());
            let _ = self.history.still_watching(self.began);
        }
    }

    /// The report's findings include the drops between checks, which its verdict does not know of.
    pub fn keep(&mut self, report: &Report) -> Option<PathBuf> {
        let mut entry = Entry { is_watched: true, ..Entry::of(report) };
        if let Some(worst) = report.findings.iter().max_by_key(|it| it.severity)
            && report.verdict == Verdict::Pass
            && Verdict::worst([worst.severity]) != Verdict::Pass
        {
            (entry.run.verdict, entry.run.summary) =
                (Verdict::worst([worst.severity]), worst.summary.clone());
        }
        let kept = self.history.keep("watch", report, entry);
        if let Err(error) = &kept
            && !std::mem::replace(&mut self.has_complained, true)
        {
            output::complain(&format!(
                "reports are not kept: {error:#}; name another folder with --history"
            ));
        }
        kept.ok()
    }

    /// Notes each change, with the jobs that are on its nodes: a site without accounting soon forgets them.
    pub async fn mark(&self, news: &News, site: impl FnOnce() -> Result<Site> + Send + 'static) {
        if news.changes.is_empty() {
            return;
        }
        let running = move || {
            let site = site().ok().filter(|it| it.path.is_some())?;
            site.client(SLURM_WAIT).remembered().ok()
        };
        let mut jobs =
            tokio::task::spawn_blocking(running).await.ok().flatten().unwrap_or_default();
        jobs.retain(|it| it.end.is_none());
        for (change, incident) in &news.changes {
            let (finding, episode, stands) =
                (&incident.finding, incident.latest(), *change != Change::Cleared);
            let is_involved = |node: &String| {
                finding.nodes.contains(node) || finding.pairs.iter().any(|it| it.contains(node))
            };
            let met: Vec<String> = jobs
                .iter()
                .filter(|it| it.nodes.iter().any(is_involved))
                .map(|it| it.id.clone())
                .collect();
            let _ = self.history.mark(
                finding,
                if stands { episode.from } else { episode.to },
                stands,
                &met,
            );
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.last_beat = None;
        self.beat();
    }
}
