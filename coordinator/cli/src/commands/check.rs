//! The main job: check some nodes and report.

use anyhow::Result;
use netcheck_core::model::Verdict;

use super::job_options::JobOptions;
use super::{dry_run, output, unresponsive, witnesses};
use crate::config::Config;
use crate::hooks::enforce;
use crate::measure::{Cluster, measure};

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(id = "check")]
pub struct Args {
    #[command(flatten)]
    job: JobOptions,
    /// Show what would be checked and sent; needs no identity, and sends nothing
    #[arg(long, help_heading = "Check")]
    dry_run: bool,
    /// Drain the nodes that are at fault, within the limits under [prolog]
    #[arg(long, conflicts_with = "dry_run", help_heading = "Check")]
    drain: bool,
    /// Print only this, for a script
    #[arg(long, value_enum, value_name = "WHAT", conflicts_with_all = ["dry_run", "format", "output"], help_heading = "Output")]
    print: Option<output::Answer>,
    #[command(flatten)]
    output: output::Options,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let mut started = std::time::Instant::now();
    if args.dry_run {
        return dry_run::show(&args.job.job(config, true)?, config, args.output.format())
            .map(|()| Verdict::Pass);
    }
    let mut options = args.job.or_launched(config);
    options.selection.keeps_unresponsive = true;
    let mut job = options.job(config, false)?;
    unresponsive::set_aside_the_dead(&options, config, &mut job)?;
    job = witnesses::borrow(&options, config, job)?;
    let site = options.selection.site(config)?;
    let (identity, _launched) = options.agents(config, &mut job, &mut started)?;
    let before_asking = std::time::Instant::now();
    dry_run::give_notice(&job)?;
    started += before_asking.elapsed();
    let asked = job.asks_slurm.then(|| unresponsive::ask(&site));
    // Launched agents run only on the nodes that were named.
    let cluster =
        options.launch.is_none().then_some(Cluster { options: &options, config, own: None });
    let mut report = measure(identity, &job, &site, cluster, started.into(), &output::progress)?;
    if let Some(asked) = asked {
        report = unresponsive::add(report, &asked);
    }
    if super::status::explain_expired(&mut report.record, &options, config, |it| {
        it.peer_pings.iter().any(|ping| ping.host_answered)
    }) {
        report = netcheck_report::Report::new(report.record);
    }
    if !job.prolog_grade {
        report = crate::infiniband::with_switch_ends(report, &job.infiniband);
    }
    let shown = match args.print {
        Some(answer) => args.output.answer(answer, &report),
        None => args.output.show(&report),
    };
    if args.drain {
        output::complain(&enforce::by_hand(&report, config, &site));
    }
    shown
}
