//! Reads a saved report back, whichever release wrote it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{SCHEMA, migrate};
use crate::model::Record;

/// A check of 10,000 nodes on eight networks writes about a quarter of it.
const MAX_BYTES: u64 = 1 << 30;

/// The keys that every release writes.
#[derive(Deserialize)]
struct Envelope<'a> {
    schema: Option<u64>,
    netcheck_version: Option<String>,
    /// Release 0.1.0 wrote none.
    measurements_version: Option<u64>,
    summary: Option<String>,
    #[serde(borrow)]
    measurements: Option<&'a RawValue>,
}

pub fn read(path: &Path) -> Result<Record> {
    parse(&crate::files::read_text(path, MAX_BYTES)?).with_context(|| path.display().to_string())
}

/// Some of the report's conclusions, as they were saved. Those of a later release are read too.
pub fn read_conclusions<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = crate::files::read_text(path, MAX_BYTES)?;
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
    // A table that was passed over could turn a fail into a pass.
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

    /// For measurements that cannot be read, such as those with a kind of finding that a later release added.
    fn complaint(&self) -> String {
        let numbers = |version: &str| -> Vec<u64> {
            version.split('.').map_while(|it| it.parse().ok()).collect()
        };
        let is_newer = self.netcheck_version.as_deref().map(numbers)
            > Some(numbers(env!("CARGO_PKG_VERSION")));
        if is_newer { self.upgrade() } else { "its measurements are damaged".into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Kind;
    use crate::report::Report;

    /// The kinds of finding in the fixture, once its measurements are edited.
    fn kinds(edit: impl FnOnce(&mut Value)) -> Vec<Kind> {
        let fixture = include_str!("../../../tests/fixtures/bde142d/congestion.json");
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

    const RELEASED: [&str; 6] = [
        include_str!("../../../tests/fixtures/bde142d/congestion.json"),
        include_str!("../../../tests/fixtures/bde142d/faults.json"),
        include_str!("../../../tests/fixtures/bde142d/firewall.json"),
        include_str!("../../../tests/fixtures/abbc2aa/faults.json"),
        include_str!("../../../tests/fixtures/abbc2aa/firewall.json"),
        include_str!("../../../tests/fixtures/abbc2aa/rdma.json"),
    ];

    /// The numbers and strings in a value, in order of their text, whatever their keys.
    fn leaves(value: &Value) -> Vec<String> {
        let mut all = match value {
            Value::Object(fields) => fields
                .iter()
                .filter(|(key, _)| *key != "calls")
                .flat_map(|(_, it)| leaves(it))
                .collect(),
            Value::Array(items) => items.iter().flat_map(leaves).collect(),
            Value::Null | Value::Bool(_) => Vec::new(),
            leaf => vec![leaf.to_string().replace("host-glance", "host-timing-brief")],
        };
        all.sort_unstable();
        all.dedup();
        all
    }

    #[test]
    fn a_released_report_keeps_its_conclusions_and_every_measurement() {
        for text in RELEASED {
            let (saved, report): (Value, _) =
                (serde_json::from_str(text).unwrap(), Report::new(parse(text).unwrap()));
            let again = crate::report::json::render(&report).unwrap();
            assert_eq!(parse(&again).unwrap(), report.record);
            let again: Value = serde_json::from_str(&again).unwrap();
            let places = |it: &Value| -> Vec<_> {
                let raised =
                    it["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "info");
                raised
                    .map(|it| {
                        ["kind", "severity", "network", "nodes", "switches"]
                            .map(|key| it[key].clone())
                    })
                    .collect()
            };
            assert_eq!(places(&again), places(&saved));
            for key in ["verdict", "drain", "unreachable_pairs", "asymmetry", "started"] {
                assert_eq!(again[key], saved[key], "{key}");
            }
            let kept = leaves(&again["measurements"]);
            let mut lost = leaves(&saved["measurements"]);
            lost.retain(|leaf| kept.binary_search(leaf).is_err());
            assert_eq!(lost, [""; 0]);
        }
    }

    #[test]
    fn hardware_that_was_saved_beside_the_inventory_is_now_in_it() {
        let record = parse(RELEASED[3]).unwrap();
        let inventory = &record.hosts[0].agent.as_ref().unwrap().inventory;
        assert_eq!(inventory.product.as_deref(), Some("R650"));
        assert_eq!(inventory.rdma_ports[0].adapter.firmware, "28.39.1002");
    }

    #[test]
    fn what_a_later_release_wrote_is_refused_as_newer_and_never_read_in_part() {
        let current =
            crate::report::json::render(&Report::new(parse(RELEASED[3]).unwrap())).unwrap();
        let edits: [fn(&mut Value); 5] = [
            |it| it["schema"] = json!(2),
            |it| it["measurements_version"] = json!(Record::VERSION + 1),
            |it| it["measurements"]["gpu_links"] = json!([{"host": 0, "up": false}]),
            |it| it["measurements"]["hosts"][0]["agent"]["inventory"]["gpus"] = json!(7),
            |it| {
                it["netcheck_version"] = json!("0.10.0");
                it["measurements"]["rechecks"][0]["kind"] = json!("gpu-link");
            },
        ];
        for text in [current.as_str(), RELEASED[3]] {
            for edit in edits {
                let mut saved = serde_json::from_str(text).unwrap();
                edit(&mut saved);
                let error = parse(&saved.to_string()).unwrap_err().to_string();
                assert!(error.contains("newer") && error.contains("upgrade netcheck"), "{error}");
            }
        }
    }
}
