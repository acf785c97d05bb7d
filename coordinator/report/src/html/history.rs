//! The history as a page: its answers, and a timeline of its incidents.

use std::time::SystemTime;

use maud::html;
use netcheck_core::words;

use super::findings::badge;
use crate::history::{Incident, Past, headlines, local_time, recurring};

const ROWS: usize = 500;

pub fn render(past: &Past, job: Option<&str>, now: SystemTime) -> String {
    let (lines, shown) =
        (headlines(past, job), &past.incidents[past.incidents.len().saturating_sub(ROWS)..]);
    let first = shown.iter().map(|it| it.start).min().unwrap_or(now);
    let last = shown.iter().map(|it| it.end.unwrap_or(now)).max().unwrap_or(now);
    let seconds = |time: SystemTime| time.duration_since(first).unwrap_or_default().as_secs_f64();
    let place = |time| 298.0 * seconds(time) / seconds(last).max(1.0);
    let width = |it: &Incident| (place(it.end.unwrap_or(now)) - place(it.start)).max(2.0);
    let body = html! {
        h1 { (lines[0]) "." }
        @for line in &lines[1..] { p { (line) "." } }
        @if !shown.is_empty() {
            h2 { "From " (local_time(first)) " to " (local_time(last)) }
            table {
                @for it in shown {
                    tr {
                        td { (local_time(it.start)) }
                        td {
                            svg width="300" height="12" role="img" aria-label=(it.extent()) {
                                rect x=(place(it.start).round()) width=(width(it).round())
                                    height="12" fill="currentColor" {}
                            }
                        }
                        td { (badge(it.severity)) " " (it.summary) " (" (it.extent()) ")." }
                    }
                }
            }
        }
        @for (it, place) in recurring(past).iter().take(ROWS).zip(0..) {
            @if place == 0 { h2 { "What keeps failing" } }
            p {
                b { (it.place) } " " (words::list(&it.cables)) ": "
                (words::count(it.episodes, "time")) ", for " (words::list(&it.kinds)) "."
            }
        }
        @for note in &past.notes { p.faint { (note) } }
    };
    super::frame("history", body)
}
