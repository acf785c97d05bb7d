//! Which jobs ran where and when: from the accounting, or else from what slurmctld still remembers.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use netcheck_proto::hostlist;

use crate::client::Client;

/// slurmctld gets this long, however long the accounting took.
const SQUEUE_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Debug, PartialEq)]
pub struct PastJob {
    /// The plain number that hooks see, also for an array's task or a component.
    pub id: String,
    pub nodes: Vec<String>,
    pub start: SystemTime,
    /// `None` while it runs.
    pub end: Option<SystemTime>,
    pub state: String,
}

impl Client {
    /// The jobs that ran at any time since `since`, until `until`.
    pub fn jobs_between(&self, since: SystemTime, until: SystemTime) -> Result<Vec<PastJob>> {
        let ago = |time: SystemTime| time.elapsed().unwrap_or_default().as_secs();
        self.accounted(&[
            &format!("--starttime=now-{}", ago(since) + 1),
            &format!("--endtime=now-{}", ago(until).saturating_sub(1)),
        ])
        .or_else(|_| self.within(SQUEUE_TIMEOUT).remembered())
    }

    pub fn past_job(&self, id: &str) -> Result<Vec<PastJob>> {
        let which = format!("--jobs={id}");
        self.accounted(&[&which]).or_else(|_| self.queued(&[&which]))
    }

    fn accounted(&self, which: &[&str]) -> Result<Vec<PastJob>> {
        let format = [
            "--noheader",
            "--parsable2",
            "--allocations",
            "--allusers",
            "--duplicates",
            "--format=JobIDRaw,NodeList,Start,End,State",
        ];
        Ok(parse(&self.run("sacct", &[&format, which].concat())?))
    }

    /// The running jobs, and those that ended in the last minutes.
    pub fn remembered(&self) -> Result<Vec<PastJob>> {
        self.queued(&[])
    }

    fn queued(&self, which: &[&str]) -> Result<Vec<PastJob>> {
        let format = ["--noheader", "--all", "--states=all", "--format=%A|%N|%S|%e|%T"];
        Ok(parse(&self.run("squeue", &[&format, which].concat())?))
    }
}

fn parse(text: &str) -> Vec<PastJob> {
    let time =
        |text: &str| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(text.parse().ok()?));
    let job = |line: &str| {
        let [id, nodes, start, end, state] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let state = state.split(' ').next()?.to_owned();
        // For a running job, squeue gives the end of its time limit. Slurm rounds both times down.
        let end = time(end).filter(|_| state != "RUNNING").map(|it| it + Duration::from_secs(1));
        Some(PastJob {
            id: id.into(),
            nodes: hostlist::expand(nodes).ok().filter(|it| !it.is_empty())?,
            start: time(start)?,
            end,
            state,
        })
    };
    text.lines().filter_map(job).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn running_ended_and_pending_jobs_are_told_apart() {
        let jobs = super::parse(
            "7|n[1-2]|100|Unknown|RUNNING\n8|n3|100|160|CANCELLED by 0\n9|None \
             assigned|Unknown|Unknown|PENDING\n",
        );
        let read: Vec<_> =
            jobs.iter().map(|it| (it.nodes.len(), it.end.is_some(), it.state.as_str())).collect();
        assert_eq!(read, [(2, false, "RUNNING"), (1, true, "CANCELLED")]);
    }
}
