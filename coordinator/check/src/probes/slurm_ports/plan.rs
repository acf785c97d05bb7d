//! Chooses which of Slurm's connections to try.

use std::collections::BTreeSet;

use netcheck_core::infer::causes::Diagnosis;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::{Contact, HostId, Record, Service, TcpPath};

use super::read::{self, Finding};
use crate::job::Job;

/// The most nodes that a controller is tried with: more could overflow its neighbour table.
const CONTROLLER_PEERS: usize = 1024;
/// The most paths that are retested in one round, and the most that get further witnesses.
pub const RETESTS: usize = 4096;
const SUSPECTS: usize = 12;

/// The host whose agent serves this name. Several Slurm nodes can share one machine.
fn keeper(record: &Record, host: HostId) -> HostId {
    if let Contact::SameHost(keeper) = record.hosts[host].contact { keeper } else { host }
}

fn to_slurmd(record: &Record, from: HostId, node: HostId) -> Option<TcpPath> {
    let (to, port) = (keeper(record, node), record.hosts[node].slurmd_port?);
    (record.is_present(to) && record.hosts[to].address().is_some()).then_some(TcpPath {
        to: Service::Slurmd(to),
        port,
        from,
    })
}

/// The first paths to try; none without a slurm.conf to give the ports.
/// Each service is also tried from its own host, to see whether it listens.
pub fn first(job: &Job, evidence: &Evidence) -> Vec<TcpPath> {
    let record = evidence.record;
    let named = record
        .nodes()
        .filter(|(id, host)| host.slurmd_port.is_some() && record.is_present(keeper(record, *id)));
    let named: Vec<HostId> = named.map(|(id, _)| id).collect();
    let nodes: Vec<HostId> =
        named.iter().copied().filter(|host| record.is_present(*host)).collect();
    let Some(&last) = nodes.last() else { return Vec::new() };
    let mut paths = BTreeSet::new();
    for &node in &named {
        let place = nodes.partition_point(|other| *other < keeper(record, node));
        let before = place.checked_sub(1).map_or(last, |place| nodes[place]);
        paths.extend(
            [before, keeper(record, node)]
                .into_iter()
                .filter_map(|from| to_slurmd(record, from, node)),
        );
    }
    let stride = nodes.len().div_ceil(CONTROLLER_PEERS);
    for (id, host) in record.hosts.iter_enumerated().filter(|(_, host)| host.address().is_some()) {
        let (controller, Some((first, last))) = (keeper(record, id), host.slurmctld_ports) else {
            continue;
        };
        let own = Some(controller).filter(|host| record.is_present(*host));
        paths.extend(own.iter().flat_map(|from| {
            named.iter().step_by(stride).filter_map(|node| to_slurmd(record, *from, *node))
        }));
        let callers = nodes.iter().step_by(stride).copied().chain(own);
        paths.extend(callers.flat_map(|from| {
            [first, last].map(|port| TcpPath { to: Service::Slurmctld(controller), port, from })
        }));
    }
    // A prolog does not run where srun does, and a relayed agent does not know the return path.
    let is_direct =
        |node: &&HostId| record.hosts[**node].agent.as_ref().is_some_and(|it| it.via.is_none());
    let callers = nodes.iter().step_by(stride).filter(is_direct).filter(|_| !job.prolog_grade);
    paths.extend(callers.map(|from| TcpPath { to: Service::Srun, port: 0, from: *from }));
    paths.into_iter().collect()
}

/// The paths that failed once, and further paths to and from their ends.
pub fn retests(known: &Diagnosis) -> Vec<TcpPath> {
    let (evidence, record) = (&known.evidence, known.evidence.record);
    let found = read::paths(record);
    let failed = |wanted: fn(&Finding) -> bool| {
        found
            .iter()
            .filter(move |(path, finding)| {
                wanted(finding) && !read::is_explained(evidence, &known.causes, path)
            })
            .map(|(path, _)| *path)
    };
    let mut paths: BTreeSet<TcpPath> =
        failed(|it| *it == Finding::Doubtful).take(RETESTS).collect();
    let first_ms = record.tries.first().map(|it| it.at_ms);
    let Some(fabric) = evidence
        .slurm_net
        .map(|net| &evidence.fabrics[net])
        .filter(|_| record.tries.last().map(|it| it.at_ms) == first_ms)
    else {
        return paths.into_iter().collect();
    };
    let to_slurmds = paths.iter().filter(|path| matches!(path.to, Service::Slurmd(_)));
    let ends: Vec<(HostId, HostId)> =
        to_slurmds.filter_map(|path| Some((path.from, path.to.host()?))).take(SUSPECTS).collect();
    let suspicion = Suspicion::new(fabric, ends.iter().map(|ends| (*ends, 1)));
    let witnesses = |host| suspicion.witnesses(host, |peer| !known.causes.troubles(fabric, peer));
    for (from, to) in ends {
        let further = witnesses(to)
            .into_iter()
            .map(|peer| (peer, to))
            .chain(witnesses(from).into_iter().map(|peer| (from, peer)));
        paths.extend(
            further
                .filter_map(|(from, to)| to_slurmd(record, from, to))
                .filter(|path| !found.contains_key(path)),
        );
    }
    paths.into_iter().collect()
}
