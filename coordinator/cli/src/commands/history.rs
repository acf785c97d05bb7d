//! `netcheck history`: the kept runs, and the nodes that keep coming up in them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use netcheck_core::model::{Severity, Verdict};
use netcheck_core::words;
use netcheck_proto::hostlist;
use netcheck_report::SCHEMA;
use netcheck_report::text::page::{BOLD, PLAIN, Page, verdict_style};
use netcheck_slurm::allocation;
use netcheck_store::saved;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::output::{self, PlainFormat, PlainOptions};
use crate::config::Config;

const ROWS: usize = 20;

/// List the runs that the prolog and `watch` kept, and the nodes that keep coming up
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// Only the runs for this job
    #[arg(long, short, value_name = "ID")]
    job: Option<String>,
    /// Only the runs that checked any of these nodes
    #[arg(long, short = 'w', alias = "node", value_name = "HOSTLIST")]
    nodes: Vec<String>,
    /// Only the runs from then on: an age such as 2h, or a date and time in UTC
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only the runs before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<SystemTime>,
    /// List every run, and not just the last 20
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    output: PlainOptions,
}

#[derive(Deserialize, Serialize)]
struct Run {
    #[serde(default)]
    file: String,
    #[serde(with = "humantime_serde")]
    started: SystemTime,
    job: Option<String>,
    hostlist: String,
    verdict: Verdict,
    summary: String,
    #[serde(skip_serializing)]
    findings: Vec<Finding>,
}

/// The little that is needed of a finding. Its kind may be one that only a later release knows.
#[derive(Deserialize)]
struct Finding {
    kind: String,
    severity: Severity,
    nodes: Vec<String>,
    switches: Vec<String>,
    evidence: serde_json::Value,
}

#[derive(Serialize)]
struct Recurring<'a> {
    node: &'a str,
    /// The runs for one job count once.
    runs: usize,
    /// How often the node went wrong after a clean run, or its link was seen to drop.
    episodes: usize,
    kinds: BTreeSet<&'a str>,
    last: String,
}

fn moment(text: &str) -> Result<SystemTime> {
    let ago =
        humantime::parse_duration(text).ok().and_then(|age| SystemTime::now().checked_sub(age));
    let dated = ["", ":00", " 00:00:00"]
        .iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok());
    ago.or(dated).context("give an age such as 2h, or a time such as \"2026-03-01 03:00\"")
}

pub fn run(args: &Args, config: &Config) -> Result<()> {
    let history = config.history.or_in(args.history.as_deref());
    let nodes: HashSet<String> = allocation::names("--nodes", &args.nodes)?.into_iter().collect();
    let is_wanted = |run: &Run| {
        let has_node = || {
            hostlist::expand(&run.hostlist)
                .unwrap_or_default()
                .iter()
                .any(|name| nodes.contains(name))
        };
        (args.job.is_none() || run.job == args.job)
            && args.since.is_none_or(|since| run.started >= since)
            && args.until.is_none_or(|until| run.started < until)
            && (nodes.is_empty() || has_node())
    };
    let (mut runs, mut notes) = (Vec::new(), Vec::new());
    for kept in history.list(".json")? {
        match saved::read_conclusions::<Run>(&kept.path) {
            Ok(run) => runs.extend(
                is_wanted(&run).then(|| Run { file: kept.path.display().to_string(), ..run }),
            ),
            Err(error) => notes.push(format!("Passed over {error:#}.")),
        }
    }
    runs.sort_by_key(|run| run.started);
    let recurring = recurring(&runs);
    match args.output.format {
        PlainFormat::Json => output::print(&format!(
            "{:#}\n",
            json!({"schema": SCHEMA, "runs": runs, "recurring": recurring, "notes": notes})
        )),
        PlainFormat::Text => output::print_styled(&text(
            &runs,
            &recurring,
            &notes,
            if args.verbose { usize::MAX } else { ROWS },
        )),
    }
}

