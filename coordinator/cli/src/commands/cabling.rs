//! `netcheck cabling`: which switch and port each interface is plugged into.

use std::path::PathBuf;

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_report::cabling;

use super::job_options::JobOptions;
use super::output::{self, PlainOptions};
use super::selection::Selection;
use super::status::reach;
use crate::config::Config;
use crate::launch::Launcher;

/// List the switch and port of every interface, by LLDP and ibnetdiscover, and the cables that are out of place
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The identity folder [default: /etc/netcheck/pki/operator, else /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// Start short-lived agents, which ask each node's lldpd
    #[arg(long, value_enum, value_name = "HOW", conflicts_with = "pki")]
    launch: Option<Launcher>,
    /// A topology file to hold the cables to [default: the one beside slurm.conf]
    #[arg(long, value_name = "[NETWORK=]FILE")]
    topology: Vec<String>,
    /// Write the leaves of this network (id or interface) as a topology.conf
    #[arg(long, value_name = "NETWORK", conflicts_with = "format")]
    emit: Option<String>,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: Args, config: &Config) -> Result<Verdict> {
    let Args { selection, pki, launch, topology, .. } = args;
    let options = JobOptions { selection, pki, launch, topology, ..Default::default() };
    let mut job = options.job(config, false)?;
    let swept = crate::infiniband::sweep(&config.agent.sysfs, &mut job.notes);
    swept.iter().for_each(|map| std::sync::Arc::make_mut(&mut job.infiniband).update(map.clone()));
    let (mut record, _) = reach(&options, config, job)?;
    if let Err(error) = config.history.keep_cabling(&record, swept.as_ref())
        && swept.is_some()
    {
        record.note(format!("Later checks will not know this cabling: {error:#}."));
    }
    match args.emit {
        Some(network) => {
            record.notes.iter().for_each(|note| output::complain(note));
            output::print(&netcheck_report::topology_conf::emit(&record, &network)?)
                .map(|()| Verdict::Pass)
        }
        None => args.output.show(&cabling::review(&record)),
    }
}
