//! The text and evidence that describe a fault.

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use serde::Serialize;
use serde_json::{Map, Value};

/// A fault as the report puts it.
pub struct Wording {
    pub summary: String,
    pub advice: String,
    pub evidence: Map<String, Value>,
}

impl Wording {
    pub fn new(summary: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { summary: summary.into(), advice: advice.into(), evidence: Map::new() }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.evidence.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}

pub trait Describe {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording;
}
