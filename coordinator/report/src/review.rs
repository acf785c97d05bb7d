//! The report of a command that sends no probe.

use netcheck_core::model::{Severity, Verdict};
use serde_json::{Value, json};

use crate::text::page::{PLAIN, Page};
use crate::{Finding, SCHEMA};

pub struct Review {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The sentence for when nothing is above `info`.
    pub all_well: String,
    /// Lines that follow the findings in text.
    pub body: Vec<String>,
    /// JSON keys besides the usual ones.
    pub details: Value,
    pub notes: Vec<String>,
    /// There was nothing to judge by.
    pub is_incomplete: bool,
}

impl Review {
    pub fn new(mut findings: Vec<Finding>, all_well: String) -> Self {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        Self {
            findings,
            all_well,
            body: Vec::new(),
            details: json!({}),
            notes: Vec::new(),
            is_incomplete: false,
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_incomplete {
            Verdict::Incomplete
        } else {
            Verdict::worst(self.findings.iter().map(|finding| finding.severity))
        }
    }

    fn leading(&self) -> Option<&Finding> {
        self.findings.first().filter(|finding| finding.severity > Severity::Info)
    }

    fn summary(&self) -> &str {
        self.leading().map_or(&self.all_well, |finding| &finding.summary)
    }

    /// With every key that a check's report has, so that one reader serves both.
    pub fn json(&self) -> Value {
        let mut whole = json!({
            "schema": SCHEMA,
            "verdict": self.verdict(),
            "summary": self.summary(),
            "findings": self.findings,
            "notes": self.notes,
            "networks": [],
            "unreachable_pairs": [],
            "asymmetry": [],
            "slurm_network": {"current": null, "best": null},
            "drain": [],
        });
        for (key, value) in self.details.as_object().into_iter().flatten() {
            whole[key] = value.clone();
        }
        whole
    }

    pub fn text(&self, width: Option<usize>) -> String {
        let mut page = Page::new(width);
        page.verdict(self.verdict(), self.summary());
        self.leading().into_iter().for_each(|finding| page.advice(finding));
        self.findings
            .iter()
            .skip(usize::from(self.leading().is_some()))
            .for_each(|finding| page.finding(finding));
        if !self.body.is_empty() {
            page.gap();
        }
        self.body.iter().for_each(|line| page.line(PLAIN, line));
        self.notes.iter().for_each(|note| page.item(PLAIN, "note", note));
        page.finish()
    }
}
