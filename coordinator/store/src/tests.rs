//! Saved reports: those of each release, hostile ones, and those of a later release.

use netcheck_core::model::testing::{Check, port};
use netcheck_core::model::{HostId, Kind, Record, Verdict};
use netcheck_report::Report;
use serde_json::{Value, json};

use crate::saved::parse;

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
        let again = netcheck_report::json::render(&report).unwrap();
        assert_eq!(parse(&again).unwrap(), report.record);
        let again: Value = serde_json::from_str(&again).unwrap();
        let places = |it: &Value| -> Vec<_> {
            let raised =
                it["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "info");
            raised
                .map(|it| {
                    ["kind", "severity", "network", "nodes", "switches"].map(|key| it[key].clone())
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
    let inventory = &record.hosts[HostId(0)].agent.as_ref().unwrap().inventory;
    assert_eq!(inventory.product.as_deref(), Some("R650"));
    assert_eq!(inventory.rdma_ports[0].adapter.firmware, "28.39.1002");
}

#[test]
fn what_a_later_release_wrote_is_refused_as_newer_and_never_read_in_part() {
    let current = netcheck_report::json::render(&Report::new(parse(RELEASED[3]).unwrap())).unwrap();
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

fn dead_port() -> Check {
    Check::three_racks().cut(port(5)).rechecked(5, Kind::Unreachable)
}

fn save(check: &Check) -> Value {
    serde_json::from_str(
        &netcheck_report::json::render(&Report::new(check.record.clone())).unwrap(),
    )
    .unwrap()
}

fn read_back(saved: &Value) -> Report {
    Report::new(parse(&saved.to_string()).unwrap())
}

#[test]
fn an_unconfirmed_report_is_still_unconfirmed_when_read_back() {
    let mut check = dead_port();
    assert_eq!(read_back(&save(&check)).drain, ["n5"]);
    check.record.unconfirmed = Some("no peer answered".into());
    let again = read_back(&save(&check));
    assert_eq!((again.verdict, again.drain.len()), (Verdict::Incomplete, 0));
    assert!(again.summary.ends_with(" (not confirmed: no peer answered)"), "{}", again.summary);
}

#[test]
fn the_first_releases_unconfirmed_report_is_known_by_its_headline() {
    let mut saved = save(&dead_port());
    saved["measurements_version"] = Value::Null;
    for key in ["timed", "connected_ms", "rechecks", "unconfirmed"] {
        saved["measurements"].as_object_mut().unwrap().remove(key).unwrap();
    }
    assert_eq!(read_back(&saved).drain, ["n5"]);
    let headline =
        format!("{} (not confirmed: no peer (of 2))", saved["summary"].as_str().unwrap());
    saved["summary"] = json!(headline);
    let again = read_back(&saved);
    assert_eq!((again.verdict, again.drain.len()), (Verdict::Incomplete, 0));
    assert_eq!(again.summary, headline);
}
