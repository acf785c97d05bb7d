//! Turns the findings of one run after another into incidents with a start and an end.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use netcheck_core::model::{Severity, Verdict};
use netcheck_core::words;
use netcheck_report::Finding;
use netcheck_report::history::Incident;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::database::millis;
use super::{Entry, History};

/// A watch that has not been heard of for this long has ended.
const WATCH_SILENCE: Duration = Duration::from_secs(300);
const MOST_JOBS: usize = 1000;

/// The little that is needed of a finding, which a later release may have written.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    kind: String,
    severity: Severity,
    network: Option<String>,
    nodes: Vec<String>,
    switches: Vec<String>,
    summary: String,
    #[serde(default)]
    pairs: Vec<[String; 2]>,
    #[serde(default)]
    culprits: Vec<Culprit>,
    evidence: Evidence,
}

#[derive(Clone, Serialize, Deserialize)]
struct Culprit {
    node: String,
    #[serde(default)]
    cables: Vec<netcheck_core::model::SwitchPort>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Evidence {
    drops: Option<u64>,
}

impl Seen {
    pub fn of(it: &Finding) -> Self {
        Self {
            kind: it.kind.to_string(),
            severity: it.severity,
            network: it.network.clone(),
            nodes: it.nodes.clone(),
            switches: it.switches.clone(),
            summary: it.summary.clone(),
            pairs: it.pairs.clone(),
            culprits: it
                .culprits
                .iter()
                .map(|it| Culprit { node: it.node.clone(), cables: it.cables.clone() })
                .collect(),
            evidence: Evidence {
                drops: it.evidence.get("drops").and_then(serde_json::Value::as_u64),
            },
        }
    }

    /// What makes two findings one incident. A cut shows as loss or as flapping while it begins or ends.
    fn place(&self) -> String {
        let kind = if ["loss", "flapping"].contains(&self.kind.as_str()) {
            "unreachable"
        } else {
            &self.kind
        };
        let mut culprits =
            if self.switches.is_empty() { &self.nodes } else { &self.switches }.clone();
        culprits.sort_unstable();
        serde_json::json!([kind, self.network, culprits, self.pairs]).to_string()
    }

    fn begin(&self, start: SystemTime) -> Incident {
        Incident {
            kind: self.kind.clone(),
            severity: self.severity,
            network: self.network.clone(),
            nodes: self.nodes.clone(),
            switches: self.switches.clone(),
            summary: self.summary.clone(),
            pairs: self.pairs.clone(),
            cables: BTreeMap::new(),
            start,
            end: None,
            last_seen: start,
            jobs: Default::default(),
            other_runs: 0,
            drops: 0,
        }
    }
}

struct Row {
    id: Option<i64>,
    is_watched: bool,
    incident: Incident,
}

fn standing(database: &Connection) -> Result<BTreeMap<String, Row>> {
    let mut query = database
        .prepare_cached("SELECT id, place, is_watched, body FROM incidents WHERE end IS NULL")?;
    let rows = query.query_and_then([], |row| {
        anyhow::Ok((
            row.get(1)?,
            Row {
                id: row.get(0)?,
                is_watched: row.get(2)?,
                incident: serde_json::from_str(row.get_ref(3)?.as_str()?)?,
            },
        ))
    })?;
    rows.collect()
}

fn save(database: &Connection, place: &str, Row { id, is_watched, incident }: &Row) -> Result<()> {
    database
        .prepare_cached("INSERT OR REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![
            id,
            place,
            millis(incident.start),
            incident.end.map(millis),
            is_watched,
            serde_json::to_string(incident)?
        ])?;
    Ok(())
}

pub fn follow(database: &Connection, entry: &Entry, checked: &HashSet<String>) -> Result<()> {
    let (run, mut standing, mut done) = (&entry.run, standing(database)?, HashSet::new());
    for seen in
        entry.findings.iter().filter(|it| it.severity > Severity::Info && done.insert(it.place()))
    {
        let mut row = standing.remove(&seen.place()).unwrap_or(Row {
            id: None,
            is_watched: false,
            incident: seen.begin(run.started),
        });
        let it = &mut row.incident;
        if seen.severity > it.severity {
            (it.kind, it.severity, it.summary) =
                (seen.kind.clone(), seen.severity, seen.summary.clone());
        }
        (it.start, it.last_seen, it.drops) = (
            it.start.min(run.started),
            it.last_seen.max(run.started),
            it.drops.max(seen.evidence.drops.unwrap_or(0)),
        );
        it.other_runs += usize::from(run.job.is_none());
        let has_room = it.jobs.len() < MOST_JOBS;
        it.jobs.extend(run.job.clone().filter(|_| has_room));
        let cabled = seen.culprits.iter().filter(|it| !it.cables.is_empty());
        it.cables.extend(cabled.map(|it| {
            (
                it.node.clone(),
                words::list(
                    it.cables.iter().map(|far| format!("{} port {}", far.switch, far.port)),
                ),
            )
        }));
        row.is_watched |= entry.is_watched;
        save(database, &seen.place(), &row)?;
    }
    // A later time than this was written under a wrong clock, or is read under one.
    let horizon = SystemTime::now() + WATCH_SILENCE;
    let watched_until: Option<i64> = database.query_row(
        "SELECT max(end) FROM watches WHERE end <= ?",
        [millis(horizon)],
        |row| row.get(0),
    )?;
    let is_watching = watched_until
        .is_some_and(|end| millis(run.started) < end + WATCH_SILENCE.as_millis() as i64);
    for (place, mut row) in standing.into_iter().filter(|_| run.verdict != Verdict::Incomplete) {
        let (it, involved) = (&row.incident, || row.incident.involved());
        let was_looked_for = match entry.is_watched {
            true => involved().next().is_none() || involved().any(|node| checked.contains(node)),
            false if row.is_watched && is_watching => false,
            false if it.switches.is_empty() => involved().all(|node| checked.contains(node)),
            // Only a job with nodes on both sides crosses an uplink.
            false => (1..checked.len())
                .contains(&it.nodes.iter().filter(|node| checked.contains(*node)).count()),
        };
        if was_looked_for && (run.started > it.last_seen || it.last_seen > horizon) {
            let end = if run.started >= it.start { run.started } else { it.last_seen };
            (row.incident.last_seen, row.incident.end) = (it.last_seen.min(end), Some(end));
            save(database, &place, &row)?;
        }
    }
    Ok(())
}

impl History {
    /// Notes that a watch has seen a fault begin or end at `time`, and these jobs on its nodes.
    pub fn mark(
        &self,
        finding: &Finding,
        time: SystemTime,
        stands: bool,
        jobs: &[String],
    ) -> Result<()> {
        let seen = Seen::of(finding);
        self.update(|database| {
            let new =
                || stands.then(|| Row { id: None, is_watched: true, incident: seen.begin(time) });
            let Some(mut row) = standing(database)?.remove(&seen.place()).or_else(new) else {
                return Ok(());
            };
            if stands {
                row.incident.start = row.incident.start.min(time);
            }
            row.incident.end = (!stands).then_some(time.max(row.incident.start));
            row.incident.jobs.extend(jobs.iter().take(MOST_JOBS).cloned());
            save(database, &seen.place(), &row)
        })
    }

    /// Notes that the watch that began at `start` is still running.
    pub fn still_watching(&self, start: SystemTime) -> Result<()> {
        self.update(|database| {
            Ok(database
                .execute(
                    "INSERT OR REPLACE INTO watches VALUES (?, ?)",
                    [millis(start), millis(SystemTime::now())],
                )
                .map(drop)?)
        })
    }
}
