//! Reads the history. It writes nothing: what the database lacks is added to a copy in memory.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use netcheck_core::model::Verdict;
use netcheck_core::model::statistics::quantile;
use netcheck_proto::hostlist;
use netcheck_report::history::{Action, Incident, Past, Run, Step, Summary};
use rusqlite::{Connection, params};

use super::database::{is_damage, migrate, millis, time};
use super::{History, runs};

/// The most runs that are listed. All are counted.
const LISTED: usize = 10_000;
const VERDICTS: [Verdict; 4] = [Verdict::Pass, Verdict::Warn, Verdict::Fail, Verdict::Incomplete];

#[derive(Clone, Default)]
pub struct Query {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
    /// Narrows the runs, and not the incidents.
    pub job: Option<String>,
    /// Empty for all.
    pub nodes: HashSet<String>,
}

impl Query {
    fn span(&self) -> (i64, i64) {
        (self.since.map_or(0, millis), self.until.map_or(i64::MAX, millis))
    }
}

impl History {
    pub fn read(&self, query: &Query) -> Result<Past> {
        self.list(".json")?;
        match self.reader(true).and_then(|database| self.read_from(database, query)) {
            Err(error) if is_damage(&error) => {
                let mut past = self.read_from(None, query)?;
                past.notes.push(format!(
                    "{} is damaged, so only the report files were read; the next check sets it \
                     aside.",
                    self.database().display()
                ));
                Ok(past)
            }
            past => past.with_context(|| format!("cannot read {}", self.database().display())),
        }
    }

    fn read_from(&self, database: Option<Connection>, query: &Query) -> Result<Past> {
        let backlog = self.backlog(database.as_ref(), self.list(".json")?, None)?;
        let database = match database {
            Some(database) if backlog.entries.is_empty() => database,
            stored => {
                let mut copy = Connection::open_in_memory()?;
                if let Some(stored) = stored {
                    rusqlite::backup::Backup::new(&stored, &mut copy)?.run_to_completion(
                        i32::MAX,
                        Duration::ZERO,
                        None,
                    )?;
                }
                migrate(&copy)?;
                backlog.entries.iter().try_for_each(|entry| runs::insert(&copy, entry))?;
                copy
            }
        };
        database.execute_batch("BEGIN")?;
        let mut past = Past {
            incidents: incidents(&database, query)?,
            notes: backlog.notes,
            ..Default::default()
        };
        let ids = tally(&database, query, &mut past)?;
        for id in &ids[ids.len().saturating_sub(LISTED)..] {
            past.runs.push(self.run(&database, *id)?);
        }
        let watched = "SELECT total(min(end, ?2) - max(start, ?1) + 1000) / 1000 FROM watches \
                       WHERE start <= ?2 AND end + 60000 >= ?1";
        past.summary.watched_seconds =
            database.query_row(watched, query.span(), |row| row.get::<_, f64>(0))?.abs().ceil()
                as u64;
        Ok(past)
    }

    fn run(&self, database: &Connection, id: i64) -> Result<Run> {
        let mut query = database.prepare_cached(
            "SELECT started, job, verdict, delay_ms, action, hostlist, summary, file, extra_nanos \
             FROM runs WHERE id = ?",
        )?;
        Ok(query.query_row([id], |row| {
            Ok(Run {
                started: time(row.get(0)?) + Duration::from_nanos(row.get::<_, u32>(8)?.into()),
                job: row.get(1)?,
                verdict: VERDICTS[usize::from(row.get::<_, u8>(2)?).min(3)],
                delay_ms: row.get(3)?,
                action: row
                    .get::<_, Option<String>>(4)?
                    .and_then(|it| serde_json::from_str(&it).ok()),
                hostlist: row.get(5)?,
                summary: row.get(6)?,
                file: row
                    .get::<_, Option<String>>(7)?
                    .map(|name| self.dir.join(name).display().to_string())
                    .unwrap_or_default(),
            })
        })?)
    }

    /// The nodes that were last checked for a job.
    pub fn nodes_of_job(&self, id: &str) -> Vec<String> {
        let runs = self
            .read(&Query { job: Some(id.into()), ..Default::default() })
            .unwrap_or_default()
            .runs;
        runs.last().and_then(|run| hostlist::expand(&run.hostlist).ok()).unwrap_or_default()
    }
}

