//! What a watch prints: a live view on a terminal, a line for each change in a
//! pipe, and the summing-up.

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_core::words;
use netcheck_core::words::time;
use netcheck_report::text::page::{BOLD, FAINT, PLAIN, Page, severity_style, verdict_style};
use netcheck_report::timeline::{Change, Incident, News, Timeline};
use netcheck_report::{Report, SCHEMA, text};
use serde_json::json;

use crate::commands::output;
use crate::commands::output::PlainFormat;

/// Incidents in the live view; the summing-up has all.
const LIVE_ROWS: usize = 5;

pub struct Screen {
    format: PlainFormat,
    is_live: bool,
    began: SystemTime,
}

fn length(duration: Duration) -> String {
    words::duration(duration.as_micros() as u64)
}

impl Screen {
    pub fn new(format: PlainFormat, began: SystemTime) -> Self {
        Self {
            format,
            is_live: format == PlainFormat::Text && std::io::stdout().is_terminal(),
            began,
        }
    }

    pub fn update(
        &self,
        report: &Report,
        at: SystemTime,
        timeline: &Timeline,
        news: &News,
        kept: Option<&Path>,
    ) -> Result<()> {
        match self.format {
            PlainFormat::Text if self.is_live => self.redraw(report, timeline),
            PlainFormat::Text => output::print_styled(&lines(report, at, news)),
            PlainFormat::Json => {
                let (at, file) = (time(at), kept.map(|path| path.display().to_string()));
                let turn = news.is_turn.then(|| {
                    json!({
                        "schema": SCHEMA,
                        "time": at,
                        "event": "verdict",
                        "verdict": report.verdict,
                        "summary": report.summary,
                        "report": file,
                    })
                });
                let changes = news.changes.iter().map(|(change, incident)| {
                    json!({
                        "schema": SCHEMA,
                        "time": at,
                        "event": change,
                        "finding": incident.finding,
                        "times": incident.times,
                        "lasted_ms": incident.latest().length().as_millis() as u64,
                        "report": file,
                    })
                });
                output::print(
                    &turn
                        .into_iter()
                        .chain(changes)
                        .map(|line| format!("{line}\n"))
                        .collect::<String>(),
                )
            }
        }
    }

    fn redraw(&self, report: &Report, timeline: &Timeline) -> Result<()> {
        let (width, mut incidents) = (output::width(), timeline.incidents());
        let mut page = Page::new(width);
        page.line(
            FAINT,
            &format!(
                "{}: check {} since {}. Ctrl-C sums up.",
                time(report.started),
                timeline.checks,
                time(self.began)
            ),
        );
        incidents.sort_by_key(|incident| std::cmp::Reverse(incident.latest().to));
        incidents.iter().take(LIVE_ROWS).for_each(|incident| describe(&mut page, incident));
        page.gap();
        let whole = page.finish() + &text::render(report, text::Options { width, verbose: false });
        let rows = whole.lines().take(output::height().saturating_sub(2).max(4));
        output::print("\x1b[H\x1b[J")?;
        output::print_styled(&rows.flat_map(|row| [row, "\n"]).collect::<String>())
    }

    pub fn sum_up(&self, timeline: &Timeline, now: SystemTime, dropped_bursts: bool) -> Result<()> {
        let incidents = timeline.incidents();
        let span = format!(
            "{} over {}",
            words::count(timeline.checks as usize, "check"),
            length(now.duration_since(self.began).unwrap_or_default())
        );
        let last_seen = incidents.iter().map(|incident| incident.latest().to).max();
        let summary =
            match (last_seen, incidents.iter().filter(|incident| incident.is_active).count()) {
                (None, _) if dropped_bursts && timeline.checks > 1 => format!(
                    "No fault was seen in {span}; only the first check rehearsed broadcasts"
                ),
                (None, _) => format!("No fault was seen in {span}"),
                (Some(last), 0) => format!(
                    "{} in {span}; all clear for the last {}",
                    words::count(incidents.len(), "fault"),
                    length(now.duration_since(last).unwrap_or_default())
                ),
                (_, active) => format!(
                    "{} in {span}; {active} still {}",
                    words::count(incidents.len(), "fault"),
                    words::agree(active, "stands", "stand")
                ),
            };
        if self.format == PlainFormat::Json {
            let line = json!({
                "schema": SCHEMA,
                "time": time(now),
                "event": "summary",
                "verdict": timeline.verdict(),
                "summary": summary,
                "checks": timeline.checks,
                "incomplete_checks": timeline.incomplete_checks,
                "incidents": incidents,
                "forgotten": timeline.forgotten,
            });
            return output::print(&format!("{line}\n"));
        }
        let mut page = Page::new(output::width());
        page.verdict(timeline.verdict(), &summary);
        for incident in incidents {
            describe(&mut page, incident);
            if incident.times > 1 {
                let episodes = incident.episodes.iter().rev().take(5).rev().map(|episode| {
                    format!("{} for {}", &time(episode.from)[11..], length(episode.length()))
                });
                page.item(PLAIN, "", &format!("Latest: {}.", words::list(episodes)));
            }
            page.advice(&incident.finding);
        }
        for (count, what) in [
            (timeline.incomplete_checks, "checks were incomplete"),
            (timeline.forgotten, "earlier faults are left out"),
        ] {
            if count > 0 {
                page.item(FAINT, "note", &format!("{count} {what}."));
            }
        }
        output::print_styled(&format!("\n{}", page.finish()))
    }
}

fn describe(page: &mut Page, incident: &Incident) {
    let total = length(Duration::from_millis(incident.total_ms));
    let when = match (incident.times, incident.is_active) {
        (1, true) => format!("Since {}", time(incident.first_seen)),
        (1, false) => format!("At {}, for {total}", time(incident.first_seen)),
        (times, _) => format!(
            "{}{times} times since {}, for {total} in all",
            if incident.flapped { "Flapping, " } else { "" },
            time(incident.first_seen)
        ),
    };
    let (style, label) = if incident.is_active {
        (severity_style(incident.finding.severity), "now")
    } else {
        (BOLD, "past")
    };
    page.item(style, label, &format!("{when}: {}.", incident.finding.summary));
}

fn lines(report: &Report, at: SystemTime, news: &News) -> String {
    let (mut page, at) = (Page::new(None), time(at));
    // Where the first check finds something, its findings say so.
    if news.is_turn && (news.changes.is_empty() || report.verdict == Verdict::Incomplete) {
        page.item(
            verdict_style(report.verdict),
            &format!("{at} {}", report.verdict),
            &format!("{}.", report.summary),
        );
    }
    for (change, incident) in &news.changes {
        let finding = &incident.finding;
        let what = match change {
            Change::Appeared => format!("appeared ({})", finding.severity),
            Change::Flapping => {
                format!("flapping ({}, {} times)", finding.severity, incident.times)
            }
            Change::Changed => format!("changed ({})", finding.severity),
            Change::Cleared => format!("cleared (after {})", length(incident.latest().length())),
        };
        page.item(
            severity_style(finding.severity),
            &format!("{at} {what}"),
            &format!("{}. [{}]", finding.summary, finding.kind),
        );
    }
    page.finish()
}
