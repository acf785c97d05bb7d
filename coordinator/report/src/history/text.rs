//! The history for a terminal, in local time.

use std::time::SystemTime;

use netcheck_core::model::{Severity, Verdict};
use netcheck_core::words::{self, count};
use netcheck_proto::hostlist;

use super::{Incident, Past, Summary, recurring};
use crate::text::page::{BOLD, PLAIN, Page, severity_style, verdict_style};

pub fn local_time(time: SystemTime) -> String {
    let local = jiff::Timestamp::try_from(time).map(|it| it.to_zoned(jiff::tz::TimeZone::system()));
    local.map_or(words::time(time), |it| it.strftime("%F %T %Z").to_string())
}

impl Incident {
    /// "for 12 s; jobs 4 and 7"
    pub fn extent(&self) -> String {
        let length = self.end.map(|end| {
            words::duration(end.duration_since(self.start).unwrap_or_default().as_micros() as u64)
        });
        let jobs = (!self.jobs.is_empty()).then(|| {
            format!(
                "; {} {}",
                words::agree(self.jobs.len(), "job", "jobs"),
                words::list(&self.jobs)
            )
        });
        length.map_or("not seen to end".into(), |it| format!("for {it}"))
            + &jobs.unwrap_or_default()
    }
}

/// The answers, in a sentence each.
pub fn headlines(past: &Past, job: Option<&str>) -> Vec<String> {
    let worst = past.incidents.iter().max_by_key(|it| it.severity);
    let first = match (job, worst) {
        (Some(id), Some(it)) if it.severity == Severity::Fail => {
            format!("The network failed under job {id}: {}", it.summary)
        }
        (Some(id), Some(it)) => {
            format!("The network had a fault that may have hurt job {id}: {}", it.summary)
        }
        (Some(id), None) if past.summary.watched_seconds > 0 => {
            format!("No fault is on record for the nodes of job {id} while it ran")
        }
        (Some(id), None) if past.may_be_watched => format!(
            "No fault is on record for job {id}, but Slurm does not say when it ran, so the watch \
             may have missed it"
        ),
        (Some(id), None) if past.runs_total > past.runs_not_passed => {
            format!("The nodes of job {id} passed their check, and no watch ran during the job")
        }
        (Some(id), None) => {
            format!("Nothing is known of the network under job {id}: no check or watch covered it")
        }
        (None, _) => format!(
            "{}; {}, {} of which did not pass",
            count(past.incidents.len(), "incident"),
            count(past.runs_total, "kept run"),
            past.runs_not_passed
        ),
    };
    [first]
        .into_iter()
        .chain(enforcing(&past.summary).into_iter().filter(|_| job.is_none()))
        .collect()
}

fn enforcing(it: &Summary) -> Vec<String> {
    let ms = |value: u32| words::duration(u64::from(value) * 1000);
    let delay = it.median_delay_ms.zip(it.longest_delay_ms).map(|(median, longest)| {
        format!("; the hook added {} to the median one, and {} at most", ms(median), ms(longest))
    });
    let mut lines = Vec::from_iter((it.jobs > 0).then(|| {
        format!(
            "Of {}, {} went unchecked{}",
            count(it.jobs, "job"),
            it.unchecked,
            delay.unwrap_or_default()
        )
    }));
    lines.extend(
        it.unchecked_because
            .iter()
            .take(5)
            .map(|(why, jobs)| format!("{} unchecked: {why}", count(*jobs, "job"))),
    );
    for (who, stopped, steered, drained) in [
        ("netcheck", it.stopped, it.steered, &it.drained),
        ("Enforcing would have", it.would_stop, it.would_steer, &it.would_drain),
    ] {
        let nodes = if drained.is_empty() { "nothing".into() } else { words::nodes(drained) };
        lines.extend((stopped + steered + drained.len() > 0).then(|| {
            format!("{who} stopped {}, moved {steered} and drained {nodes}", count(stopped, "job"))
        }));
    }
    let known: Vec<&String> = it.outcomes.values().flatten().collect();
    let having = |states: &[&str]| known.iter().filter(|it| states.contains(&it.as_str())).count();
    lines.extend((!known.is_empty()).then(|| {
        format!(
            "Of those jobs, {} then completed and {} failed or timed out",
            having(&["COMPLETED"]),
            having(&["FAILED", "NODE_FAIL", "TIMEOUT", "BOOT_FAIL"])
        )
    }));
    lines
}

/// Shows the last `rows` of each list.
pub fn text(past: &Past, job: Option<&str>, rows: usize, width: Option<usize>) -> String {
    let mut page = Page::new(width);
    for (line, place) in headlines(past, job).iter().zip(0..) {
        page.line(if place == 0 { BOLD } else { PLAIN }, &format!("{line}."));
    }
    page.gap();
    for it in &past.incidents[past.incidents.len().saturating_sub(rows)..] {
        page.item(
            severity_style(it.severity),
            &format!("{}  {}", local_time(it.start), it.severity),
            &format!("{} ({}).", it.summary, it.extent()),
        );
    }
    page.gap();
    for run in &past.runs[past.runs.len().saturating_sub(rows)..] {
        let job = run.job.as_ref().map_or(String::new(), |id| format!("job {id}, "));
        page.item(
            verdict_style(run.verdict),
            &format!("{}  {}", local_time(run.started), run.verdict),
            &format!("{job}{}", words::nodes(hostlist::expand(&run.hostlist).unwrap_or_default())),
        );
        if run.verdict != Verdict::Pass {
            page.item(PLAIN, "", &format!("{}.", run.summary));
        }
        if run.verdict != Verdict::Pass && !run.file.is_empty() {
            page.item(PLAIN, "", &run.file);
        }
    }
    if past.runs.len().max(past.incidents.len()) > rows {
        page.item(PLAIN, "note", &format!("These are the last {rows}; --verbose shows more."));
    }
    let often = recurring(past).into_iter().filter(|it| it.episodes > 1).take(rows);
    let mut table = vec![
        ["KEEPS COMING UP", "CABLED TO", "FOR", "LAST", "TIMES", "A DAY"]
            .map(String::from)
            .to_vec(),
    ];
    table.extend(often.map(|it| {
        vec![
            it.place.to_string(),
            words::list(&it.cables),
            words::list(&it.kinds),
            local_time(it.last_time),
            it.episodes.to_string(),
            it.per_day.to_string(),
        ]
    }));
    if table.len() > 1 {
        page.gap();
        page.table(4, &table);
    }
    past.notes.iter().take(rows).for_each(|note| page.item(PLAIN, "note", note));
    page.finish()
}
