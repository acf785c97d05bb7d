//! `netcheck history`: which faults stood when, which jobs they met, and what enforcing would do.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use netcheck_report::history::{self, Incident, Past, Place};
use netcheck_report::{SCHEMA, html};
use netcheck_slurm::accounting::PastJob;
use netcheck_slurm::client::Client;
use netcheck_slurm::{Site, allocation};
use netcheck_store::history::{History, Query};

use super::output;
use super::selection::SLURM_TIMEOUT;
use crate::config::Config;

const ROWS: usize = 20;
const DAY: Duration = Duration::from_secs(86_400);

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
    since: Option<Moment>,
    /// Until then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Moment>,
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

#[derive(Clone, Copy, Debug)]
struct Moment {
    time: SystemTime,
    /// Only a time of day was given, and `time` is its latest occurrence.
    is_undated: bool,
}

fn moment(text: &str) -> Result<Moment> {
    let now = jiff::Zoned::now();
    let ago =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let local =
        |it: jiff::civil::DateTime| Some(it.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    let dated = text.parse::<jiff::Timestamp>().ok().or_else(|| local(text.parse().ok()?));
    let of_day = || {
        let time: jiff::civil::Time = text.parse().ok()?;
        let day = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
        Some(Moment { time: local(day.to_datetime(time))?.into(), is_undated: true })
    };
    ago.or(dated.map(Into::into))
        .map(|time| Moment { time, is_undated: false })
        .or_else(of_day)
        .context("give an age such as 2h, or a local time such as \"2026-03-01 03:00\"")
}

fn query(args: &Args) -> Result<Query> {
    let since = args.since.map(|it| it.time);
    // At 03:12, the 03:15 that follows 03:10 is still to come.
    let until = args.until.map(|it| match it.is_undated && since > Some(it.time) {
        true => it.time + DAY,
        false => it.time,
    });
    if let Some((since, until)) = since.zip(until) {
        let [from, to] = [since, until].map(history::local_time);
        ensure!(since <= until, "--since ({from}) is after --until ({to})");
    }
    let nodes = allocation::names("--nodes", &args.nodes)?.into_iter().collect();
    Ok(Query { since, until, job: None, nodes })
}

/// The jobs that Slurm names, or a note on why it names none.
fn ask(
    site: &Site,
    notes: &mut Vec<String>,
    question: impl FnOnce(Client) -> Result<Vec<PastJob>>,
) -> Vec<PastJob> {
    if site.path.is_none() {
        return Vec::new();
    }
    question(site.client(SLURM_TIMEOUT))
        .inspect_err(|error| notes.push(format!("Slurm could not say which jobs ran: {error:#}.")))
        .unwrap_or_default()
}

fn of_all(store: &History, site: &Site, query: Query) -> Result<Past> {
    let mut past = store.read(&query)?;
    let first = past.incidents.first().map(|it| it.start);
    let last = past.incidents.iter().map(|it| it.end.unwrap_or_else(SystemTime::now)).max();
    if let Some((first, last)) = first.zip(last) {
        let since = first.max(query.since.unwrap_or(first));
        let until = last.min(query.until.unwrap_or(last));
        let jobs = ask(site, &mut past.notes, |slurm| slurm.jobs_between(since, until));
        add_jobs(&mut past, &jobs);
    }
    Ok(past)
}

fn of_job(store: &History, site: &Site, query: Query, id: &str) -> Result<Past> {
    let mut notes = Vec::new();
    let jobs = ask(site, &mut notes, |slurm| slurm.past_job(id));
    // The history knows 1234_5 and 1234+1 by their plain numbers.
    let own = jobs.iter().rfind(|it| it.id == id).or(jobs.last());
    let number = own.map_or(id, |it| &it.id);
    let mut past = store.read(&Query { job: Some(number.into()), ..query.clone() })?;
    past.notes.extend(notes);
    add_jobs(&mut past, &jobs);
    past.incidents
        .retain(|it| it.jobs.contains(id) || jobs.iter().any(|job| it.jobs.contains(&job.id)));
    past.may_be_watched = own.is_none() && past.summary.watched_seconds > 0;
    let during = |it: &PastJob| {
        store.read(&Query {
            since: Some(it.start),
            until: it.end,
            job: Some(number.into()),
            ..query
        })
    };
    past.summary.watched_seconds =
        own.map(during).transpose()?.map_or(0, |it| it.summary.watched_seconds);
    Ok(past)
}

pub fn run(args: &Args, config: &Config) -> Result<()> {
    let query = query(args)?;
    let (store, site) =
        (config.history.or_in(args.history.as_deref()), Site::load_if_sound(None, &config.slurm)?);
    let past = match &args.job {
        Some(id) => of_job(&store, &site, query, id)?,
        None => of_all(&store, &site, query)?,
    };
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
            let (nodes, switches): (Vec<_>, Vec<_>) = history::recurring(&past)
                .into_iter()
                .partition(|it| matches!(it.place, Place::Node(_)));
            all["recurring"] = serde_json::to_value(nodes)?;
            all["recurring_switches"] = serde_json::to_value(switches)?;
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
