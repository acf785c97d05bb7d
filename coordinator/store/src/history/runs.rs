//! Enters runs, and takes in the files that the database does not know yet.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_proto::hostlist;
use netcheck_report::history::{Run, Step};
use netcheck_report::{Finding, Report};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::History;
use super::database::{millis, time};
use super::incidents::{self, Seen};
use super::reports::{Kept, SUFFIX, Worth};
use crate::saved;

/// Ends the name of an entry that the database could not take.
const WAITING: &str = ".waiting";
/// How long a writer spends on files that are not in the database.
const CATCHING_UP: Duration = Duration::from_millis(50);
/// A year of a busy site's runs, twice over.
const MOST_RUNS: i64 = 2_000_000;

/// A run with its findings. A report of any release can be read as one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub run: Run,
    pub findings: Vec<Seen>,
    #[serde(default)]
    pub drain: Vec<String>,
    /// A watch keeps looking, so it alone says when its incidents end.
    #[serde(default)]
    pub is_watched: bool,
}

impl Entry {
    pub fn of(report: &Report) -> Self {
        let run = Run {
            file: String::new(),
            started: report.started,
            job: report.job.clone(),
            hostlist: report.hostlist.clone(),
            verdict: report.verdict,
            summary: report.summary.clone(),
            delay_ms: None,
            action: None,
        };
        Self {
            run,
            findings: report.findings.iter().map(Seen::of).collect(),
            drain: Vec::new(),
            is_watched: false,
        }
    }

    /// A watch's run, with the faults that stand by its account.
    pub fn of_watch<'a>(report: &Report, standing: impl Iterator<Item = &'a Finding>) -> Self {
        Self { findings: standing.map(Seen::of).collect(), is_watched: true, ..Self::of(report) }
    }

    pub fn unchecked(job: String, hostlist: String, why: String, waited: Duration) -> Self {
        let run = Run {
            file: String::new(),
            started: SystemTime::now() - waited,
            job: Some(job),
            hostlist,
            verdict: Verdict::Incomplete,
            summary: why,
            delay_ms: Some(waited.as_millis() as u32),
            action: None,
        };
        Self { run, findings: Vec::new(), drain: Vec::new(), is_watched: false }
    }
}

