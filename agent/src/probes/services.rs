//! Tries what jobs need besides the network, without completing a connection that would be logged.
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{
    Daemon, DaemonState, PortState, Refusal, Server, ServerRole, Services, TryServices,
};
use netcheck_proto::limits;
use tokio::time::timeout;

use super::ports;
use crate::agent::Agent;
use crate::host::{daemons, job_settings, servers, sysfs};
use crate::run::Run;
use crate::{caps, net};

/// A DNS query for the root's name servers, without recursion. Even a refusal is an answer.
const DNS_QUERY: [u8; 17] = [0x6e, 0x63, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1];
/// Failover addresses that are tried for one server.
const ENDPOINTS: usize = 8;

pub async fn run(agent: &Agent, run: &Run, call: &TryServices) -> Result<Services, Refusal> {
    caps::at_most(call.named.len(), limits::SERVICES, "services")?;
    let (wait, is_node) = (caps::wait(call.wait_ms), call.slurmd.is_some());
    let read = move || {
        (servers::all(), job_settings::read(), is_node.then(daemons::processes).unwrap_or_default())
    };
    let (own, settings, processes) = sysfs::in_time(read).await.unwrap_or_default();
    let named = if run.is_prolog_grade() { &agent.settings.services } else { &call.named };
    let slurmctld = call.slurmctld.iter().map(|it| (ServerRole::Slurmctld, it));
    let named = slurmctld.chain(named.iter().map(|it| (ServerRole::Named, it)));
    let named = named.map(|(role, it)| Server { role, endpoints: vec![it.clone()] });
    let servers = join_all(named.chain(own).take(limits::SERVICES).map(async |server| {
        let tries = server
            .endpoints
            .iter()
            .take(ENDPOINTS)
            .map(|it| try_endpoint(agent, run, server.role, it, wait));
        let best = join_all(tries).await.into_iter().min().unwrap_or(PortState::Untried);
        (server, best)
    }));
    let slurmd = async {
        let address = call
            .slurmd
            .filter(|it| it.ip().is_loopback() || run.inventory.holder_of(it.ip()).is_some())?;
        match ports::state_of(address, wait).await {
            _ if processes.is_slurmd_stopped => Some(DaemonState::Frozen),
            PortState::Listening => Some(DaemonState::Answers),
            PortState::Refused => Some(DaemonState::Dead),
            PortState::Blocked | PortState::Untried => None,
        }
    };
    let munged = async { if is_node { daemons::munged(processes, wait).await } else { None } };
    let loopback = async {
        let port = run.listeners.get().and_then(|it| it.job.ephemeral.or(it.srun))?;
        Some(ports::state_of((Ipv4Addr::LOCALHOST, port).into(), wait).await)
    };
    let (servers, slurmd, munged, loopback) = tokio::join!(servers, slurmd, munged, loopback);
    let daemons = [(Daemon::Slurmd, slurmd), (Daemon::Munged, munged)]
        .into_iter()
        .filter_map(|(daemon, state)| Some((daemon, state?)));
    Ok(Services {
        servers,
        daemons: daemons.collect(),
        lacks_loopback: matches!(loopback, Some(PortState::Blocked | PortState::Refused)),
        settings,
    })
}

async fn try_endpoint(
    agent: &Agent,
    run: &Run,
    role: ServerRole,
    endpoint: &str,
    wait: Duration,
) -> PortState {
    let address = match endpoint.parse::<SocketAddr>() {
        Ok(address) => Some(address),
        Err(_) => {
            timeout(wait, crate::host::names::endpoint(&agent.caps, endpoint)).await.ok().flatten()
        }
    };
    let Some(address) = address else { return PortState::Blocked };
    // Only slurmctld's address can come from a node's identity, so only it must be in the cluster.
    let is_allowed = match role {
        ServerRole::Slurmctld => run.may_target(address.ip()),
        _ => !address.ip().is_multicast(),
    };
    if !is_allowed || !run.await_budget(address.ip(), ArpCost::Resolve).await {
        return PortState::Untried;
    }
    let _slot = agent.caps.connections.acquire().await;
    agent.caps.connects.take(1).await;
    if role != ServerRole::Resolver {
        return ports::state_of(address, wait).await;
    }
    let ask = async {
        let socket = net::socket_for(address.ip(), socket2::Type::DGRAM, None, None)?;
        socket.connect(&address.into())?;
        let socket = tokio::net::UdpSocket::from_std(socket.into())?;
        socket.send(&DNS_QUERY).await?;
        socket.recv(&mut [0; 16]).await
    };
    if matches!(timeout(wait, ask).await, Ok(Ok(_))) {
        PortState::Listening
    } else {
        PortState::Blocked
    }
}
