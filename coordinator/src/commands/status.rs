//! `netcheck status`: each agent's version, and when its identity expires.

use std::time::SystemTime;

use anyhow::Result;
use tokio::time::Instant;

use super::job_options::JobOptions;
use super::output::PlainOptions;
use super::selection::{Selection, allocation};
use crate::config::Config;
use crate::fleet::{Fleet, QuicFleet};
use crate::model::Verdict;
use crate::runtime::block_on;
use crate::{review, session};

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
        && allocation()?.is_empty();
    let options = JobOptions { selection, pki: args.pki, ..Default::default() };
    let mut job = options.job(config, false)?;
    job.forget_controller();
    let identity = options.identity(config, &mut job)?;
    let review = block_on(async {
        let fleet = QuicFleet::new(identity, job.hosts.len())?;
        let record = session::reach_agents(&fleet, &job, Instant::now()).await;
        fleet.close().await;
        Ok(review::agents::review(&record, fleet.holder(), SystemTime::now()))
    })?;
    args.output.show(&review)
}
