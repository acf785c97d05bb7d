//! `netcheck status`: each agent's version, and when its identity expires.

use std::time::SystemTime;

use anyhow::Result;
use netcheck_check::fleet::{Fleet, QuicFleet};
use netcheck_check::job::Job;
use netcheck_check::runtime::block_on;
use netcheck_check::session;
use netcheck_core::model::{Contact, Host, Record, Verdict};
use netcheck_proto::identity::{CERT_FILE, Holder};
use netcheck_slurm::allocation::{allocation, names};
use tokio::time::Instant;

use super::job_options::JobOptions;
use super::output::PlainOptions;
use super::selection::Selection;
use crate::config::Config;

/// Show each agent's version and when its identity expires; sends no probes
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<std::path::PathBuf>,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: Args, config: &Config) -> Result<Verdict> {
    let mut selection = args.selection;
    selection.all |= selection.nodes.is_empty()
        && selection.partition.is_empty()
        && selection.job.is_none()
        && selection.reservation.is_none()
        && allocation()?.is_empty();
    let options = JobOptions { selection, pki: args.pki, ..Default::default() };
    let mut job = options.job(config, false)?;
    // Without the controller's agent, no check tries the paths that Slurm itself takes.
    let excluded = names("--exclude", &options.selection.exclude)?;
    job.hosts.iter_mut().filter(|it| !excluded.contains(&it.name)).for_each(|it| it.in_job = true);
    let (mut record, leader) = reach(&options, config, job)?;
    explain_expired(&mut record, &options, config, |_| true);
    args.output.show(&netcheck_report::status::review(&record, &leader, SystemTime::now()))
}

/// What the agents of the job's nodes say of themselves, and who asked them.
pub fn reach(options: &JobOptions, config: &Config, mut job: Job) -> Result<(Record, Holder)> {
    job.forget_controller();
    let (identity, _launched) = options.agents(config, &mut job, &mut std::time::Instant::now())?;
    block_on(async {
        let fleet = QuicFleet::new(identity, job.hosts.len())?;
        let record = session::reach_agents(&fleet, &job, Instant::now()).await;
        fleet.close().await;
        Ok((record, fleet.holder().clone()))
    })
}

/// An agent does not start on an expired identity. The authority's folder tells, if it is on this host.
pub fn explain_expired(
    record: &mut Record,
    options: &JobOptions,
    config: &Config,
    is_up: fn(&Host) -> bool,
) -> bool {
    let nodes = options.pki.as_ref().unwrap_or(&config.operator_identity).with_file_name("nodes");
    let mut has_explained = false;
    for host in record.hosts.iter_mut().filter(|it| it.contact == Contact::Silent && is_up(it)) {
        if let Ok(holder) = Holder::read(&nodes.join(&host.name).join(CERT_FILE))
            && holder.expires <= SystemTime::now()
        {
            host.contact = Contact::Refused(format!(
                "its identity expired on {}; renew it with `netcheck pki issue --renew`",
                &netcheck_core::words::time(holder.expires)[..10]
            ));
            has_explained = true;
        }
    }
    has_explained
}
