//! Nodes that Slurm has as not responding. One that netcheck reaches all the same is worth a finding.
use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;
use netcheck_check::job::Job;
use netcheck_core::model::HostId;
use netcheck_core::words;
use netcheck_report::Report;
use netcheck_slurm::Site;

use super::job_options::JobOptions;
use super::selection::SLURM_BRIEF_TIMEOUT;
use super::status::reach;
use crate::config::Config;

const ROLL_CALL: Duration = Duration::from_millis(600);
/// How long a finished check waits for Slurm's view.
const LINGER: Duration = Duration::from_millis(30);

/// Leaves out those that netcheck cannot reach either, which Slurm already keeps jobs off.
pub fn set_aside_the_dead(options: &JobOptions, config: &Config, job: &mut Job) -> Result<()> {
    let ids: Vec<HostId> = job.hosts.keys().filter(|id| job.hosts[*id].is_unresponsive).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let mut gone: BTreeSet<HostId> = ids.iter().copied().collect();
    if options.launch.is_none() {
        let others = job.hosts.keys().filter(|id| !gone.contains(id)).collect();
        let mut roll_call = Job { deadline: ROLL_CALL, ..job.clone() };
        roll_call.leave_out(&others);
        if let Ok((record, _)) = reach(options, config, roll_call) {
            gone = ids
                .iter()
                .zip(&record.hosts)
                .filter(|(_, host)| !host.was_checked())
                .map(|(id, _)| *id)
                .collect();
        }
    }
    let names = words::nodes(gone.iter().map(|id| &job.hosts[*id].name));
    job.notes.extend(
        (!gone.is_empty())
            .then(|| format!("Set aside, as Slurm has them as not responding: {names}.")),
    );
    job.leave_out(&gone);
    anyhow::ensure!(
        job.nodes().next().is_some(),
        "Slurm has all of these nodes as down or powered off: {names}; --nodes checks them all \
         the same"
    );
    Ok(())
}

/// Asks Slurm while the check runs.
pub fn ask(site: &Site) -> Receiver<HashSet<String>> {
    let ((sender, receiver), slurm) = (mpsc::channel(), site.client(SLURM_BRIEF_TIMEOUT));
    std::thread::spawn(move || {
        sender.send(
            slurm
                .nodes()
                .into_iter()
                .flatten()
                .filter(|it| it.is_unresponsive())
                .map(|it| it.host.name)
                .collect(),
        )
    });
    receiver
}

pub fn add(mut report: Report, asked: &Receiver<HashSet<String>>) -> Report {
    let names = asked.recv_timeout(LINGER).unwrap_or_default();
    let mut hosts = report.record.hosts.iter_mut().filter(|it| names.contains(&it.name)).peekable();
    if hosts.peek().is_none() {
        return report;
    }
    hosts.for_each(|host| host.is_unresponsive = true);
    Report::new(report.record)
}
