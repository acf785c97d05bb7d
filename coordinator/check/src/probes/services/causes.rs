//! `service`: nodes cannot reach a server, or a node's own daemon does not answer.
use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{DaemonDown, NoLoopback, NotResponding, ServerOutOfReach};
use netcheck_core::infer::blame::{Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, Kind, Record, Service, ServiceLook, Severity, grouped};
use netcheck_proto::calls::{Daemon, DaemonState, PortState, Server, ServerRole};

/// The latest look of each node that is still there, and whether it is a retest.
fn latest(record: &Record) -> BTreeMap<HostId, (&ServiceLook, bool)> {
    let mut looks = BTreeMap::new();
    for look in record.services.iter().filter(|it| record.is_present(it.host)) {
        looks.insert(look.host, (look, looks.contains_key(&look.host)));
    }
    looks
}

fn fails(state: PortState) -> bool {
    matches!(state, PortState::Refused | PortState::Blocked)
}

/// The daemons that jobs need: those that run on some node, and those that a running Slurm calls for.
fn in_use(record: &Record) -> BTreeSet<Daemon> {
    let tries = record.tries.iter().filter(|it| matches!(it.path.to, Service::Slurmctld(_)));
    let servers = record.services.iter().flat_map(|it| &it.found.servers);
    let shared = servers.filter(|(server, _)| server.role == ServerRole::Slurmctld);
    let mut states = tries.map(|it| it.state).chain(shared.map(|(_, state)| *state));
    let is_slurm_up = states.any(|state| state == PortState::Listening);
    let is_needed = |(daemon, state): &&(Daemon, DaemonState)| match state {
        DaemonState::Answers | DaemonState::Frozen => true,
        DaemonState::Dead => {
            is_slurm_up && (*daemon == Daemon::Slurmd || record.policy.slurm.uses_munge)
        }
        DaemonState::Absent => false,
    };
    record
        .services
        .iter()
        .flat_map(|it| &it.found.daemons)
        .filter(is_needed)
        .map(|(daemon, _)| *daemon)
        .collect()
}

fn down<'a>(
    look: &'a ServiceLook,
    in_use: &'a BTreeSet<Daemon>,
) -> impl Iterator<Item = &'a (Daemon, DaemonState)> {
    look.found
        .daemons
        .iter()
        .filter(|(daemon, state)| *state != DaemonState::Answers && in_use.contains(daemon))
}

/// A node whose network has failed reaches no server for that reason.
fn is_explained(evidence: &Evidence, causes: &Causes, host: HostId) -> bool {
    evidence.fabrics.iter().any(|fabric| causes.fail(fabric, host))
}

pub fn in_doubt(evidence: &Evidence, causes: &Causes) -> Vec<HostId> {
    let (looks, in_use) = (latest(evidence.record), in_use(evidence.record));
    let states = || looks.values().flat_map(|(look, _)| &look.found.servers);
    let has_dns = states().any(|(server, state)| {
        server.role == ServerRole::Resolver && *state == PortState::Listening
    });
    let is_doubtful = |look: &&ServiceLook| {
        let mut lost = look.found.servers.iter().filter(|(server, state)| {
            fails(*state) && (has_dns || server.role != ServerRole::Resolver)
        });
        look.found.lacks_loopback
            || down(look, &in_use).next().is_some()
            || lost.next().is_some() && !is_explained(evidence, causes, look.host)
    };
    looks.values().map(|(look, _)| *look).filter(is_doubtful).map(|look| look.host).collect()
}

pub fn servers(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut tries = BTreeMap::<&Server, Vec<(HostId, PortState, u32)>>::new();
    for (host, (look, is_retest)) in latest(evidence.record) {
        let is_telling = |state: PortState| {
            state == PortState::Listening
                || fails(state) && is_retest && !is_explained(evidence, causes, host)
        };
        for (server, state) in look.found.servers.iter().filter(|(_, state)| is_telling(*state)) {
            tries.entry(server).or_default().push((host, *state, look.at_ms));
        }
    }
    tries
        .into_iter()
        .filter_map(|(server, tries)| out_of_reach(evidence, causes, server, &tries))
        .collect()
}

