//! Tries TCP ports of other programs without their noticing.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{PortState, Refusal, Source, TryPorts};
use netcheck_proto::limits;
use tokio::net::TcpSocket;
use tokio::time::timeout;

use crate::agent::Agent;
use crate::run::Run;
use crate::{caps, net};

/// `caller` is where the call came from.
pub async fn run(
    agent: &Agent,
    run: &Run,
    call: &TryPorts,
    caller: IpAddr,
) -> Result<Vec<PortState>, Refusal> {
    caps::at_most(call.targets.len(), limits::EXCHANGES_PER_CALL, "ports")?;
    let try_one = async |target: &SocketAddr| {
        let is_caller = target.ip().is_unspecified();
        let is_allowed = is_caller
            || run.may_target(target.ip()) && run.await_budget(target.ip(), ArpCost::Resolve).await;
        if !is_allowed {
            return PortState::Untried;
        }
        let target = if is_caller { SocketAddr::new(caller, target.port()) } else { *target };
        let _slot = agent.caps.connections.acquire().await;
        agent.caps.connects.take(1).await;
        state_of(target, caps::wait(call.wait_ms)).await
    };
    Ok(join_all(call.targets.iter().map(try_one)).await)
}

/// Sends a SYN, and resets the connection before the listener can accept it.
pub async fn half_open(
    target: SocketAddr,
    source: Option<(Source, Option<NonZeroU32>)>,
) -> io::Result<()> {
    let socket = net::stream_for(target.ip(), source)?;
    // With quick ACKs off, the kernel holds the handshake's last ACK back for 200 ms.
    socket.set_tcp_quickack(false)?;
    TcpSocket::from_std_stream(socket.into()).connect(target).await.map(drop)
}

pub async fn state_of(target: SocketAddr, wait: Duration) -> PortState {
    match timeout(wait, half_open(target, None))
        .await
        .map(|it| it.map_err(|error| error.raw_os_error()))
    {
        Ok(Ok(())) => PortState::Listening,
        Ok(Err(Some(libc::ECONNREFUSED))) => PortState::Refused,
        Err(_)
        | Ok(Err(Some(
            libc::EHOSTUNREACH | libc::ENETUNREACH | libc::EACCES | libc::EPERM | libc::ETIMEDOUT,
        ))) => PortState::Blocked,
        Ok(Err(_)) => PortState::Untried,
    }
}
