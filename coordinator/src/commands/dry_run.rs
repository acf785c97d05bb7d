//! `--dry-run`: what a check would do.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::output::{self, Format};
use crate::job::Job;
use crate::report::SCHEMA;
use crate::report::text::page::{PLAIN, Page};
use crate::words;

pub fn show(job: &Job, format: Format) -> Result<()> {
    let names: Vec<&String> = job.nodes().map(|host| &host.name).collect();
    if format == Format::Json {
        let addresses: Map<String, Value> =
            job.nodes().map(|host| (host.name.clone(), host.dial.clone().into())).collect();
        let plan = json!({
            "schema": SCHEMA,
            "nodes": names,
            "addresses": addresses,
            "controller": job.controller.map(|host| &job.hosts[host].name),
            "deadline_ms": job.deadline.as_millis() as u64,
            "notes": job.notes,
        });
        return output::print(&format!("{plan:#}\n"));
    }
    let mut page = Page::new(output::width());
    let within = humantime::format_duration(job.deadline);
    page.line(
        PLAIN,
        &format!(
            "Would check {} within {within}: {}",
            words::count(names.len(), "node"),
            netcheck_proto::hostlist::fold(names)
        ),
    );
    let renamed: Vec<_> = job.nodes().filter(|host| host.dial != host.name).collect();
    if !renamed.is_empty() {
        page.line(
            PLAIN,
            &format!(
                "Would dial {}.",
                words::list(renamed.iter().map(|host| format!("{} as {}", host.name, host.dial)))
            ),
        );
    }
    job.notes.iter().for_each(|note| page.item(PLAIN, "note", note));
    output::print_styled(&page.finish())
}
