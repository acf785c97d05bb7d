//! What Slurm is asked and told in order to move or stop a job.

use anyhow::{Context, Result};
use netcheck_proto::hostlist;

use crate::client::Client;

/// What a job asked for, as far as that ties it to its nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// As scontrol must be given it: the plain id of an array's last task stands for all tasks.
    pub id: String,
    /// The first component of a heterogeneous job, whose id stands for all of them.
    pub leader: Option<String>,
    pub is_batch: bool,
    pub can_requeue: bool,
    pub restarts: u32,
    pub partition: String,
    pub required: Vec<String>,
    pub excluded: Vec<String>,
    pub has_constraint: bool,
    /// The job is in a reservation, needs contiguous nodes, or is part of a heterogeneous job.
    pub is_pinned: bool,
}

/// What a node offers in one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub node: String,
    pub partition: String,
    /// The node runs jobs, or would if it were given one.
    pub serves: bool,
    pub cpus: u32,
    pub megabytes: u64,
    pub gres: String,
    pub features: Vec<String>,
}

fn given(value: &str) -> &str {
    if ["(null)", "N/A"].contains(&value) { "" } else { value }
}

impl Client {
    pub fn request(&self, id: &str) -> Result<Request> {
        let request = self.request_but_exclusions(id)?;
        // Slurm 22.05 has no `--Format` field for these, and prints an unknown field as empty.
        let excluded = self.listed(id, "--format=%i|%x", |line| {
            line.strip_prefix(&request.id)?.strip_prefix('|').map(String::from)
        })?;
        Ok(Request { excluded: hostlist::expand(given(excluded.trim()))?, ..request })
    }

    fn request_but_exclusions(&self, id: &str) -> Result<Request> {
        // The constraint goes last, as it may hold the separator.
        let fields = [
            "JobID",
            "JobArrayID",
            "BatchFlag",
            "Requeue",
            "RestartCnt",
            "Partition",
            "ReqNodes",
            "Reservation",
            "Contiguous",
            "HetJobID",
            "Feature",
        ];
        let format = format!("--Format={}", fields.map(|it| format!("{it}:|")).join(","));
        self.listed(id, &format, |line| parse_request(line, id))
    }

    /// The first of squeue's lines on a job that `read` takes.
    fn listed<T>(&self, id: &str, format: &str, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        let jobs = format!("--jobs={id}");
        let text = self.run("squeue", &["--noheader", "--all", "--states=all", &jobs, format])?;
        text.lines().find_map(read).with_context(|| format!("slurmctld has no job {id}"))
    }

    /// The ids of the jobs that wait, as in a [`Request`].
    pub fn pending_jobs(&self) -> Result<Vec<String>> {
        let text = self.run(
            "squeue",
            &["--noheader", "--all", "--array", "--states=PENDING", "--format=%i"],
        )?;
        Ok(text.split_whitespace().map(Into::into).collect())
    }

    pub fn capacities(&self) -> Result<Vec<Capacity>> {
        let text =
            self.run("sinfo", &["--noheader", "--all", "--Node", "--format=%N|%R|%T|%c|%m|%G|%f"])?;
        Ok(text.lines().filter_map(parse_capacity).collect())
    }

    pub fn requeue(&self, id: &str) -> Result<()> {
        self.run("scontrol", &["requeue", id]).map(drop)
    }

    /// Requeues or ends a batch job, as Slurm would once a node's Prolog has failed.
    ///
    /// Left to itself, Slurm first takes the failed Prolog for finished, and launches the script
    /// only to kill it. In 24.11 that can hang slurmstepd, which drains the job's first node.
    pub fn withdraw(&self, id: &str, forces_requeue: bool) -> Result<()> {
        let own = self.request_but_exclusions(id)?;
        let job = own.leader.as_ref().unwrap_or(&own.id);
        let allow = |value| self.run("scontrol", &["update", &format!("JobId={job}"), value]);
        match () {
            () if !own.is_batch => Ok(()),
            () if own.can_requeue => self.requeue(job),
            () if forces_requeue => {
                allow("Requeue=1")?;
                self.requeue(job).and(allow("Requeue=0").map(drop))
            }
            () => self.run("scancel", &[job]).map(drop),
        }
    }

    pub fn exclude(&self, id: &str, nodes: &[String]) -> Result<()> {
        self.run(
            "scontrol",
            &["update", &format!("JobId={id}"), &format!("ExcNodeList={}", hostlist::fold(nodes))],
        )
        .map(drop)
    }
}

fn parse_request(line: &str, wanted: &str) -> Option<Request> {
    let fields: Vec<&str> = line.split('|').map(str::trim).map(given).collect();
    let [
        number,
        id,
        batch,
        requeue,
        restarts,
        partition,
        required,
        reservation,
        contiguous,
        whole,
        constraint,
        ..,
    ] = fields[..]
    else {
        return None;
    };
    (number == wanted || id == wanted).then_some(Request {
        id: id.into(),
        leader: (!whole.is_empty()).then(|| whole.into()),
        is_batch: batch != "0",
        can_requeue: batch != "0" && requeue != "0",
        restarts: restarts.parse().ok()?,
        partition: partition.into(),
        required: hostlist::expand(required).ok()?,
        excluded: Vec::new(),
        has_constraint: !constraint.is_empty(),
        is_pinned: !reservation.is_empty() || contiguous != "0" || !whole.is_empty(),
    })
}

fn parse_capacity(line: &str) -> Option<Capacity> {
    let [node, partition, state, cpus, memory, gres, features] =
        line.split('|').map(str::trim).map(given).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let serves =
        ["idle", "alloc", "mix", "comp", "plan"].iter().any(|word| state.starts_with(word))
            && !state.contains(['*', '$']);
    Some(Capacity {
        node: node.into(),
        partition: partition.into(),
        serves,
        cpus: cpus.parse().ok()?,
        megabytes: memory.parse().ok()?,
        gres: gres.into(),
        features: features.split_terminator(',').map(Into::into).collect(),
    })
}
