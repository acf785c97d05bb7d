//! Usage: api-writer RUSTDOC.json...
//!
//! Prints Rust code that uses every public item of these crates as their JSON describes it.
//! Whatever a later version does to its definitions, it suits their users if that code compiles.

mod paths;
mod syntax;
mod uses;

use std::{env, fs};

use serde_json::Value;

fn main() {
    let read = |file: String| {
        let text = fs::read_to_string(&file).unwrap_or_else(|error| panic!("{file}: {error}"));
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{file}: {error}"))
    };
    let crates: Vec<Value> = env::args().skip(1).map(read).collect();
    assert!(!crates.is_empty(), "usage: api-writer RUSTDOC.json...");
    let paths = paths::Paths::new(&crates);
    for krate in &crates {
        let uses = uses::of_crate(krate, &paths);
        assert!(!uses.is_empty(), "a crate has no public item");
        uses.iter().for_each(|code| println!("{code}"));
    }
}

/// The item with this id, or null if it is private or in another crate.
fn item<'a>(krate: &'a Value, id: &Value) -> &'a Value {
    &krate["index"][id.to_string()]
}

/// The name and the payload of one of rustdoc's enums.
fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, payload)) => (name, payload),
        None => (text(value), &Value::Null),
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("rustdoc's format has changed: {value} is no string"))
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("rustdoc's format has changed: {value} is no list"))
}

fn commas(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}
