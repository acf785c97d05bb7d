//! `netcheck topology`: the switch tree, its faults, and how a job lies in it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use netcheck_core::model::{Kind, Severity, Verdict};
use netcheck_core::words;
use netcheck_report::{Finding, Review};
use netcheck_slurm::controller::tuning::Parameters;
use netcheck_slurm::topology::placement::Placement;
use netcheck_slurm::topology::{Topology, racks, tree};
use netcheck_slurm::{Site, allocation};
use serde_json::json;

use super::output::PlainOptions;
use super::selection::SLURM_TIMEOUT;
use crate::config::Config;

const TREE_LINES: usize = 40;

/// Draw the switch tree, find its faults, and count the leaves that a job spans
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A topology.conf or topology.yaml [default: the one beside slurm.conf]
    #[arg(long, value_name = "FILE")]
    topology: Option<String>,
    /// Which of a topology.yaml's topologies [default: the cluster's default]
    #[arg(long)]
    name: Option<String>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
    /// Count the leaves that these nodes span
    #[arg(long, short = 'w', value_name = "HOSTLIST", group = "placed")]
    nodes: Vec<String>,
    /// Count the leaves that this job spans
    #[arg(long, value_name = "ID", value_parser = allocation::job_id, group = "placed")]
    job: Option<String>,
    /// The most leaves that were asked for [default: the job's own]
    #[arg(
        long,
        value_name = "N",
        requires = "placed",
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    switches: Option<u32>,
    /// Print an Ansible inventory instead, with a rack for each leaf
    #[arg(long, conflicts_with_all = ["placed", "format"])]
    inventory: bool,
    /// Draw the whole tree, however large
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let load = if args.topology.is_some() { Site::load_if_sound } else { Site::load };
    let site = load(args.slurm_conf.as_deref(), &config.slurm)?;
    let tied = |entry: &String| super::job_options::tied_file(entry).1.to_owned();
    let path = args
        .topology
        .as_ref()
        .map(tied)
        .or_else(|| site.topology_path())
        .or(config.topology.first().map(tied));
    let (topology, path) = match path {
        Some(path) => (Topology::read_for(&path, args.name.as_deref(), &site.conf)?, path),
        None => {
            // A configless client has no files.
            let asked = site
                .path
                .is_none()
                .then(|| Topology::ask(&site.client(super::selection::SLURM_BRIEF_TIMEOUT)).ok())
                .flatten();
            (
                asked.context(
                    "found no topology.conf or topology.yaml beside slurm.conf: name one with \
                     --topology",
                )?,
                "slurmctld".into(),
            )
        }
    };
    let spans = topology.spans();
    if args.inventory {
        return super::output::print(&format!("{:#}\n", racks::racks(&spans, &site.conf)?))
            .map(|()| Verdict::Pass);
    }
    let placement = placed_nodes(args, &site)?
        .map(|(nodes, requested)| Placement::new(&spans, nodes, requested));

    let parameters = Parameters::parse(&site.conf.scheduler_parameters);
    let mut findings = placement
        .as_ref()
        .map(|placement| placement.findings(&spans, &parameters))
        .unwrap_or_default();
    findings.extend(netcheck_slurm::topology::review::findings(&topology, &spans, &site.conf));
    let unused = site.ignores_topology(&path);
    if let Some(why) = &unused {
        // Slurm ignores this file, so its faults are only `info` unless the user named it.
        findings
            .iter_mut()
            .filter(|_| args.topology.is_none())
            .for_each(|finding| finding.severity = Severity::Info);
        findings.push(Finding::new(
            Kind::Topology,
            Severity::Info,
            why,
            "Set TopologyPlugin=topology/tree or topology/block if jobs are to be placed by it",
        ));
    }
    let nodes: std::collections::HashSet<_> = spans.iter().flat_map(|span| &span.nodes).collect();
    let all_well = match &placement {
        Some(placement) => placement.sentence(),
        None if spans.is_empty() => {
            format!("{} defines no switches, so Slurm takes the network to be flat", path.display())
        }
        None if topology.is_tree => {
            format!("One tree joins all {}", words::count(nodes.len(), "node"))
        }
        None => format!(
            "{} in {}",
            words::count(nodes.len(), "node"),
            words::count(spans.len(), "block")
        ),
    };
    let mut review =
        Review::new(findings, unused.filter(|_| args.topology.is_none()).unwrap_or(all_well));
    let marked = placement.as_ref().map_or(&[][..], |placement| &placement.leaves);
    review.body =
        tree::draw(&topology, &spans, marked, if args.verbose { usize::MAX } else { TREE_LINES });
    if let Some(placement) = placement.as_ref().filter(|_| review.verdict() != Verdict::Pass) {
        review.body.extend([String::new(), format!("{}.", placement.sentence())]);
    }
    let listed = topology.switches.iter().map(
        |switch| json!({"name": switch.name, "nodes": switch.nodes, "switches": switch.children}),
    );
    review.details = json!({"switches": listed.collect::<Vec<_>>(), "placement": placement});
    review.notes = site.conf.warnings;
    args.output.show(&review)
}

/// The nodes to place, and the `--switches` to hold them to.
fn placed_nodes(args: &Args, site: &Site) -> Result<Option<(Vec<String>, Option<usize>)>> {
    let requested = args.switches.map(|most| most as usize);
    let Some(id) = &args.job else {
        return Ok(Some((allocation::names("--nodes", &args.nodes)?, requested))
            .filter(|(nodes, _)| !nodes.is_empty()));
    };
    let job = site.client(SLURM_TIMEOUT).job(id)?;
    ensure!(!job.nodes.is_empty(), "the job {id} has no nodes yet");
    Ok(Some((job.nodes, requested.or(job.switches))))
}
