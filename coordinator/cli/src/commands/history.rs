//! `netcheck history`: which faults stood when, which jobs they met, and what enforcing would do.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use netcheck_report::history::{self, Incident, Past};
use netcheck_report::{SCHEMA, html};
use netcheck_slurm::accounting::PastJob;
use netcheck_slurm::{Site, allocation};
use netcheck_store::history::Query;

use super::output;
use super::selection::{SLURM_BRIEF_TIMEOUT, SLURM_TIMEOUT};
use crate::config::Config;

const ROWS: usize = 20;

/// Show which faults stood when, which jobs they met, and what enforcing would have done
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// Say whether the network failed this job
    #[arg(long, short, value_name = "ID")]
    job: Option<String>,
    /// Only what concerns any of these nodes
    #[arg(long, short = 'w', alias = "node", value_name = "HOSTLIST")]
    nodes: Vec<String>,
    /// From then on: an age such as 2h, a local time such as 03:10 or "2026-03-01 03:10", or RFC 3339
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Until then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<SystemTime>,
    /// List more than the last 20
    #[arg(long, short)]
    verbose: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
}

fn moment(text: &str) -> Result<SystemTime> {
    let now = jiff::Zoned::now();
    let ago =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let local =
        |it: jiff::civil::DateTime| Some(it.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    let dated = text.parse::<jiff::Timestamp>().ok().or_else(|| local(text.parse().ok()?));
    // A time of day alone means its latest occurrence.
    let of_day = || {
        let time: jiff::civil::Time = text.parse().ok()?;
        local(
            if time <= now.time() { now.date() } else { now.date().yesterday().ok()? }
                .to_datetime(time),
        )
    };
    ago.or(dated.or_else(of_day).map(Into::into))
        .context("give an age such as 2h, or a local time such as \"2026-03-01 03:00\"")
}

pub fn run(args: &Args, config: &Config) -> Result<()> {
    let nodes = allocation::names("--nodes", &args.nodes)?.into_iter().collect();
    let (store, site) =
        (config.history.or_in(args.history.as_deref()), Site::load_if_sound(None, &config.slurm)?);
    let query = Query { since: args.since, until: args.until, job: args.job.clone(), nodes };
    let mut past = store.read(&query)?;
    let span = past
        .incidents
        .first()
        .map(|it| it.start)
        .zip(past.incidents.iter().map(|it| it.end.unwrap_or_else(SystemTime::now)).max());
    let jobs = match (&args.job, span) {
        _ if site.path.is_none() => Ok(Vec::new()),
        (Some(id), _) => site.client(SLURM_TIMEOUT).past_job(id),
        (None, Some((first, last))) => site.client(SLURM_BRIEF_TIMEOUT).jobs_between(
            first.max(args.since.unwrap_or(first)),
            last.min(args.until.unwrap_or(last)),
        ),
        (None, None) => Ok(Vec::new()),
    };
    let jobs = jobs
        .inspect_err(|error| {
            past.notes.push(format!("Slurm could not say which jobs ran: {error:#}."))
        })
        .unwrap_or_default();
    add_jobs(&mut past, &jobs);
    if let Some(id) = &args.job {
        past.incidents.retain(|it| it.jobs.contains(id));
        let during = jobs
            .last()
            .map(|it| store.read(&Query { since: Some(it.start), until: it.end, ..query }))
            .transpose()?;
        past.summary.watched_seconds = during.map_or(0, |it| it.summary.watched_seconds);
    }
    let job = args.job.as_deref();
    match args.format {
        Format::Text => output::print_styled(&history::text(
            &past,
            job,
            if args.verbose { usize::MAX } else { ROWS },
            output::width(),
        )),
        Format::Html => output::print(&html::history::render(&past, job, SystemTime::now())),
        Format::Json => {
            let mut all = serde_json::to_value(&past)?;
            (all["schema"], all["answer"]) =
                (SCHEMA.into(), history::headlines(&past, job).remove(0).into());
            all["recurring"] = serde_json::to_value(history::recurring(&past))?;
            output::print(&format!("{all:#}\n"))
        }
    }
}

fn add_jobs(past: &mut Past, jobs: &[PastJob]) {
    for incident in &mut past.incidents {
        let met = jobs_met(incident, jobs);
        incident.jobs.extend(met);
    }
    for job in jobs {
        past.summary.outcomes.entry(job.id.clone()).and_modify(|it| *it = Some(job.state.clone()));
    }
}

fn jobs_met(incident: &Incident, jobs: &[PastJob]) -> Vec<String> {
    let meets = history::meets(&incident.nodes, &incident.pairs);
    let has_met = |job: &&PastJob| incident.overlaps(Some(job.start), job.end) && meets(&job.nodes);
    jobs.iter().filter(has_met).map(|job| job.id.clone()).collect()
}