fn incidents(database: &Connection, query: &Query) -> Result<Vec<Incident>> {
    let mut select = database.prepare(
        "SELECT body FROM incidents WHERE (end IS NULL OR end >= ?) AND start <= ? ORDER BY start",
    )?;
    let mut all: Vec<Incident> = select
        .query_and_then(query.span(), |row| {
            anyhow::Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
        })?
        .collect::<Result<_>>()?;
    all.retain(|it| {
        query.nodes.is_empty()
            || it.involved().next().is_none()
            || it.involved().any(|node| query.nodes.contains(node))
    });
    Ok(all)
}

/// Sums up the runs that are asked for, and returns their ids, the oldest first.
fn tally(database: &Connection, query: &Query, past: &mut Past) -> Result<Vec<i64>> {
    // Without the hostlist, the index has all that is needed.
    let (hostlist, of_job) = (
        if query.nodes.is_empty() { "''" } else { "hostlist" },
        if query.job.is_some() { "job = ?3" } else { "?3 IS NULL" },
    );
    let mut select = database.prepare(&format!(
        "SELECT id, job, verdict, delay_ms, action, {hostlist} FROM runs WHERE started >= ?1 AND \
         started < ?2 AND {of_job} ORDER BY started"
    ))?;
    let mut rows = select.query(params![query.span().0, query.span().1, query.job])?;
    let (mut ids, mut delays, mut jobs, mut wanted) =
        (Vec::new(), Vec::new(), Vec::new(), HashMap::<String, bool>::new());
    let (mut actions, hasher) = (Vec::new(), std::hash::RandomState::new());
    while let Some(row) = rows.next()? {
        let has_node = |list: &String| {
            hostlist::expand(list).unwrap_or_default().iter().any(|node| query.nodes.contains(node))
        };
        if !query.nodes.is_empty() && !*wanted.entry(row.get(5)?).or_insert_with_key(has_node) {
            continue;
        }
        let (id, job, verdict): (i64, _, u8) =
            (row.get(0)?, row.get_ref(1)?.as_str_or_null()?, row.get(2)?);
        ids.push(id);
        past.runs_not_passed += usize::from(verdict != Verdict::Pass.exit_status());
        delays.extend(row.get::<_, Option<u32>>(3)?);
        jobs.extend(job.map(|job| {
            (
                std::hash::BuildHasher::hash_one(&hasher, job),
                verdict == Verdict::Incomplete.exit_status(),
                id,
            )
        }));
        if let Some(action) = row.get_ref(4)?.as_str_or_null()? {
            actions.push((job.map(String::from), serde_json::from_str(action)?));
        }
    }
    // A job was checked if any of its runs was complete.
    jobs.sort_unstable();
    jobs.dedup_by_key(|(job, ..)| *job);
    let summary = &mut past.summary;
    for (.., id) in jobs.iter().filter(|(_, is_unchecked, _)| *is_unchecked) {
        summary.unchecked += 1;
        *summary
            .unchecked_because
            .entry(
                database
                    .prepare_cached("SELECT summary FROM runs WHERE id = ?")?
                    .query_row([id], |row| row.get(0))?,
            )
            .or_default() += 1;
    }
    (summary.jobs, summary.longest_delay_ms) = (jobs.len(), delays.iter().copied().max());
    summary.median_delay_ms = quantile(&mut delays, 0.5);
    count_actions(actions, summary);
    past.runs_total = ids.len();
    Ok(ids)
}

fn count_actions(actions: Vec<(Option<String>, Action)>, summary: &mut Summary) {
    let mut counted = HashSet::new();
    for (job, Action { step, nodes, is_enforced }) in actions {
        let (stops, steers, drains) = if is_enforced {
            (&mut summary.stopped, &mut summary.steered, &mut summary.drained)
        } else {
            (&mut summary.would_stop, &mut summary.would_steer, &mut summary.would_drain)
        };
        let is_new = usize::from(job.is_some() && counted.insert((job.clone(), is_enforced)));
        match step {
            Step::Drain => {
                *stops += is_new;
                drains.extend(nodes);
            }
            Step::Steer => *steers += is_new,
            Step::Resume => {}
        }
        summary.outcomes.extend(job.filter(|_| !is_enforced).map(|job| (job, None)));
    }
}
