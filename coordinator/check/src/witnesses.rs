//! Takes the evidence past the job's edge. A failure that more nodes could place is checked again,
//! with witnesses borrowed from the rest of the cluster.

use netcheck_core::faults::Fault;
use std::collections::{BTreeSet, HashMap, HashSet};

use netcheck_core::infer::blame::Explanation;
use netcheck_core::infer::cause::Cause;
use netcheck_core::model::thresholds::{DRAIN_MARGIN, PERSISTENCE_MS};
use netcheck_core::model::{Host, HostId, Kind, NetId, Record, Severity, Switch, Verdict};
use netcheck_core::policy::drain::may_drain;
use netcheck_core::policy::verdict::conclude;
use netcheck_core::words;

use crate::job::{Job, Probe};
use crate::probes::diagnose;

/// Up to this many other nodes are all asked, and at most this many of one leaf.
const ALL: usize = 64;
const SUSPECTS: usize = 8;
/// The nodes that vouch for each other leaf, and those that stand for a suspect's hardware class.
const PER_LEAF: usize = 2;
const OF_ITS_CLASS: usize = 4;

/// A node that a failure may lie in.
pub struct Suspect {
    name: String,
    kind: Kind,
    has_lasted: bool,
}

/// The nodes whose failures are in doubt for want of witnesses.
///
/// A node that checks itself is concerned only with its `own` failure, and always looks further:
/// it must see whether so many fail that it is the fabric.
pub fn suspects(record: &Record, own: Option<&str>) -> Vec<Suspect> {
    let diagnosis = diagnose(record);
    let rulings = conclude(&diagnosis).rulings;
    // Only other nodes can show that the job would find its server elsewhere.
    let is_of_a_server = |cause: &Cause| {
        matches!(cause.fault, Fault::ServerOutOfReach(_)) && record.slurm_job.is_some()
    };
    let failures = rulings.iter().filter(|it| {
        it.severity() == Severity::Fail && (may_drain(&it.cause.fault) || is_of_a_server(&it.cause))
    });
    let suspects = |cause: &Cause| -> Vec<Suspect> {
        let ends = cause.lone_pairs().iter().flat_map(|(a, b)| [a, b]);
        let suspect = |host: &HostId| Suspect {
            name: record.name(*host).into(),
            kind: cause.kind,
            has_lasted: cause.seen.length_ms() >= PERSISTENCE_MS,
        };
        let first = record
            .own_nodes()
            .map(|(host, _)| host)
            .next()
            .filter(|_| cause.hosts.is_empty() && is_of_a_server(cause));
        cause.hosts.iter().chain(ends).chain(&first).map(suspect).collect()
    };
    let is_wanted = match own {
        Some(own) => failures.clone().any(|it| suspects(&it.cause).iter().any(|it| it.name == own)),
        None => failures.clone().any(|it| lacks_witnesses(&it.cause)),
    };
    failures.filter(|_| is_wanted).flat_map(|it| suspects(&it.cause)).collect()
}

fn lacks_witnesses(cause: &Cause) -> bool {
    use Explanation::*;
    let mut close = cause.rivals.iter().filter(|rival| rival.margin < DRAIN_MARGIN);
    // What a host lacks, the job's few nodes may have by chance.
    cause.blames.is_empty()
        || close.any(|rival| {
            matches!(
                rival.explanation,
                Part(..)
                    | Coincidence
                    | OtherFailure
                    | StoppedAgent
                    | ChangedAddress
                    | SiteSetup
                    | Leaf
                    | UnknownLeaf
                    | OtherLeaf
            )
        })
}

/// The job with witnesses from `cluster` after its own hosts; `None` if there are none.
/// It repeats no broadcast and fills no link: see [`merge`].
///
/// `may_dial` is asked about each witness, the suspects' leaf-mates first.
pub fn widen(
    job: &Job,
    suspects: &[Suspect],
    cluster: &Job,
    mut may_dial: impl FnMut(&Host) -> bool,
) -> Option<Job> {
    let mut chosen: Vec<HostId> = choose(job, suspects, cluster).into_iter().collect();
    let is_suspect = |host: &HostId| {
        suspects.iter().take(SUSPECTS).any(|it| it.name == cluster.hosts[*host].name)
    };
    let leaves =
        cluster.switches.iter().filter(|it| it.level == 0 && it.members.iter().any(is_suspect));
    let mates: HashSet<&HostId> = leaves.flat_map(|it| &it.members).collect();
    chosen.sort_by_key(|host| !mates.contains(host));
    chosen.retain(|host| may_dial(&cluster.hosts[*host]));
    chosen.sort_unstable();
    chosen.first()?;
    let mut wide = job.clone();
    for suspect in suspects.iter().filter(|it| it.has_lasted) {
        let host = wide.hosts.iter_mut().find(|host| host.name == suspect.name);
        host.into_iter().for_each(|host| host.has_failed.push(suspect.kind));
    }
    wide.hosts
        .extend(chosen.iter().map(|host| Host { borrowed: true, ..cluster.hosts[*host].clone() }));
    let nodes = wide.hosts.iter_enumerated().filter(|(_, host)| host.in_job);
    let ids: HashMap<&str, HostId> = nodes.map(|(id, host)| (host.name.as_str(), id)).collect();
    let switches = cluster.switches.iter().map(|switch| {
        let members: BTreeSet<_> = switch
            .members
            .iter()
            .filter_map(|host| ids.get(cluster.hosts[*host].name.as_str()).copied())
            .collect();
        Switch { members: members.into_iter().collect(), ..switch.clone() }
    });
    let (unasked, switches): (Vec<_>, Vec<_>) = switches.partition(|it| it.members.is_empty());
    wide.switches = switches;
    wide.unasked_leaves =
        cluster.unasked_leaves + unasked.iter().filter(|it| it.level == 0).count();
    let repeated = [Probe::Latency, Probe::MessageTimeout, Probe::Rdma];
    wide.sends_real_arp = false;
    wide.probes = repeated.into_iter().filter(|probe| job.runs(*probe)).collect();
    wide.notes.retain(|note| !note.starts_with(BORROWED));
    wide.notes.push(borrowed_note(wide.nodes()));
    Some(wide)
}

