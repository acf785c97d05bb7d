//! What a watch puts into the history.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_report::timeline::{Change, News, Timeline};
use netcheck_report::{Finding, Report, history};
use netcheck_slurm::Site;
use netcheck_store::history::{Entry, History};

use crate::commands::output;

/// How often the history is told that the watch still runs.
pub const BEAT: Duration = Duration::from_secs(60);
const MOST_UNMARKED: usize = 1000;
const SLURM_WAIT: Duration = Duration::from_millis(300);

pub struct Keeper {
    pub history: History,
    began: SystemTime,
    last_beat: Option<Instant>,
    has_complained: bool,
    /// The changes that the history could not take yet, in order.
    unmarked: VecDeque<Mark>,
}

struct Mark {
    finding: Finding,
    time: SystemTime,
    stands: bool,
    jobs: Vec<String>,
}

impl Keeper {
    pub fn new(history: History, began: SystemTime) -> Self {
        Self { history, began, last_beat: None, has_complained: false, unmarked: VecDeque::new() }
    }

    pub fn beat(&mut self) {
        if self.last_beat.is_none_or(|it| it.elapsed() >= BEAT) {
            self.last_beat = Some(Instant::now());
            let _ = self.history.still_watching(self.began);
            self.write_marks();
        }
    }

    fn write_marks(&mut self) {
        self.unmarked.drain(..self.unmarked.len().saturating_sub(MOST_UNMARKED));
        while let Some(it) = self.unmarked.front()
            && self.history.mark(&it.finding, it.time, it.stands, &it.jobs).is_ok()
        {
            self.unmarked.pop_front();
        }
    }

    /// The report's findings include the drops between checks, which its verdict does not know of.
    pub fn keep(&mut self, report: &Report, timeline: &Timeline) -> Option<PathBuf> {
        let standing = timeline.incidents().into_iter().filter(|it| it.is_active);
        let mut entry = Entry::of_watch(report, standing.map(|it| &it.finding));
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
    pub async fn mark(
        &mut self,
        news: &News,
        site: impl FnOnce() -> Result<Site> + Send + 'static,
    ) {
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
            let has_met = history::meets(&finding.nodes, &finding.pairs);
            let jobs =
                jobs.iter().filter(|it| has_met(&it.nodes)).map(|it| it.id.clone()).collect();
            let time = if stands { episode.from } else { episode.to };
            self.unmarked.push_back(Mark { finding: finding.clone(), time, stands, jobs });
        }
        self.write_marks();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.last_beat = None;
        self.beat();
    }
}
