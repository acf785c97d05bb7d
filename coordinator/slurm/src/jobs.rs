//! What Slurm is asked and told about jobs.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use netcheck_proto::hostlist;

use super::client::Client;

/// Starts netcheck's part of a job's AdminComment, which runs to its end.
const MARK: &str = "netcheck:";

/// What one partition offers on one node.
pub struct Offer {
    pub node: String,
    pub partition: String,
    pub is_open: bool,
    pub longest: Option<Duration>,
    pub megabytes: u64,
    /// The partition lets jobs share processors.
    pub oversubscribes: bool,
}

impl Client {
    /// The nodes that run jobs of any user but this one.
    pub fn nodes_of_others(&self) -> Result<HashSet<String>> {
        let text = self.run(
            "squeue",
            &["--noheader", "--all", "--states=RUNNING,SUSPENDED,CONFIGURING", "--format=%U %N"],
        )?;
        let own = rustix::process::getuid().as_raw().to_string();
        let others = text
            .lines()
            .filter_map(|line| line.trim().split_once(' '))
            .filter(|(user, _)| *user != own);
        let mut nodes = HashSet::new();
        for (_, listed) in others {
            nodes.extend(hostlist::expand(listed).context("in squeue's answer")?);
        }
        Ok(nodes)
    }

    /// Adds a sentence to the job's AdminComment, after the site's text. The owner's Comment stays.
    pub fn comment(&self, id: &str, sentence: &str) -> Result<()> {
        let text = self.run(
            "squeue",
            &[
                "--noheader",
                "--all",
                "--states=all",
                &format!("--jobs={id}"),
                "--Format=Admin_Comment:0",
            ],
        )?;
        let own =
            text.split(MARK).next().and_then(|rest| rest.lines().next()).unwrap_or_default().trim();
        let whole = format!("{} {MARK} {sentence}", if own == "(null)" { "" } else { own });
        self.run(
            "scontrol",
            &["update", &format!("JobId={id}"), &format!("AdminComment={}", whole.trim())],
        )
        .map(drop)
    }

    /// Prints a sentence where the job's srun or salloc runs.
    pub fn notify(&self, id: &str, sentence: &str) -> Result<()> {
        self.run("scontrol", &["notify", id, &format!("{MARK} {sentence}")]).map(drop)
    }

    pub fn offers(&self) -> Result<Vec<Offer>> {
        let text =
            self.run("sinfo", &["--noheader", "--all", "--Node", "--format=%N|%R|%a|%l|%m|%h"])?;
        let offer = |line: &str| {
            let [node, partition, state, longest, memory, sharing] =
                line.split('|').map(str::trim).collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Offer {
                node: node.into(),
                partition: partition.into(),
                is_open: state == "up",
                longest: time_limit(longest),
                megabytes: memory.parse().ok()?,
                oversubscribes: sharing.starts_with("YES") || sharing.starts_with("FORCE"),
            })
        };
        Ok(text.lines().filter_map(offer).collect())
    }
}

/// "[DAYS-][HOURS:]MINUTES:SECONDS"; `None` for "infinite".
fn time_limit(text: &str) -> Option<Duration> {
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    parts
        .map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit))
        .sum::<Option<u64>>()
        .map(Duration::from_secs)
}
