//! `netcheck inventory`: what netcheck believes of the nodes.

mod expectation;

use anyhow::{Result, ensure};
use netcheck_core::model::Verdict;

use super::job_options::JobOptions;
use super::output::{self, PlainOptions};
use super::selection::Selection;
use super::status::reach;
use crate::config::Config;

/// Show the hardware classes, their ports and networks, and what is left out; sends no probes
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<std::path::PathBuf>,
    /// Start short-lived agents, where none is installed
    #[arg(long, value_enum, value_name = "HOW", conflicts_with = "pki")]
    launch: Option<crate::launch::Launcher>,
    /// Write what one good node has as a group of this name, for the config file
    #[arg(long, value_name = "GROUP", conflicts_with = "format")]
    emit: Option<String>,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: Args, config: &Config) -> Result<Verdict> {
    let options = JobOptions {
        selection: args.selection,
        pki: args.pki,
        launch: args.launch,
        ..Default::default()
    };
    let job = options.job(config, false)?;
    ensure!(
        args.emit.is_none() || job.nodes().count() == 1,
        "--emit describes one node that is known to be good: name it with --nodes"
    );
    let (record, _) = reach(&options, config, job)?;
    match args.emit {
        Some(name) => output::print(&expectation::emit(&record, &name)?).map(|()| Verdict::Pass),
        None => args.output.show(&netcheck_report::inventory::review(&record)),
    }
}
