//! Lines for a terminal. All text passes through here, so none of a node's can reach it raw.

use anstyle::{AnsiColor, Style};
use netcheck_core::model::{Severity, Verdict};
use netcheck_core::words::printable;

use crate::Finding;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Text that always holds colour codes. The output stream strips them unless it is a terminal.
pub struct Page {
    text: String,
    /// `None` in a pipe, where a sentence stays on one line for grep.
    width: Option<usize>,
}

pub fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Fail => AnsiColor::Red.on_default().bold(),
        Severity::Warn => AnsiColor::Yellow.on_default().bold(),
        Severity::Info => FAINT,
    }
}

pub fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        Verdict::Warn => severity_style(Severity::Warn),
        Verdict::Fail => severity_style(Severity::Fail),
        Verdict::Incomplete => AnsiColor::Magenta.on_default().bold(),
    }
}

impl Page {
    pub fn new(width: Option<usize>) -> Self {
        Self { text: String::new(), width }
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.text += &format!("{style}{}{style:#}\n", printable(text.trim_end()));
    }

    /// A label, and text that wraps clear of it.
    pub fn item(&mut self, style: Style, label: &str, text: &str) {
        let (label, text) = (format!("{:<4}", printable(label)), printable(text));
        let indent = label.chars().count() + 2;
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(indent).max(30));
        // A hostlist must survive being copied, so lines break only at spaces.
        let options = textwrap::Options::new(room)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let body = textwrap::wrap(&text, options).join(&format!("\n{:indent$}", ""));
        self.text += &format!("{style}{label}{style:#}  {body}\n");
    }

    pub(super) fn left_out(&mut self, total: usize, shown: usize) {
        if total > shown {
            self.item(PLAIN, "", &format!("and {} more; --verbose shows all", total - shown));
        }
    }

    pub fn verdict(&mut self, verdict: Verdict, summary: &str) {
        self.item(
            verdict_style(verdict),
            &verdict.to_string().to_uppercase(),
            &format!("{summary}."),
        );
    }

    pub fn finding(&mut self, finding: &Finding) {
        self.item(
            severity_style(finding.severity),
            &finding.severity.to_string(),
            &format!("{}.", finding.summary),
        );
        self.advice(finding);
    }

    pub fn advice(&mut self, finding: &Finding) {
        self.item(PLAIN, "", &format!("Next: {}. [{}]", finding.advice, finding.kind));
    }

    /// Up to `most` culprits, and the command on one line, so that it can be copied.
    pub(super) fn ticket(&mut self, finding: &Finding, most: usize) {
        finding
            .culprits
            .iter()
            .take(most)
            .for_each(|it| self.item(PLAIN, "", &format!("{}.", it.describe())));
        if let Some(command) = &finding.command {
            self.line(PLAIN, &format!("      See it on {}: {}", command.on, command.line));
        }
    }

    /// Columns under a header; the first `left` are flush left and the rest flush right.
    pub fn table(&mut self, left: usize, rows: &[Vec<String>]) {
        for (index, line) in columns(left, rows).iter().enumerate() {
            self.line(if index == 0 { FAINT } else { PLAIN }, line);
        }
    }
}

/// The lines of a table.
pub fn columns(left: usize, rows: &[Vec<String>]) -> Vec<String> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column < left { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect()
}
