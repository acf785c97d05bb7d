//! The list of findings, and the badge that marks a severity.

use maud::{Markup, html};

use crate::Finding;

/// The most findings shown, so that a page of 1,000 broken nodes stays small enough to attach.
pub const FINDINGS: usize = 200;

pub fn badge(word: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (word) } { (word) } }
}

pub fn section(findings: &[Finding]) -> Markup {
    html! {
        @if !findings.is_empty() { h2 { "Findings" } }
        @for finding in findings.iter().take(FINDINGS) {
            article {
                p {
                    (badge(finding.severity)) " " (finding.summary) ". "
                    span.faint { "[" (finding.kind) "]" }
                }
                p { b { "Next: " } (finding.advice) "." }
                @for culprit in &finding.culprits { p.faint { (culprit.describe()) } }
                @if let Some(command) = &finding.command {
                    p.faint { "See it on " (command.on) ": " code { (command.line) } }
                }
            }
        }
        @if findings.len() > FINDINGS {
            p { "And " (findings.len() - FINDINGS) " more, which the JSON report has." }
        }
    }
}
