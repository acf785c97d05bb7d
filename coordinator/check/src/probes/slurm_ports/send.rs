//! Has the agents try Slurm's ports, and listens here where srun would.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, Purpose, Record, Service, TcpPath, Try, pair_key};
use netcheck_core::words::names;
use netcheck_proto::calls::{PortState, TryPorts};
use netcheck_proto::{limits, transport};
use socket2::{Socket, Type};

use crate::session::order::{Order, close_look, short_wait};
use crate::session::{Need, Session, Step, millis};

/// The extra wait for a path that has already failed.
const PATIENCE: Duration = Duration::from_millis(250);
/// Pairs that send plain traffic beside a retest, and ports that are tried for the listener.
const CONTROLS: usize = 32;
const LISTENER_TRIES: usize = 32;
/// Connections that retest one path. A lossy cable lets some through, and a firewall none.
const SYNS: usize = 8;

pub fn step(evidence: &Evidence, mut paths: Vec<TcpPath>, is_first: bool) -> Option<Step> {
    paths.first()?;
    let wait = evidence.fabrics.iter().map(short_wait).max().unwrap_or(PATIENCE)
        + if is_first { Duration::ZERO } else { PATIENCE };
    let fabric = evidence.slurm_net.map(|net| &evidence.fabrics[net]);
    let pairs = paths.iter().filter_map(|path| Some(pair_key(path.from, path.to.host()?)));
    let pairs: BTreeSet<_> = pairs
        .filter(|(a, b)| a != b && fabric.is_some_and(|it| it.end(*a).and(it.end(*b)).is_some()))
        .collect();
    let controls = fabric
        .filter(|_| !is_first)
        .into_iter()
        .flat_map(|fabric| pairs.iter().map(|(a, b)| close_look(fabric, *a, *b, Purpose::Control)));
    let controls: Vec<Order> = controls.take(CONTROLS).collect();
    let net = fabric.map(|it| it.net);
    let step = Step::new("trying Slurm's ports", async move |session: &mut Session<'_>| {
        let hop = |path: &TcpPath| Some((net?, path.from, path.to.host()?));
        let need = if is_first { Need::Should } else { Need::Must };
        session
            .open_paths(
                &paths.iter().filter_map(|path| Some((hop(path)?, need))).collect::<Vec<_>>(),
            )
            .await;
        paths.retain(|path| hop(path).is_none_or(|hop| session.is_open(hop)));
        if !controls.is_empty() {
            session.send(controls).await;
        }
        try_all(session, paths, if is_first { 1 } else { SYNS }, wait).await;
    });
    Some(step.needing(wait))
}

async fn try_all(session: &mut Session<'_>, mut paths: Vec<TcpPath>, syns: usize, wait: Duration) {
    let needs_listener = paths.iter().any(|path| path.to == Service::Srun);
    let listener = needs_listener.then(|| listen_like_srun(&session.record)).flatten();
    if needs_listener && listener.is_none() {
        session.record.left_undone(
            "No port of srun's was free on this host, so the path back to it was not tried.".into(),
        );
        paths.retain(|path| path.to != Service::Srun);
    }
    let (record, at_ms) = (&session.record, session.agents.stamp());
    let lookups: BTreeMap<_, _> = record
        .lookups
        .iter()
        .filter(|it| !it.timed_out)
        .map(|it| ((it.by, it.of), &it.addresses))
        .collect();
    let target = |path: &TcpPath| {
        let Some(host) = path.to.host() else {
            return Some((Ipv4Addr::UNSPECIFIED, listener.as_ref()?.1).into());
        };
        let on_own_network =
            || Some(record.networks[record.slurm_net_of(path.from)?].end(host)?.address.addr());
        // A controller often knows itself by another address than its nodes do.
        let address = match (path.to, lookups.get(&(path.from, host))) {
            (Service::Slurmctld(_), Some(found)) => {
                found.iter().copied().min_by_key(|it| it.is_ipv6())
            }
            (Service::Slurmctld(_), None) if record.hosts[host].dial.parse::<IpAddr>().is_err() => {
                on_own_network().or(record.hosts[host].address())
            }
            _ => record.hosts[host].address(),
        };
        Some(SocketAddr::new(
            address.filter(|it| host == path.from || !it.is_loopback())?,
            path.port,
        ))
    };
    let mut by_sender = BTreeMap::<HostId, Vec<(TcpPath, SocketAddr)>>::new();
    for path in &paths {
        by_sender
            .entry(path.from)
            .or_default()
            .extend(target(path).into_iter().flat_map(|target| vec![(*path, target); syns]));
    }
    let batches: Vec<_> =
        by_sender.values().flat_map(|all| all.chunks(limits::EXCHANGES_PER_CALL)).collect();
    let call = |batch: &&[(TcpPath, SocketAddr)]| {
        (
            batch[0].0.from,
            TryPorts {
                targets: batch.iter().map(|(_, target)| *target).collect(),
                wait_ms: millis(wait),
            },
        )
    };
    // An agent keeps 256 connections open at a time.
    let turns = batches.iter().map(|batch| batch.len().div_ceil(256)).max().unwrap_or(1) as u32;
    let calls: Vec<_> = batches.iter().map(call).collect();
    let mut states: BTreeMap<TcpPath, PortState> =
        paths.iter().map(|path| (*path, PortState::Untried)).collect();
    let mut unable = BTreeSet::new();
    for answer in session.ask("the tries of Slurm's ports", &calls, wait * turns).await {
        unable.extend(answer.reply.contains(&PortState::Untried).then_some(answer.host));
        for ((path, _), state) in batches[answer.place].iter().zip(answer.reply) {
            states.entry(*path).and_modify(|best| *best = state.min(*best));
        }
    }
    session.record.tries.extend(states.into_iter().map(|(path, state)| Try { path, state, at_ms }));
    if !unable.is_empty() {
        let note = format!(
            "{} could not try some of Slurm's ports; a prolog may need `cluster_networks` set.",
            names(&session.record, &unable)
        );
        session.record.note(note);
    }
}

/// Listens on a port that srun could have. It never accepts: the kernel's SYN-ACK is enough.
fn listen_like_srun(record: &Record) -> Option<(Socket, u16)> {
    let (low, high) = record.policy.slurm.srun_ports.unwrap_or((0, 0));
    let bind =
        |_| transport::bind_everywhere(Type::STREAM, fastrand::u16(low..=high.max(low))).ok();
    let socket = (0..LISTENER_TRIES).filter_map(bind).find(|socket| socket.listen(4096).is_ok())?;
    let port = socket.local_addr().ok()?.as_socket()?.port();
    Some((socket, port))
}
