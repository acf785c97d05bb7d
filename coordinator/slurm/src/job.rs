//! Brings what Slurm knows into a check's job.

use std::collections::{BTreeSet, HashMap};

use netcheck_check::job::Job;
use netcheck_core::model::{HostId, Switch};
use netcheck_core::words;

use crate::client::NodeState;
use crate::topology::Topology;

/// The job updated from slurmctld, if that changes it: without nodes that are off or booting, and
/// with addresses that were set since slurm.conf was written.
pub fn revised(listed: &Job, cluster: &[NodeState]) -> Option<Job> {
    let states: HashMap<&str, &NodeState> =
        cluster.iter().map(|node| (node.host.name.as_str(), node)).collect();
    let (mut job, mut asleep, mut moved) =
        (Job { asks_slurm: false, ..listed.clone() }, BTreeSet::new(), Vec::new());
    for (id, host) in job.hosts.iter_mut_enumerated().filter(|(_, host)| host.in_job) {
        match states.get(host.name.as_str()) {
            Some(live) if live.is_asleep() => asleep.extend([id]),
            Some(live) if live.host.dial != host.dial => {
                (host.dial, host.hostname) = (live.host.dial.clone(), live.host.hostname.clone());
                moved.push(id);
            }
            _ => {}
        }
    }
    let names = |ids: &mut dyn Iterator<Item = &HostId>| {
        words::nodes(ids.map(|id| &listed.hosts[*id].name))
    };
    job.notes.extend((!asleep.is_empty()).then(|| {
        format!(
            "Left out, as Slurm has them powered off or on their way up: {}.",
            names(&mut asleep.iter())
        )
    }));
    job.notes.extend((!moved.is_empty()).then(|| {
        format!(
            "Dialled where the running controller has them, and not where slurm.conf does: {}.",
            names(&mut moved.iter())
        )
    }));
    job.leave_out(&asleep);
    (asleep.len() + moved.len() > 0).then_some(job)
}

/// Adds the switches that have any of the job's nodes below them.
/// Blocks, rings and toruses are no switches: their nodes share no part that could fail.
pub fn add_topology(job: &mut Job, topology: &Topology, network: Option<&str>) {
    if let Some(map) = &topology.infiniband {
        return std::sync::Arc::make_mut(&mut job.infiniband).update(map.clone());
    }
    let nodes = job.hosts.iter_enumerated().filter(|(_, host)| host.in_job);
    let ids: HashMap<&str, HostId> = nodes.map(|(id, host)| (host.name.as_str(), id)).collect();
    let switches =
        topology.spans().into_iter().filter(|span| topology.is_tree && !span.nodes.is_empty()).map(
            |span| {
                let mut members: Vec<HostId> =
                    span.nodes.iter().filter_map(|name| ids.get(name.as_str()).copied()).collect();
                members.sort_unstable();
                Switch {
                    name: span.name,
                    level: span.level,
                    members,
                    size: span.nodes.len(),
                    network: network.map(Into::into),
                }
            },
        );
    let (unasked, switches): (Vec<_>, Vec<_>) = switches.partition(|it| it.members.is_empty());
    job.unasked_leaves += unasked.iter().filter(|it| it.level == 0).count();
    job.switches.extend(switches);
}