fn out_of_reach(
    evidence: &Evidence,
    causes: &Causes,
    server: &Server,
    tries: &[(HostId, PortState, u32)],
) -> Option<Observed> {
    let failed: Vec<_> = tries.iter().filter(|(_, state, _)| fails(*state)).collect();
    failed.first()?;
    let fault = ServerOutOfReach {
        server: server.clone(),
        is_refused: failed.iter().all(|(_, state, _)| *state == PortState::Refused),
    };
    // Where /etc/hosts has the nodes' names, a job runs without DNS.
    let severity =
        if server.role == ServerRole::Resolver { Severity::Warn } else { Severity::Fail };
    if failed.len() == latest(evidence.record).len() && failed.len() > 1 {
        return Some(Observed::of_hosts(fault, Kind::Service, severity, []));
    }
    let mut cause =
        Observed::of_hosts(fault, Kind::Service, severity, failed.iter().map(|(host, ..)| *host));
    // The server lies outside every part of the network, as the coordinator does.
    let address = server.endpoints.first().and_then(|it| it.parse::<std::net::SocketAddr>().ok());
    let own = evidence.fabrics.iter().find(|it| {
        address.is_some_and(|address| {
            it.network.subnets.iter().any(|subnet| subnet.contains(&address.ip()))
        })
    });
    if let Some(fabric) = own
        .or(evidence.slurm_net.map(|net| evidence.fabric(net)))
        .filter(|_| failed.len() < tries.len())
    {
        let observe = |(host, state, at_ms): &(HostId, PortState, u32)| {
            Observation::of((*host, evidence.record.leader()), fails(*state), Span::of([*at_ms]))
        };
        let blames = causes.locate(fabric, Symptom::Service, tries.iter().map(observe).collect());
        cause.switches = blames
            .iter()
            .filter_map(|it| it.part.switch())
            .map(|it| fabric.layout.switches[it].name.clone())
            .collect();
    }
    Some(cause)
}

pub fn hosts(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let (looks, in_use) = (latest(evidence.record), in_use(evidence.record));
    let retests = looks.values().filter(|(_, is_retest)| *is_retest).map(|(look, _)| *look);
    let daemons =
        grouped(retests.clone().flat_map(|look| down(look, &in_use).map(|it| (*it, look.host))));
    let mut found: Vec<_> = daemons
        .into_iter()
        .map(|((daemon, state), hosts)| {
            Observed::of_hosts(DaemonDown(daemon, state), Kind::Service, Severity::Fail, hosts)
        })
        .collect();
    let is_firewalled = |host| {
        causes.0.iter().any(|it| {
            it.kind == Kind::TcpBlocked && it.severity == Severity::Fail && it.hosts.contains(&host)
        })
    };
    let deaf: Vec<HostId> = retests
        .filter(|it| it.found.lacks_loopback && !is_firewalled(it.host))
        .map(|it| it.host)
        .collect();
    found.extend(
        (!deaf.is_empty())
            .then(|| Observed::of_hosts(NoLoopback, Kind::TcpBlocked, Severity::Fail, deaf)),
    );
    found
}

pub fn not_responding(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let reached =
        evidence.record.nodes().filter(|(_, host)| host.is_unresponsive && host.was_checked());
    let why = |host: &HostId| {
        causes
            .0
            .iter()
            .filter(|it| it.severity == Severity::Fail && it.hosts.contains(host))
            .map(|it| it.kind)
            .next()
    };
    let cause = |(why, hosts): (Option<Kind>, Vec<HostId>)| {
        Observed::of_hosts(
            NotResponding(why),
            Kind::Service,
            if why.is_some() { Severity::Info } else { Severity::Fail },
            hosts,
        )
    };
    grouped(reached.map(|(host, _)| (why(&host), host))).into_iter().map(cause).collect()
}
