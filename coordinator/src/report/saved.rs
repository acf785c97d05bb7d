//! Reads a saved report's measurements back.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::SCHEMA;
use crate::record::Record;

/// A check of 10,000 nodes on eight networks writes about a quarter of it.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Envelope<'a> {
    schema: Option<u64>,
    netcheck_version: Option<String>,
    #[serde(borrow)]
    measurements: Option<&'a RawValue>,
}

pub fn read(path: &Path) -> Result<Record> {
    parse(&crate::files::read_text(path, MAX_BYTES)?).with_context(|| path.display().to_string())
}

/// Some of the report's conclusions, as they were when it was saved.
pub fn read_conclusions<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = crate::files::read_text(path, MAX_BYTES)?;
    let read = || {
        measurements(&text)
            .and_then(|_| serde_json::from_str(unmarked(&text)).context("the report is damaged"))
    };
    read().with_context(|| path.display().to_string())
}

pub fn parse(text: &str) -> Result<Record> {
    let record: Record =
        serde_json::from_str(measurements(text)?.get()).context("its measurements are damaged")?;
    record.check().context("its measurements are damaged")?;
    Ok(record)
}

fn unmarked(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn measurements(text: &str) -> Result<&RawValue> {
    let text = unmarked(text);
    ensure!(
        text.trim_start().starts_with('{'),
        "this is not a netcheck report in JSON; save one with `--save FILE`"
    );
    let envelope: Envelope = match serde_json::from_str(text) {
        Ok(envelope) => envelope,
        Err(error) if error.is_eof() => bail!("the file is cut short, at line {}", error.line()),
        Err(error) => return Err(error).context("the file is damaged, or not netcheck's"),
    };
    let schema =
        envelope.schema.context("this JSON is not a netcheck report: it has no `schema`")?;
    let writer = envelope
        .netcheck_version
        .map_or("a newer netcheck".into(), |version| format!("netcheck {version}"));
    ensure!(
        schema <= SCHEMA.into(),
        "{writer} wrote it in schema {schema}, and this one reads up to {SCHEMA}: upgrade netcheck"
    );
    envelope
        .measurements
        .context("it holds no `measurements`: only the whole report of a check can be read again")
}