/// The nodes that went wrong more than once or in several jobs, other than for their switch;
/// the most frequent first.
fn recurring(runs: &[Run]) -> Vec<Recurring<'_>> {
    let (mut seen, mut nodes) = (HashSet::new(), BTreeMap::<&str, Recurring>::new());
    let (mut failing, mut jobs) =
        (HashSet::<&str>::new(), BTreeMap::<&str, BTreeSet<&String>>::new());
    for run in runs {
        let mut still = HashSet::new();
        for finding in run
            .findings
            .iter()
            .filter(|finding| finding.severity > Severity::Info && finding.switches.is_empty())
        {
            for node in &finding.nodes {
                let recurring_node = nodes.entry(node).or_insert(Recurring {
                    node,
                    runs: 0,
                    episodes: 0,
                    kinds: BTreeSet::new(),
                    last: String::new(),
                });
                recurring_node.runs +=
                    usize::from(seen.insert((node, run.job.as_ref().unwrap_or(&run.file))));
                recurring_node.kinds.insert(&finding.kind);
                jobs.entry(node).or_default().extend(&run.job);
                recurring_node.episodes += usize::from(failing.insert(node));
                let drops =
                    finding.evidence.get("drops").and_then(serde_json::Value::as_u64).unwrap_or(0);
                recurring_node.episodes = recurring_node.episodes.max(drops as usize);
                still.insert(node.as_str());
                recurring_node.last = words::time(run.started);
            }
        }
        if run.verdict != Verdict::Incomplete && !failing.is_empty() {
            let checked: HashSet<String> =
                hostlist::expand(&run.hostlist).unwrap_or_default().into_iter().collect();
            failing.retain(|node| still.contains(node) || !checked.contains(*node));
        }
    }
    let mut recurring: Vec<_> =
        nodes.into_values().filter(|it| it.episodes > 1 || jobs[it.node].len() > 1).collect();
    recurring.sort_by_key(|recurring_node| {
        std::cmp::Reverse((recurring_node.episodes, recurring_node.runs))
    });
    recurring
}

fn text(runs: &[Run], recurring: &[Recurring], notes: &[String], rows: usize) -> String {
    let mut page = Page::new(output::width());
    let shown = &runs[runs.len().saturating_sub(rows)..];
    let rest = if shown.len() < runs.len() {
        format!("; the last {} follow, and --verbose shows all", shown.len())
    } else {
        String::new()
    };
    page.line(
        BOLD,
        &format!(
            "{}, {} of which did not pass{rest}.",
            words::count(runs.len(), "kept run"),
            runs.iter().filter(|run| run.verdict != Verdict::Pass).count()
        ),
    );
    for run in shown {
        let job = run.job.as_ref().map_or(String::new(), |id| format!("job {id}, "));
        let nodes = words::nodes(hostlist::expand(&run.hostlist).unwrap_or_default());
        page.item(
            verdict_style(run.verdict),
            &format!("{}  {}", words::time(run.started), run.verdict),
            &format!("{job}{nodes}"),
        );
        if run.verdict != Verdict::Pass {
            page.item(PLAIN, "", &format!("{}.", run.summary));
            page.item(PLAIN, "", &run.file);
        }
    }
    let recurring: Vec<_> = recurring.iter().filter(|it| it.episodes > 1).collect();
    if !recurring.is_empty() {
        let row = |it: &Recurring| {
            vec![it.node.into(), words::list(&it.kinds), it.last.clone(), it.episodes.to_string()]
        };
        let header = ["KEEPS COMING UP", "FOR", "LAST", "TIMES"].map(String::from).to_vec();
        page.gap();
        page.table(
            3,
            &[header]
                .into_iter()
                .chain(recurring.into_iter().take(rows).map(row))
                .collect::<Vec<_>>(),
        );
    }
    notes.iter().take(rows).for_each(|note| page.item(PLAIN, "note", note));
    page.finish()
}
