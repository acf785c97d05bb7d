//! Finds peers for a node that would be checked alone, as after a repair.

use std::time::Duration;

use anyhow::Result;
use netcheck_check::job::Job;
use netcheck_core::model::{HardwareClasses, Host, HostId};
use netcheck_slurm::hooks::peers::Leaves;
use netcheck_slurm::{Site, allocation};
use netcheck_store::saved;

use super::job_options::JobOptions;
use super::status::reach;
use crate::config::Config;

/// Three agree on a drain, and as many again are asked in case some are down.
const WITNESSES: usize = 3;
const ROLL_CALL: Duration = Duration::from_millis(600);
/// The latest kept reports that are searched for the node.
const REPORTS: usize = 8;
const CLASS_ROLL_CALL: usize = 256;

/// The same job with some of the node's peers, if slurm.conf, a topology or the history knows any
/// whose agents answer.
pub fn borrow(options: &JobOptions, config: &Config, job: Job) -> Result<Job> {
    let ([node], None) = (&job.nodes().collect::<Vec<_>>()[..], options.launch) else {
        return Ok(job);
    };
    let (node, site) = ((*node).clone(), options.selection.site(config)?);
    let mut pool = options.cluster(config, &site)?;
    pool.retain(|name| *name == node.name || site.host(name).dial != node.dial);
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
    notes.extend(
        (!peers.is_empty()).then(|| netcheck_check::witnesses::borrowed_note(peers.iter())),
    );
    Ok(Job { notes, ..job_of(peers)? })
}

fn last_peers(config: &Config, node: &str) -> Vec<String> {
    let kept = config.history.list(".json").unwrap_or_default();
    let records = kept.iter().take(REPORTS).filter_map(|it| saved::read(&it.path).ok());
    let mut jobs =
        records.map(|record| record.nodes().map(|(_, host)| host.name.clone()).collect::<Vec<_>>());
    jobs.find(|names| names.len() > 1 && names.iter().any(|name| name == node)).unwrap_or_default()
}

/// Up to three of `pool` that have the same hardware as `node`, by a roll call of the nearest.
/// Only they can show what the node still lacks.
pub fn of_its_class(
    options: &JobOptions,
    config: &Config,
    site: &Site,
    node: &str,
    pool: &[String],
) -> Result<Vec<String>> {
    let own = site.host(node);
    let place = pool.iter().position(|name| name == node).unwrap_or(0);
    let mut near: Vec<(usize, Host)> =
        pool.iter().map(|name| site.host(name)).enumerate().collect();
    near.retain(|(_, host)| host.name != node && host.features == own.features);
    near.sort_by_key(|(other, _)| other.abs_diff(place));
    let hosts =
        [own].into_iter().chain(near.into_iter().map(|(_, host)| host)).take(CLASS_ROLL_CALL);
    let mut job = options.job_of(hosts.collect(), config, site, Vec::new())?;
    job.deadline = 2 * ROLL_CALL;
    job.forget_controller();
    let (record, _) = reach(options, config, job)?;
    let classes = HardwareClasses::of(&record);
    let peers = classes.class(HostId(0)).into_iter().flat_map(|class| &class.hosts).skip(1);
    Ok(peers.take(WITNESSES).map(|host| record.name(*host).into()).collect())
}
