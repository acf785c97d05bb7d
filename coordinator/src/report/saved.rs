//! Reads a saved report's measurements back.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::SCHEMA;
use crate::model::Record;

/// A check of 10,000 nodes on eight networks writes about a quarter of it.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Envelope<'a> {
    schema: Option<u64>,
    netcheck_version: Option<String>,
    summary: Option<String>,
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
    let (measurements, summary) = measurements(text)?;
    let mut record: Record =
        serde_json::from_str(measurements.get()).context("its measurements are damaged")?;
    record.check().context("its measurements are damaged")?;
    if !record.timed && record.unconfirmed.is_none() {
        // The first release kept this nowhere but at the end of its headline.
        let why = summary
            .as_deref()
            .and_then(|it| it.strip_suffix(')')?.rsplit_once(" (not confirmed: "));
        record.unconfirmed = why.map(|(_, why)| why.into());
    }
    Ok(record)
}

fn unmarked(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// With the headline.
fn measurements(text: &str) -> Result<(&RawValue, Option<String>)> {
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
    let measurements = envelope.measurements.context(
        "it holds no `measurements`: only the whole report of a check can be read again",
    )?;
    Ok((measurements, envelope.summary))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Kind;
    use crate::report::Report;

    /// The kinds of finding in the fixture, once its measurements are edited.
    fn kinds(edit: impl FnOnce(&mut Value)) -> Vec<Kind> {
        let fixture = include_str!("../../../tests/fixtures/schema-1.json");
        let mut saved: Value = serde_json::from_str(fixture).unwrap();
        edit(&mut saved["measurements"]);
        let report = Report::new(parse(&saved.to_string()).unwrap());
        report.findings.iter().map(|finding| finding.kind).collect()
    }

    #[test]
    fn a_ramp_of_huge_counts_still_shows_its_limit() {
        for (sent, received) in [(u32::MAX, u32::MAX - (1 << 30)), (40_000_000, 39_000_000)] {
            let step = json!({
                "per_second": u32::MAX, "sent": sent, "elapsed_us": 1,
                "received": received, "controls_received": sent, "first_lost": 0,
            });
            let ramps = json!([{"net": 0, "from": 0, "to": 1, "steps": [step]}]);
            assert!(kinds(|record| record["ramps"] = ramps).contains(&Kind::StormControl));
        }
    }

    #[test]
    fn a_huge_count_of_missed_controls_does_not_wrap_round() {
        let burst = json!({
            "net": 0, "from": 0, "arp": true, "targets": [1, 2, 3, 4], "missed": [0, 1, 2, 3],
            "controls_missed": 1u64 << 63, "strangers": [],
        });
        let found = kinds(|record| record["bursts"] = json!([burst, burst]));
        assert!(!found.contains(&Kind::StormControl));
    }

    #[test]
    fn a_huge_munge_ttl_does_not_overflow() {
        let found = kinds(|record| {
            record["policy"]["thresholds"]["munge_ttl"] = json!("1000000y");
            record["hosts"][0]["agent"]["clock_offset_ms"] = json!(i64::MAX);
        });
        assert!(found.contains(&Kind::ClockSkew));
    }
}
