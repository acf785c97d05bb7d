//! Opens the database, and brings it to today's version.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::History;

const FILE: &str = "history.db";
/// A writer that has waited this long leaves its entry in a file.
const WRITERS_WAIT: Duration = Duration::from_millis(100);
const READERS_WAIT: Duration = Duration::from_secs(5);

/// Migration N brings version N to N + 1. Released ones never change. Times are Unix milliseconds.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started INTEGER NOT NULL, job TEXT, verdict INTEGER NOT NULL,
        delay_ms INTEGER, action TEXT, hostlist TEXT NOT NULL, summary TEXT NOT NULL, file TEXT,
        extra_nanos INTEGER NOT NULL DEFAULT 0

    );
    CREATE INDEX runs_by_time ON runs (started, job, verdict, delay_ms, action);
    CREATE INDEX runs_by_job ON runs (job);
    CREATE UNIQUE INDEX runs_by_file ON runs (file) WHERE file IS NOT NULL;
    CREATE TABLE incidents (
        id INTEGER PRIMARY KEY, place TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER,
        is_watched INTEGER NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX incidents_by_end ON incidents (end);
    CREATE TABLE drains (node TEXT PRIMARY KEY, file TEXT NOT NULL);
    CREATE TABLE watches (start INTEGER PRIMARY KEY, end INTEGER NOT NULL);
    CREATE TABLE cables (node TEXT, interface TEXT, switch TEXT, port TEXT, PRIMARY KEY (node, \
                                interface));
    CREATE TABLE fabric (id INTEGER PRIMARY KEY CHECK (id = 0), map TEXT NOT NULL);
"];

pub fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

pub fn time(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, 253_402_300_799_000) as u64)
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

fn version(database: &Connection) -> Result<usize> {
    let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version as usize <= MIGRATIONS.len(), "a newer netcheck wrote it: upgrade netcheck");
    Ok(version as usize)
}

pub fn migrate(database: &Connection) -> Result<()> {
    for (migration, next) in MIGRATIONS.iter().zip(1..).skip(version(database)?) {
        database.execute_batch(migration)?;
        database.pragma_update(None, "user_version", next)?;
    }
    Ok(())
}

impl History {
    pub(super) fn database(&self) -> PathBuf {
        self.dir.join(FILE)
    }

    fn open(&self, wait: Duration) -> Result<Connection> {
        // Root may be working in SlurmUser's folder, so it follows no link there.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_NOFOLLOW
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(self.dir.canonicalize()?.join(FILE), flags)?;
        database.busy_timeout(wait)?;
        Ok(database)
    }

    /// `None` if there is nothing to read yet. It creates nothing.
    pub(super) fn reader(&self, is_patient: bool) -> Result<Option<Connection>> {
        if !self.database().exists() {
            return Ok(None);
        }
        let database = self.open(if is_patient { READERS_WAIT } else { WRITERS_WAIT })?;
        Ok((version(&database)? > 0).then_some(database))
    }

    /// Does `work` in one transaction. A damaged database is set aside, and a new one begun.
    pub(super) fn update<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let attempt = || {
            super::make_folder(&self.dir)?;
            // Closing any descriptor of the file would drop SQLite's locks, so this comes first.
            let (file, folder) = (
                File::options()
                    .create(true)
                    .append(true)
                    .mode(0o644)
                    .custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32)
                    .open(self.database())?,
                self.dir.metadata()?,
            );
            if file.metadata()?.nlink() == 1 {
                let _ = fchown(&file, Some(folder.uid()), Some(folder.gid()));
            }
            drop(file);
            let mut database = self.open(WRITERS_WAIT)?;
            database.pragma_update(None, "synchronous", "NORMAL")?;
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            migrate(&transaction)?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        let outcome = attempt().or_else(|error| {
            if !is_damage(&error) {
                return Err(error);
            }
            std::fs::rename(
                self.database(),
                self.dir.join(format!("{FILE}.damaged-{}", millis(SystemTime::now()))),
            )?;
            attempt()
        });
        outcome.with_context(|| format!("cannot write {}", self.database().display()))
    }
}