/// What is in the folder and not in the database.
#[derive(Default)]
pub struct Backlog {
    pub entries: Vec<Entry>,
    pub waiting: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl History {
    /// Keeps the report as a file and the run in the database. Fails only if the file is not kept.
    pub fn keep(&self, label: &str, report: &Report, mut entry: Entry) -> Result<PathBuf> {
        let path = self.write_report(label, report);
        entry.run.file =
            path.iter().filter_map(|it| it.file_name()).map(|it| it.to_string_lossy()).collect();
        let _ = self.enter_with(&entry, |database| super::cabling::note(database, &report.record));
        path
    }

    pub fn enter(&self, entry: &Entry) -> Result<()> {
        self.enter_with(entry, |_| Ok(()))
    }

    fn enter_with(&self, entry: &Entry, also: impl Fn(&Connection) -> Result<()>) -> Result<()> {
        let until = Instant::now() + CATCHING_UP;
        let entered = self.update(|database| {
            let mut files = self.list(SUFFIX)?;
            let present: HashSet<&String> = files.iter().map(|it| &it.name).collect();
            for gone in known_files(database)?.iter().filter(|it| !present.contains(it)) {
                database.execute("UPDATE runs SET file = NULL WHERE file = ?", [gone])?;
            }
            // A report that is this fresh is about to be entered by its own writer.
            files.retain(|it| {
                it.name != entry.run.file
                    && !it.written.elapsed().is_ok_and(|age| age.as_secs() < 10)
            });
            let backlog = self.backlog(Some(database), files, Some(until))?;
            backlog.entries.iter().chain([entry]).try_for_each(|it| insert(database, it))?;
            also(database)?;
            Ok(backlog.waiting)
        });
        match entered {
            Ok(waiting) => {
                waiting.iter().for_each(|path| drop(std::fs::remove_file(path)));
                Ok(())
            }
            Err(_) => crate::files::replace(
                &self.dir.join(format!(
                    ".{}-{}{WAITING}",
                    millis(entry.run.started),
                    std::process::id()
                )),
                0o644,
                &serde_json::to_vec(entry)?,
            ),
        }
    }

    /// Reads the waiting entries and the unknown ones among `files`, the oldest first.
    pub(super) fn backlog(
        &self,
        database: Option<&Connection>,
        files: Vec<Kept>,
        until: Option<Instant>,
    ) -> Result<Backlog> {
        let (mut known, mut backlog) =
            (database.map(known_files).transpose()?.unwrap_or_default(), Backlog::default());
        let has_time = |_: &Kept| until.is_none_or(|until| Instant::now() < until);
        for kept in self.list(WAITING)?.into_iter().rev().take_while(has_time) {
            let entry = std::fs::read(&kept.path)
                .ok()
                .and_then(|text| serde_json::from_slice::<Entry>(&text).ok());
            backlog.entries.extend(
                entry.filter(|it| it.run.file.is_empty() || known.insert(it.run.file.clone())),
            );
            backlog.waiting.push(kept.path);
        }
        for kept in
            files.into_iter().rev().filter(|it| !known.contains(&it.name)).take_while(has_time)
        {
            match saved::read_conclusions::<Entry>(&kept.path) {
                Ok(entry) => backlog
                    .entries
                    .push(Entry { run: Run { file: kept.name, ..entry.run }, ..entry }),
                Err(error) => backlog.notes.push(format!("Passed over {error:#}.")),
            }
        }
        backlog.entries.sort_by_key(|it| it.run.started);
        Ok(backlog)
    }

    pub(super) fn worth(&self) -> Result<Worth> {
        let Some(database) = self.reader(false)? else { return Ok(Worth::default()) };
        Ok(Worth {
            passes: names(
                &database,
                "SELECT file FROM runs WHERE file IS NOT NULL AND verdict = 0",
            )?,
            evidence: names(&database, "SELECT file FROM drains")?,
        })
    }
}

fn names(database: &Connection, query: &str) -> Result<HashSet<String>> {
    Ok(database.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

fn known_files(database: &Connection) -> Result<HashSet<String>> {
    names(database, "SELECT file FROM runs WHERE file IS NOT NULL")
}

pub fn insert(database: &Connection, entry: &Entry) -> Result<()> {
    let run = &entry.run;
    let (action, file) = (
        run.action.as_ref().map(serde_json::to_string).transpose()?,
        Some(&run.file).filter(|it| !it.is_empty()),
    );
    let added = database
        .prepare_cached("INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            millis(run.started),
            run.job,
            run.verdict.exit_status(),
            run.delay_ms,
            action,
            run.hostlist,
            run.summary,
            file,
            // So that a run's time is its report's, to the digit.
            run.started
                .duration_since(time(millis(run.started)))
                .unwrap_or_default()
                .subsec_nanos()
        ])?;
    if added == 0 {
        return Ok(());
    }
    database
        .prepare_cached("DELETE FROM runs WHERE id <= ? AND file IS NULL")?
        .execute([database.last_insert_rowid() - MOST_RUNS])?;
    let checked: HashSet<String> =
        hostlist::expand(&run.hostlist).unwrap_or_default().into_iter().collect();
    // A node on which a job passes is in service, whoever resumed it.
    let step = |step| {
        run.action
            .iter()
            .filter(move |it| it.step == step && it.is_enforced)
            .flat_map(|it| &it.nodes)
    };
    let is_in_service = |node: &&String| {
        run.job.is_some() && run.verdict == Verdict::Pass && checked.contains(*node)
    };
    let drained = names(database, "SELECT node FROM drains")?;
    for node in drained.iter().filter(is_in_service).chain(step(Step::Resume)) {
        database.execute("DELETE FROM drains WHERE node = ?", [node])?;
    }
    // A report that came without an entry does not say whether its drain was made.
    for (node, file) in step(Step::Drain).chain(&entry.drain).filter_map(|node| Some((node, file?)))
    {
        database.execute("INSERT OR REPLACE INTO drains VALUES (?, ?)", [node, file])?;
    }
    incidents::follow(database, entry, &checked)
}
