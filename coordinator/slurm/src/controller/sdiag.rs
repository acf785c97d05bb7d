//! sdiag's text, from any version of Slurm.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    /// The seconds that the counters cover, where sdiag says.
    pub window_seconds: Option<u64>,
    pub server_threads: u64,
    pub agent_queue: u64,
    pub dbd_queue: u64,
    pub jobs_submitted: u64,
    pub jobs_pending: u64,
    pub jobs_running: u64,
    pub backfill: Backfill,
    pub rpcs_by_type: Vec<Rpcs>,
    pub rpcs_by_user: Vec<Rpcs>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Backfill {
    pub cycles: u64,
    pub last_us: u64,
    pub mean_us: u64,
    pub max_us: u64,
    /// Jobs that a cycle looked at, and jobs that were in its queue.
    pub last_depth: u64,
    pub last_queue: u64,
    pub mean_depth: u64,
    pub mean_queue: u64,
    /// Jobs that a cycle tried to place, which bf_max_job_test limits.
    pub mean_tried: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rpcs {
    pub name: String,
    pub count: u64,
    pub total_us: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    General,
    Backfill,
    ByType,
    ByUser,
    Other,
}

/// Labels repeat from section to section, so each heading is known by how it starts.
const HEADINGS: [(&str, Section); 7] = [
    ("main schedule", Section::Other),
    ("backfilling stats", Section::Backfill),
    ("backfill exit", Section::Other),
    ("latency for", Section::Other),
    ("remote procedure call statistics by message type", Section::ByType),
    ("remote procedure call statistics by user", Section::ByUser),
    ("pending rpc", Section::Other),
];

impl Statistics {
    /// Errors start with the line's number.
    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim_start_matches('\u{feff}').trim_start();
        if trimmed.starts_with('{') {
            return super::sdiag_json::parse(trimmed);
        }
        let (mut statistics, mut section) = (Self::default(), Section::General);
        let (mut times, mut samples) = ([None; 2], 0);
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, number) in lines.zip(1..) {
            // Text that was saved from a terminal may have its colours.
            let line = &anstream::adapter::strip_str(line).to_string();
            let plain = line.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
            samples += usize::from(plain.starts_with("server thread count"));
            ensure!(
                samples < 2,
                "line {number}: a second sample starts here; keep one in the file"
            );
            if let Some((_, next)) = HEADINGS.iter().find(|(heading, _)| plain.starts_with(heading))
            {
                section = *next;
            } else if let Some(end) =
                ["sdiag output at", "data since"].iter().position(|start| plain.starts_with(start))
            {
                times[end] = plain
                    .rsplit_once('(')
                    .and_then(|(_, epoch)| epoch.trim_end_matches(')').parse::<u64>().ok());
            } else {
                statistics.take(section, line, &plain).with_context(|| format!("line {number}"))?;
            }
        }
        ensure!(
            samples == 1,
            "this is not sdiag's text: it has no \"Server thread count\"; save it with `sdiag > \
             FILE`"
        );
        statistics.window_seconds = times[0]
            .zip(times[1])
            .and_then(|(now, since)| now.checked_sub(since))
            .filter(|seconds| *seconds > 0);
        Ok(statistics)
    }

    fn take(&mut self, section: Section, line: &str, plain: &str) -> Result<()> {
        if matches!(section, Section::ByType | Section::ByUser) && plain.contains("count:") {
            let table = if section == Section::ByType {
                &mut self.rpcs_by_type
            } else {
                &mut self.rpcs_by_user
            };
            let field = |key: &str| number(key, plain.split_once(key).map_or("", |(_, rest)| rest));
            let name = line.split('(').next().unwrap_or_default().trim().into();
            table.push(Rpcs { name, count: field("count:")?, total_us: field("total_time:")? });
            return Ok(());
        }
        let Some((label, value)) = plain.split_once(':') else { return Ok(()) };
        let backfill = &mut self.backfill;
        let field = match (section, label) {
            (Section::General, "server thread count") => &mut self.server_threads,
            (Section::General, "agent queue size") => &mut self.agent_queue,
            (Section::General, "dbd agent queue size") => &mut self.dbd_queue,
            (Section::General, "jobs submitted") => &mut self.jobs_submitted,
            (Section::General, "jobs pending") => &mut self.jobs_pending,
            (Section::General, "jobs running") => &mut self.jobs_running,
            (Section::Backfill, "total cycles") => &mut backfill.cycles,
            (Section::Backfill, "last cycle") => &mut backfill.last_us,
            (Section::Backfill, "mean cycle") => &mut backfill.mean_us,
            (Section::Backfill, "max cycle") => &mut backfill.max_us,
            (Section::Backfill, "last depth cycle") => &mut backfill.last_depth,
            (Section::Backfill, "last queue length") => &mut backfill.last_queue,
            (Section::Backfill, "depth mean") => &mut backfill.mean_depth,
            (Section::Backfill, "depth mean (try depth)") => &mut backfill.mean_tried,
            (Section::Backfill, "queue length mean") => &mut backfill.mean_queue,
            _ => return Ok(()),
        };
        *field = number(label, value)?;
        Ok(())
    }

    /// What happened since an earlier sample. A backlog counts only if it was there both times.
    pub fn since(mut self, earlier: &Self, seconds: u64) -> Self {
        for (now, before) in [
            (&mut self.rpcs_by_type, &earlier.rpcs_by_type),
            (&mut self.rpcs_by_user, &earlier.rpcs_by_user),
        ] {
            let before: HashMap<_, _> = before.iter().map(|row| (&row.name, row)).collect();
            for row in now.iter_mut() {
                // A count that fell was reset in between, and is all new.
                if let Some(old) = before.get(&row.name).filter(|old| old.count <= row.count) {
                    (row.count, row.total_us) =
                        (row.count - old.count, row.total_us.saturating_sub(old.total_us));
                }
            }
            now.retain(|row| row.count > 0);
        }
        Self {
            window_seconds: Some(seconds),
            server_threads: self.server_threads.min(earlier.server_threads),
            agent_queue: self.agent_queue.min(earlier.agent_queue),
            dbd_queue: self.dbd_queue.min(earlier.dbd_queue),
            ..self
        }
    }
}

fn number(label: &str, text: &str) -> Result<u64> {
    let word = text.split_whitespace().next().unwrap_or_default();
    // The cap keeps sums of counts from overflowing. Times can exceed it, and are summed as floats.
    let most = if label == "total_time:" { u64::MAX } else { 1 << 44 };
    word.parse::<u64>()
        .map(|number| number.min(most))
        .ok()
        .with_context(|| format!("expected a number after {label:?}, found {word:?}"))
}
