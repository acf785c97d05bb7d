//! Reads a saved report back, whichever release wrote it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use netcheck_core::model::Record;
use netcheck_report::SCHEMA;
use netcheck_slurm::text_file::read_text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::migrate;

/// A check of 10,000 nodes on eight networks writes about a quarter of this.
const MAX_BYTES: u64 = 1 << 30;

/// The keys that every release writes.
#[derive(Deserialize)]
struct Envelope<'a> {
    schema: Option<u64>,
    netcheck_version: Option<String>,
    /// Absent in reports of release 0.1.0.
    measurements_version: Option<u64>,
    summary: Option<String>,
    #[serde(borrow)]
    measurements: Option<&'a RawValue>,
}

pub fn read(path: &Path) -> Result<Record> {
    parse(&read_text(path, MAX_BYTES)?).with_context(|| path.display().to_string())
}

/// Some of the report's conclusions, as they were saved. Those of a later release are read too.
pub fn read_conclusions<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path, MAX_BYTES)?;
    let read = || {
        let envelope = Envelope::parse(&text)?;
        let conclusions = serde_json::from_str(without_bom(&text)).context("the report is damaged");
        conclusions.or_else(|error| {
            envelope.measurements()?;
            Err(error)
        })
    };
    read().with_context(|| path.display().to_string())
}

pub fn parse(text: &str) -> Result<Record> {
    let envelope = Envelope::parse(text)?;
    let (stored, damaged) = (envelope.measurements()?.get(), || envelope.complaint());
    let migrated = match envelope.version() {
        1 => Some(
            migrate::from_version_1(stored, envelope.summary.as_deref()).with_context(damaged)?,
        ),
        _ => None,
    };
    // Unknown tables are refused, because skipping one could turn a fail into a pass.
    let mut unknown = None;
    let mut json = serde_json::Deserializer::from_str(migrated.as_deref().unwrap_or(stored));
    let record: Record = serde_ignored::deserialize(&mut json, |key| {
        unknown.get_or_insert_with(|| key.to_string());
    })
    .with_context(damaged)?;
    if let Some(key) = unknown {
        bail!(
            "its measurements hold `{}`, which netcheck {} does not know, so a newer release must \
             have written it: upgrade netcheck",
            key.replace("?.", "").chars().take(80).collect::<String>(),
            env!("CARGO_PKG_VERSION")
        );
    }
    record.check().with_context(damaged)?;
    Ok(record)
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

impl<'a> Envelope<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let text = without_bom(text);
        ensure!(
            text.trim_start().starts_with('{'),
            "this is not a netcheck report in JSON; save one with `--save FILE`"
        );
        let envelope: Self = match serde_json::from_str(text) {
            Ok(envelope) => envelope,
            Err(error) if error.is_eof() => {
                bail!("the file is cut short, at line {}", error.line())
            }
            Err(error) => return Err(error).context("the file is damaged, or not netcheck's"),
        };
        envelope.schema.context("this JSON is not a netcheck report: it has no `schema`")?;
        Ok(envelope)
    }

    fn version(&self) -> u64 {
        self.measurements_version.unwrap_or(1)
    }

    fn measurements(&self) -> Result<&'a RawValue> {
        ensure!(
            self.schema <= Some(SCHEMA.into()) && self.version() <= Record::VERSION.into(),
            self.upgrade()
        );
        self.measurements.context(
            "it holds no `measurements`: only the whole report of a check can be read again",
        )
    }

    fn upgrade(&self) -> String {
        let writer = self.netcheck_version.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        format!(
            "a newer netcheck{writer} wrote it, and {} cannot read all of it: upgrade netcheck",
            env!("CARGO_PKG_VERSION")
        )
    }

    /// The error for unreadable measurements, such as those with a later release's kind of finding.
    fn complaint(&self) -> String {
        let numbers = |version: &str| -> Vec<u64> {
            version.split('.').map_while(|it| it.parse().ok()).collect()
        };
        let is_newer = self.netcheck_version.as_deref().map(numbers)
            > Some(numbers(env!("CARGO_PKG_VERSION")));
        if is_newer { self.upgrade() } else { "its measurements are damaged".into() }
    }
}
