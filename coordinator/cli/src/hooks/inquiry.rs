//! The check that one hook makes.

use anyhow::{Result, ensure};
use netcheck_check::job::{Job, Probe};
use netcheck_check::probes::broadcasts::bursts;
use netcheck_report::Report;
use netcheck_slurm::Site;
use netcheck_slurm::hooks::Start;
use netcheck_slurm::hooks::peers::{Leaves, WITNESSES};
use tokio::time::Instant;

use crate::commands::job_options::JobOptions;
use crate::config::Config;
use crate::measure::{Cluster, SHORTEST_CHECK, measure};

pub struct Inquiry<'a> {
    pub options: JobOptions,
    pub config: &'a Config,
    pub site: &'a Site,
    pub start: &'a Start,
    /// A job is about to start, so its broadcasts and its path to the controller are rehearsed.
    pub is_launch: bool,
    /// Nodes that are checked in any case.
    pub also: Vec<String>,
    pub until: Instant,
}

impl Inquiry<'_> {
    /// Checks the job or, as Prolog, this node.
    pub fn check(&self) -> Result<Report> {
        let topologies = self.options.topologies(self.config, self.site, &mut Vec::new())?;
        let spans = topologies.first().map(|(_, topology)| topology.spans()).unwrap_or_default();
        let (leaves, nodes) = (Leaves::new(&spans), &self.start.nodes);
        let circle = |node: &String, peers| -> Vec<String> {
            let witnesses = leaves.witnesses(node, nodes, peers);
            nodes.iter().filter(|name| *name == node || witnesses.contains(name)).cloned().collect()
        };
        let leads = self.is_launch && self.start.node.as_ref().is_none_or(|node| *node == nodes[0]);
        let launch = bursts::width(
            usize::MAX,
            self.site.limits(if leads { nodes.len() } else { 0 }).tree_width,
            false,
        )
        .max(WITNESSES);
        let mut checked = match &self.start.node {
            Some(node) => circle(node, if leads { launch } else { WITNESSES }),
            None => nodes.clone(),
        };
        let more: Vec<_> =
            self.also.iter().filter(|name| !checked.contains(name)).cloned().collect();
        checked.extend(more);
        self.look_at(&checked, leads)
    }

    /// Only the check that `leads` rehearses the launch, so that a job causes one ARP burst and one
    /// call on the controller.
    fn look_at(&self, nodes: &[String], leads: bool) -> Result<Report> {
        let hosts = nodes.iter().map(|name| self.site.host(name)).collect();
        let mut job: Job = self.options.job_of(hosts, self.config, self.site, Vec::new())?;
        (job.prolog_grade, job.controller_required, job.slurm_job) =
            (true, false, Some(self.start.job.clone()).filter(|id| !id.is_empty()));
        // Without a job, do not ask Slurm:
        // one dead witness would cause a call from each of its peers.
        job.asks_slurm &= job.slurm_job.is_some();
        if !leads {
            job.probes.retain(|probe| *probe != Probe::ArpBurst);
            job.forget_controller();
        }
        let identity = self.options.identity(self.config, &mut job)?;
        let now = Instant::now();
        job.deadline = self.until.saturating_duration_since(now);
        ensure!(job.deadline >= SHORTEST_CHECK, "too little of the deadline was left");
        let cluster = Cluster {
            options: &self.options,
            config: self.config,
            own: self.start.node.as_deref(),
        };
        measure(identity, &job, self.site, Some(cluster), now, &|_| {})
    }
}
