//! A saved report, diagnosed again and shown in every format.

#![no_main]

use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use netcheck_report::Report;
use netcheck_report::diff::Diff;
use netcheck_report::html;
use netcheck_report::json;
use netcheck_report::prometheus;
use netcheck_report::text;
use netcheck_store::saved;
use serde_json::{Value, json};

static FIXTURE: std::sync::LazyLock<Report> = std::sync::LazyLock::new(|| {
    Report::new(
        saved::parse(include_str!("../../../tests/fixtures/bde142d/congestion.json")).unwrap(),
    )
});

fuzz_target!(|saved: &str| {
    let Ok(record) = saved::parse(saved) else { return };
    let report = Report::new(record);
    text::render(&report, text::Options { width: Some(40), verbose: false });
    text::render(&report, text::Options { width: None, verbose: true });
    html::render(&report);
    prometheus::metrics(&report).render();
    json::render(&report).unwrap();
    for diff in [Diff::new(&FIXTURE, &report), Diff::new(&report, &FIXTURE)] {
        diff.text(None);
        diff.json().unwrap();
    }
});

// Changed bytes are seldom still JSON, so most mutations change values instead.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if rng.u8(..10) > 0
        && let Ok(mut whole) = serde_json::from_slice::<Value>(&data[..size])
        && let Some(measurements) = whole.get_mut("measurements")
    {
        if rng.u8(..8) == 0 {
            add_faults(measurements);
        }
        (0..rng.u8(1..=4)).for_each(|_| mutate(measurements, &mut rng));
        let text = json!({"schema": 1, "measurements": measurements}).to_string();
        if text.len() <= max_size {
            data[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    fuzzer_mutate(data, size, max_size)
});

/// The fixture has no ramps and no cut bursts, and [`mutate`] cannot invent them.
fn add_faults(measurements: &mut Value) {
    let Value::Object(fields) = measurements else { return };
    let step = |sent: u32, received: u32| {
        json!({
            "per_second": 2 * sent, "sent": sent, "elapsed_us": 500_000,
            "received": received, "controls_received": sent, "first_lost": received / 2,
        })
    };
    let steps = [step(50, 50), step(200, 120), step(400, 130)];
    let burst = json!({
        "net": 0, "from": 0, "arp": true, "targets": [1, 2, 3, 4], "missed": [0, 1, 2, 3],
        "controls_missed": 0, "strangers": [],
    });
    fields.insert("ramps".into(), json!([{"net": 0, "from": 0, "to": 1, "steps": steps}]));
    fields.insert("bursts".into(), json!([burst, burst]));
}

/// Changes one thing somewhere below `value`, and keeps its type.
fn mutate(value: &mut Value, rng: &mut Rng) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let place = rng.usize(..fields.len());
            mutate(fields.values_mut().nth(place).unwrap(), rng);
        }
        Value::Array(items) if !items.is_empty() => {
            let place = rng.usize(..items.len());
            match rng.u8(..16) {
                0 => items.truncate(place),
                1 => drop(items.remove(place)),
                2 => items.push(items[place].clone()),
                3..=6 => {
                    // The same change to every item, for sums that overflow and medians that move.
                    let seed = rng.u64(..);
                    items.iter_mut().for_each(|item| mutate(item, &mut Rng::with_seed(seed)));
                }
                _ => mutate(&mut items[place], rng),
            }
        }
        Value::Number(number) if number.is_f64() => {
            *value = json!(rng.choice([0.0, -1.0, 1e-300, 0.5, 100.0, 1e300]));
        }
        Value::Number(_) => {
            let edge = u64::MAX >> rng.choice([0, 1, 32, 33, 48, 56]).unwrap();
            *value = match rng.u8(..8) {
                0 => json!(rng.choice([-1, i64::MIN])),
                1..=3 => json!(edge),
                _ => json!(rng.choice([0, rng.clone().u64(..9), rng.clone().u64(..=edge)])),
            };
        }
        Value::String(text) => {
            let odd = ["", "é[1-\n", "0s", "500000000000y", "0.0.0.0/0", "9999-12-31T23:59:59Z"];
            *text = rng.choice(odd).unwrap().into();
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::Null => *value = json!(rng.u8(..4)),
        _ => {}
    }
}
