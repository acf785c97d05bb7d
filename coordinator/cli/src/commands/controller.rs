//! `netcheck controller`: is it slurmctld, and not the network?

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use netcheck_core::model::Verdict;
use netcheck_slurm::Site;
use netcheck_slurm::controller::review::review_with;
use netcheck_slurm::controller::sdiag::Statistics;
use netcheck_slurm::controller::tuning::Parameters;
use netcheck_slurm::text_file::read_text;
use netcheck_slurm::version::{SERVER_THREADS, Version};

use super::job_options::duration;
use super::output::PlainOptions;
use crate::config::Config;

const MAX_BYTES: u64 = 16 << 20;

/// Say whether slurmctld is the bottleneck, and what to tune; changes nothing
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Saved output of sdiag [default: take two samples now]
    #[arg(long, value_name = "FILE")]
    sdiag: Option<PathBuf>,
    /// The release of Slurm, which decides how many RPCs it serves at once [default: that of its
    /// commands here, if live]
    #[arg(long, value_name = "RELEASE")]
    slurm_version: Option<Version>,
    /// The time between the two samples
    #[arg(
        long,
        value_name = "TIME",
        value_parser = duration,
        default_value = "5s",
        conflicts_with = "sdiag"
    )]
    interval: Duration,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let site = Site::load_if_sound(args.slurm_conf.as_deref(), &config.slurm)?;
    let statistics = match &args.sdiag {
        Some(path) => Statistics::parse(&read_text(path, MAX_BYTES)?)
            .with_context(|| path.display().to_string())?,
        None => live(&site, args.interval)?,
    };
    let version = args.slurm_version.or_else(|| site.version().filter(|_| args.sdiag.is_none()));
    let configured =
        Parameters::parse(site.conf.setting("slurmctldparameters").unwrap_or_default())
            .number("conmgr_threads");
    let is_here = args.sdiag.is_none()
        && site.conf.controllers.iter().any(|host| host.name == netcheck_agent::hostname());
    let processors = std::thread::available_parallelism()
        .ok()
        .filter(|_| is_here)
        .map(|count| count.get() as u64);
    let pool = version.map_or(configured.unwrap_or(SERVER_THREADS), |it| {
        it.server_threads(configured, processors)
    });
    let mut review = review_with(&statistics, &site.conf, args.sdiag.is_none(), pool);
    review.notes = site.conf.warnings;
    if version.is_none() && configured.is_none() && statistics.server_threads >= 8 {
        review.notes.push(
            "Slurm 24.11 and later serve far fewer than 256 RPCs at once; name the release with \
             --slurm-version."
                .into(),
        );
    }
    if site.path.is_none() && !review.findings.is_empty() {
        review.notes.push(
            "No slurm.conf was read, so Slurm's defaults were assumed; name it with --slurm-conf."
                .into(),
        );
    }
    args.output.show(&review)
}

fn live(site: &Site, interval: Duration) -> Result<Statistics> {
    let sample = || {
        let text = site.client(site.conf.limits.message_timeout + Duration::from_secs(1)).sdiag();
        Statistics::parse(&text.context(
            "cannot sample slurmctld; `netcheck --all` shows whether the network to it works",
        )?)
        .context("in sdiag's output")
    };
    let first = sample()?;
    let started = Instant::now();
    std::thread::sleep(Duration::from_secs(interval.as_secs().max(1)));
    Ok(sample()?.since(&first, started.elapsed().as_secs_f64().round() as u64))
}