const BORROWED: &str = "Borrowed as witnesses, and not judged";

pub fn borrowed_note<'a>(hosts: impl Iterator<Item = &'a Host>) -> String {
    format!("{BORROWED}: {}.", words::nodes(hosts.filter(|it| it.borrowed).map(|it| &it.name)))
}

fn choose(job: &Job, suspects: &[Suspect], cluster: &Job) -> BTreeSet<HostId> {
    let inside: HashSet<&str> = job.hosts.iter().map(|host| host.name.as_str()).collect();
    let is_outside = |host: &HostId| {
        cluster.hosts[*host].in_job && !inside.contains(cluster.hosts[*host].name.as_str())
    };
    let outsiders: Vec<HostId> = cluster.hosts.keys().filter(is_outside).collect();
    if outsiders.len() <= ALL {
        return outsiders.into_iter().collect();
    }
    let named = suspects.iter().take(SUSPECTS);
    let suspects: Vec<HostId> =
        named.filter_map(|it| cluster.hosts.position(|host| host.name == it.name)).collect();
    let mut chosen = BTreeSet::new();
    for leaf in cluster.switches.iter().filter(|it| it.level == 0) {
        let asked = leaf.members.iter().filter(|host| !is_outside(host)).count();
        let is_suspect = suspects.iter().any(|host| leaf.members.binary_search(host).is_ok());
        let wanted = if is_suspect { ALL } else { PER_LEAF.saturating_sub(asked) };
        chosen.extend(leaf.members.iter().copied().filter(is_outside).take(wanted));
    }
    for suspect in suspects {
        let mut nearest = outsiders.clone();
        nearest.sort_by_key(|host| host.0.abs_diff(suspect.0));
        // Without a topology its leaf-mates, which LLDP may show, are likely to be listed beside it.
        chosen.extend(nearest.iter().take(if cluster.switches.is_empty() { ALL / 2 } else { 0 }));
        let listing = |host: HostId| (&cluster.hosts[host].group, &cluster.hosts[host].features);
        chosen.extend(
            nearest
                .into_iter()
                .filter(|host| listing(*host) == listing(suspect))
                .take(OF_ITS_CLASS),
        );
    }
    chosen
}

/// The record to report: the wider one, with what only the first measured.
/// If the wider check was cut short or no longer saw traffic fail, the first stands, and drains nobody.
pub fn merge(first: Record, mut wide: Record) -> Record {
    let is_of_traffic = conclude(&diagnose(&first))
        .rulings
        .iter()
        .any(|it| it.severity() == Severity::Fail && !it.cause.blames.is_empty());
    match conclude(&diagnose(&wide)).verdict {
        Verdict::Fail => {}
        Verdict::Pass | Verdict::Warn if !is_of_traffic => {}
        _ => return Record { rechecks: Vec::new(), ..first },
    }
    let ids: HashMap<&str, HostId> =
        wide.hosts.iter_enumerated().map(|(id, host)| (host.name.as_str(), id)).collect();
    // The wider check may number both differently.
    let net =
        |net: NetId| wide.all_networks().position(|it| it.id == first.network(net).id).map(NetId);
    let end = |net: NetId, host: HostId| {
        ids.get(first.name(host)).copied().filter(|host| wide.network(net).end(*host).is_some())
    };
    let path = |old, from, to| {
        let net = net(old)?;
        Some((net, end(net, from)?, end(net, to)?))
    };
    let bursts = first.bursts.iter().cloned().filter_map(|mut it| {
        it.net = net(it.net)?;
        let strangers = it.strangers.iter_mut().map(|(host, _)| host);
        for host in it.targets.iter_mut().chain(strangers).chain([&mut it.from]) {
            *host = end(it.net, *host)?;
        }
        Some(it)
    });
    let ramps = first.ramps.iter().cloned().filter_map(|mut it| {
        (it.net, it.from, it.to) = path(it.net, it.from, it.to)?;
        Some(it)
    });
    let transfers = first.transfers.iter().copied().filter_map(|mut it| {
        (it.net, it.from, it.to) = path(it.net, it.from, it.to)?;
        Some(it)
    });
    let shut = first
        .shut_ports
        .iter()
        .filter_map(|(old, host)| Some((net(*old)?, end(net(*old)?, *host)?)));
    (wide.bursts, wide.ramps, wide.transfers, wide.shut_ports) =
        (bursts.collect(), ramps.collect(), transfers.collect(), shut.collect());
    Record { started: first.started, elapsed_ms: first.elapsed_ms + wide.elapsed_ms, ..wide }
}
