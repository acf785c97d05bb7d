//! Finds peers for a node that would be checked alone, as after a repair.

use std::time::Duration;

use anyhow::Result;
use netcheck_check::job::Job;
use netcheck_core::model::Host;
use netcheck_core::words;
use netcheck_slurm::allocation;
use netcheck_slurm::hooks::peers::Leaves;
use netcheck_store::saved;

use super::job_options::JobOptions;
use super::status::reach;
use crate::config::Config;

/// Three agree on a drain, and as many again are asked in case some are down.
const WITNESSES: usize = 3;
const ROLL_CALL: Duration = Duration::from_millis(600);
/// The latest kept reports that are searched for the node.
const REPORTS: usize = 8;

/// The same job with some of the node's peers, if slurm.conf or the history knows any
/// whose agents answer.
pub fn borrow(options: &JobOptions, config: &Config, job: Job) -> Result<Job> {
    let ([node], None) = (&job.nodes().collect::<Vec<_>>()[..], options.launch) else {
        return Ok(job);
    };
    let (node, site) = ((*node).clone(), options.selection.site(config)?);
    let listed = site.conf.nodes.iter().filter(|it| !it.is_absent || it.host.name == node.name);
    let mut pool: Vec<String> = listed
        .filter(|it| it.host.dial != node.dial || it.host.name == node.name)
        .map(|it| it.host.name.clone())
        .collect();
    if !pool.contains(&node.name) {
        pool = last_peers(config, &node.name);
    }
    let excluded = allocation::names("--exclude", &options.selection.exclude)?;
    pool.retain(|name| !excluded.contains(name));
    let spans = options
        .topologies(config, &site, &mut Vec::new())?
        .first()
        .map(|(_, it)| it.spans())
        .unwrap_or_default();
    let asked = Leaves::new(&spans).witnesses(&node.name, &pool, 2 * WITNESSES);
    if asked.is_empty() {
        return Ok(job);
    }
    let job_of = |peers: Vec<Host>| {
        options.job_of([vec![node.clone()], peers].concat(), config, &site, Vec::new())
    };
    let candidates = asked.into_iter().map(|name| Host { borrowed: true, ..site.host(name) });
    let roll_call =
        Job { deadline: ROLL_CALL.min(job.deadline / 4), ..job_of(candidates.collect())? };
    let (record, _) = reach(options, config, roll_call.clone())?;
    let present = record.hosts.keys().skip(1).filter(|host| record.is_present(*host));
    let peers: Vec<Host> =
        present.take(WITNESSES).map(|host| roll_call.hosts[host].clone()).collect();
    let mut notes = job.notes;
    notes.extend((!peers.is_empty()).then(|| {
        format!(
            "Borrowed as witnesses, and not judged: {}.",
            words::nodes(peers.iter().map(|it| &it.name))
        )
    }));
    Ok(Job { notes, ..job_of(peers)? })
}

fn last_peers(config: &Config, node: &str) -> Vec<String> {
    let kept = config.history.list(".json").unwrap_or_default();
    let records = kept.iter().take(REPORTS).filter_map(|it| saved::read(&it.path).ok());
    let mut jobs =
        records.map(|record| record.nodes().map(|(_, host)| host.name.clone()).collect::<Vec<_>>());
    jobs.find(|names| names.len() > 1 && names.iter().any(|name| name == node)).unwrap_or_default()
}
