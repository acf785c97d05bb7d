//! `netcheck resume`: returns the nodes that netcheck drained, once they pass.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_core::words;
use netcheck_core::words::printable;
use netcheck_report::Report;
use netcheck_slurm::client::NodeState;
use netcheck_slurm::hooks::peers::{Leaves, WITNESSES};
use netcheck_slurm::hooks::reason::is_ours;
use netcheck_slurm::hooks::resumption::obstacle;
use netcheck_slurm::{Site, allocation};
use tokio::time::Instant;

use crate::commands::job_options::JobOptions;
use crate::commands::selection::SLURM_TIMEOUT;
use crate::commands::witnesses::of_its_class;
use crate::commands::{job_options, output};
use crate::config::Config;
use crate::measure::measure;

/// Between the rounds of a soak.
const SOAK_REST: Duration = Duration::from_secs(2);

/// Recheck the nodes that netcheck drained, against healthy peers, and return those that pass
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these, of the nodes that netcheck drained
    #[arg(long, short = 'w', value_name = "HOSTLIST")]
    nodes: Vec<String>,
    /// Check them, but return none
    #[arg(long)]
    check_only: bool,
    /// Check them again and again for this long, and return only those that pass every time
    #[arg(long, value_name = "TIME", value_parser = job_options::duration)]
    soak: Option<Duration>,
    /// The identity folder [default: /etc/netcheck/pki/operator]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// Where the reports that cleared a node are kept [default: /var/lib/netcheck/history]
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// [default: found as Slurm finds it]
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
}

pub fn run(args: &Args, config: &Config) -> Result<Verdict> {
    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm)?;
    let history = config.history.or_in(args.history.as_deref());
    let only = allocation::names("--nodes", &args.nodes)?;
    let cluster = site.client(SLURM_TIMEOUT).nodes()?;
    let drained: Vec<&NodeState> = cluster
        .iter()
        .filter(|node| is_ours(node) && (only.is_empty() || only.contains(&node.host.name)))
        .collect();
    // A line that cannot be written must not keep the other nodes drained.
    let say = |line: String| {
        output::print(&format!("{}\n", printable(&line)))
            .unwrap_or_else(|_| output::complain(&line))
    };
    let others: Vec<&String> =
        only.iter().filter(|name| !drained.iter().any(|node| node.host.name == **name)).collect();
    if !others.is_empty() {
        say(format!("{}: not drained by netcheck, so left alone.", words::nodes(others)));
    } else if drained.is_empty() {
        say("No node is drained by netcheck.".into());
    }

    let options = JobOptions { pki: args.pki.clone(), ..Default::default() };
    let spans = options
        .topologies(config, &site, &mut Vec::new())?
        .first()
        .map(|(_, topology)| topology.spans())
        .unwrap_or_default();
    let leaves = Leaves::new(&spans);
    let (mut verdict, mut passing, began) = (Verdict::Pass, drained, Instant::now());
    loop {
        let soak_left = args.soak.unwrap_or_default().saturating_sub(began.elapsed());
        for node in std::mem::take(&mut passing) {
            let report = recheck(node, &cluster, &leaves, &options, config, &site)?;
            let outcome = match obstacle(node, &report) {
                Some(why) => {
                    verdict = Verdict::Fail;
                    format!("stays drained: {why}")
                }
                None if !soak_left.is_zero() => {
                    passing.push(node);
                    continue;
                }
                None if args.check_only => "passes".into(),
                None if resume(node, &site)? => match history.keep(
                    &format!("resume-{}", node.host.name),
                    &report,
                    super::enforce::entry(&report, super::enforce::resuming(&node.host.name)),
                ) {
                    Ok(path) => format!("passes, and is back in service; see {}", path.display()),
                    Err(error) => format!(
                        "passes, and is back in service; the report was not kept: {error:#}"
                    ),
                },
                None => "passes, but its state has changed meanwhile, so it was left alone".into(),
            };
            say(format!("{} {outcome}.", node.host.name));
        }
        if passing.is_empty() {
            return Ok(verdict);
        }
        std::thread::sleep(SOAK_REST.min(soak_left));
    }
}

/// Each node is checked alone among healthy peers, of its own partitions where there are enough.
fn recheck(
    node: &NodeState,
    cluster: &[NodeState],
    leaves: &Leaves,
    options: &JobOptions,
    config: &Config,
    site: &Site,
) -> Result<Report> {
    let mut pool: Vec<&NodeState> = cluster
        .iter()
        .filter(|peer| *peer == node || !peer.is_absent() && !peer.is_out_of_service())
        .collect();
    let is_alike =
        |peer: &&NodeState| peer.partitions.iter().any(|name| node.partitions.contains(name));
    if pool.iter().copied().filter(is_alike).count() > 2 {
        pool.retain(is_alike);
    }
    let names: Vec<String> = pool.iter().map(|peer| peer.host.name.clone()).collect();
    let site = &site.with_live(cluster.to_vec());
    let class = of_its_class(options, config, site, &node.host.name, &names)?;
    let mut witnesses = leaves.witnesses(&node.host.name, &names, WITNESSES);
    witnesses.extend(&class);
    let hosts = pool
        .iter()
        .filter(|peer| **peer == node || witnesses.contains(&&peer.host.name))
        .map(|peer| site.with_settings(peer.host.clone()));
    let mut job = options.job_of(hosts.collect(), config, site, Vec::new())?;
    let identity = options.identity(config, &mut job)?;
    measure(identity, &job, site, None, Instant::now(), &output::progress)
}

/// Returns the node to service, and says whether it did.
pub fn resume(node: &NodeState, site: &Site) -> Result<bool> {
    let slurm = site.client(SLURM_TIMEOUT);
    // Someone may have taken the node over during the check.
    if !slurm
        .nodes()?
        .iter()
        .any(|now| now.host.name == node.host.name && is_ours(now) && !now.awaits_reboot())
    {
        return Ok(false);
    }
    slurm.resume(std::slice::from_ref(&node.host.name))?;
    Ok(true)
}
