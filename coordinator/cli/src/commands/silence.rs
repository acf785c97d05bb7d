//! `netcheck silence`: known faults, reported as `info` for a while.

use std::fs::File;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use netcheck_core::model::Kind;
use netcheck_core::words;
use netcheck_proto::hostlist;
use netcheck_report::text::page::Page;
use netcheck_slurm::allocation;
use netcheck_store::silences::{Entry, Silences};

use super::job_options::JobOptions;
use super::output;
use crate::config::Config;

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

/// Add, list and lift silences; checks, hooks and a running watch on this host obey them at once
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Report matching findings as `info`, and drain nothing for them
    Add(Add),
    /// Show those in force, the config file's too
    List,
    /// End some before their time
    Lift {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u32>,
    },
}

#[derive(Debug, clap::Args)]
#[command(group(
    clap::ArgGroup::new("what")
        .args(["kind", "nodes", "switch", "network"])
        .required(true)
        .multiple(true)
))]
struct Add {
    /// [default: all kinds]
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        value_name = "KINDS",
        hide_possible_values = true
    )]
    kind: Vec<Kind>,
    /// Only findings that lie in these nodes alone
    #[arg(long, short = 'w', value_name = "HOSTLIST")]
    nodes: Vec<String>,
    /// Or in the nodes below this switch of the topology
    #[arg(long, alias = "rack", value_name = "NAME")]
    switch: Vec<String>,
    /// Only on this network, by id or interface
    #[arg(long)]
    network: Option<String>,
    /// How long it lasts, a year at most
    #[arg(
        long = "for",
        value_name = "TIME",
        value_parser = humantime::parse_duration,
        default_value = "1day"
    )]
    length: Duration,
    #[arg(long, value_name = "TEXT", default_value = "")]
    reason: String,
}

pub fn run(args: Args, config: &Config) -> Result<()> {
    let path = config.silence_file.as_deref().context("there is no place for silences")?;
    // Lock the folder, so that two admins at once do not lose each other's silences.
    let folder = File::open(path.parent().filter(|it| it.is_dir()).unwrap_or(".".as_ref()))?;
    for _ in (0..100).take_while(|_| folder.try_lock().is_err()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut all = Silences::read(path)?;
    all.silence.retain(|entry| entry.until.elapsed().is_err());
    match args.action.unwrap_or(Action::List) {
        Action::List => return list(&all, config),
        Action::Add(add) => {
            all.last_id = all.last_id.saturating_add(1);
            all.silence.push(entry(all.last_id, add, config)?);
        }
        Action::Lift { ids } => {
            for id in &ids {
                ensure!(
                    all.silence.iter().any(|it| it.id == *id),
                    "there is no silence {id}; `netcheck silence` lists them"
                );
            }
            all.silence.retain(|it| !ids.contains(&it.id));
        }
    }
    all.write(path)?;
    list(&all, config)
}

fn entry(id: u32, add: Add, config: &Config) -> Result<Entry> {
    ensure!(add.length <= LONGEST, "a silence lasts a year at most");
    let mut nodes = allocation::names("--nodes", &add.nodes)?;
    if !add.switch.is_empty() {
        let options = JobOptions::default();
        let topologies =
            options.topologies(config, &options.selection.site(config)?, &mut Vec::new())?;
        let spans: Vec<_> = topologies.iter().flat_map(|(_, it)| it.spans()).collect();
        for name in &add.switch {
            let span = spans.iter().find(|span| span.name == *name);
            nodes.extend(
                span.with_context(|| {
                    format!(
                        "the topology has no switch {name}{}",
                        words::suggestion(name, spans.iter().map(|it| &it.name))
                    )
                })?
                .nodes
                .clone(),
            );
        }
    }
    let is_everywhere = add.nodes.is_empty() && add.switch.is_empty();
    ensure!(is_everywhere || !nodes.is_empty(), "that names no node");
    Ok(Entry {
        id,
        kinds: add.kind,
        nodes: (!is_everywhere).then(|| hostlist::fold(&nodes)),
        network: add.network,
        until: SystemTime::now() + add.length,
        reason: add.reason,
    })
}

fn list(all: &Silences, config: &Config) -> Result<()> {
    let or_all = |text: Option<String>| text.filter(|it| !it.is_empty()).unwrap_or("all".into());
    let added = all.silence.iter().map(|it| {
        vec![
            it.id.to_string(),
            or_all(Some(words::list(it.kinds.iter().map(Kind::to_string)))),
            or_all(it.nodes.clone()),
            or_all(it.network.clone()),
            words::time(it.until),
            it.reason.clone(),
        ]
    });
    let own = config.silences()?.into_iter().filter(|it| it.holds_at(SystemTime::now()));
    let own = own.map(|it| {
        vec![
            "config".into(),
            it.kind.to_string(),
            or_all(it.nodes.map(hostlist::fold)),
            or_all(it.network),
            it.until,
            it.reason,
        ]
    });
    let rows: Vec<_> =
        [["ID", "KINDS", "NODES", "NETWORK", "UNTIL", "REASON"].map(String::from).to_vec()]
            .into_iter()
            .chain(added)
            .chain(own)
            .collect();
    if rows.len() == 1 {
        return output::print("Nothing is silenced.\n");
    }
    let mut page = Page::new(None);
    page.table(6, &rows);
    output::print_styled(&page.finish())
}
