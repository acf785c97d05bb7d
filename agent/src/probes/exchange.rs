//! The message-timeout probe: a fresh TCP connection and a launch-sized message, as in a Slurm RPC.

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{Dial, Exchange, Exchanged, Outcome, Refusal, Source};
use netcheck_proto::limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use crate::agent::Agent;
use crate::packet::{Header, Kind};
use crate::run::Run;
use crate::{caps, net};

/// About the size of a launch request with its credential and a job's environment.
const MESSAGE_BYTES: usize = 8192;
/// How long a connection that is bound to its device is tried alone.
const HEAD_START: Duration = Duration::from_millis(20);
const VOID: Exchanged = Exchanged { outcome: Outcome::Void, connect_us: 0, total_us: 0 };

pub async fn run(agent: &Agent, run: &Run, call: &Exchange) -> Result<Vec<Exchanged>, Refusal> {
    caps::at_most(call.calls.len(), limits::EXCHANGES_PER_CALL, "connections")?;
    let mut message =
        Header::new(Kind::Message, run.token, MESSAGE_BYTES as u32, 0).encode().to_vec();
    message.resize(MESSAGE_BYTES, 0);
    let exchanges = call.calls.iter().map(async |dial| {
        if run.own(&dial.source).is_err()
            || !run.may_target(dial.target.ip())
            || !run.await_budget(dial.target.ip(), ArpCost::Resolve).await
        {
            return VOID;
        }
        let _slot = agent.caps.connections.acquire().await;
        agent.caps.connects.take(1).await;
        Box::pin(exchange(run, dial, &message)).await.unwrap_or(VOID)
    });
    Ok(join_all(exchanges).await)
}

/// A socket that is bound to a device misses replies that come in by another, as under ARP flux. An
/// application's socket would get them, so an unbound socket is tried too.
async fn exchange(run: &Run, dial: &Dial, message: &[u8]) -> io::Result<Exchanged> {
    let unbound = async {
        sleep(HEAD_START).await;
        exchange_from(run, dial, Source { pinned: false, ..dial.source }, message).await
    };
    tokio::select! {
        exchanged = exchange_from(run, dial, dial.source, message) => exchanged,
        Ok(done @ Exchanged { outcome: Outcome::Done, .. }) = unbound,
            if dial.source.pinned => Ok(done),
    }
}

async fn exchange_from(
    run: &Run,
    dial: &Dial,
    source: Source,
    message: &[u8],
) -> io::Result<Exchanged> {
    let socket = net::stream_for(dial.target.ip(), Some((source, run.vrf_of(&source))))?;
    socket.set_tcp_nodelay(true)?;
    let started = Instant::now();
    let connecting = TcpSocket::from_std_stream(socket.into()).connect(dial.target);
    let connected = timeout(caps::wait(dial.connect_wait_ms), connecting).await;
    let connect_us = net::micros(started.elapsed());
    let outcome = match connected {
        Err(_) => Outcome::ConnectTimedOut,
        Ok(Err(error)) => match error.raw_os_error() {
            Some(libc::ECONNREFUSED | libc::EHOSTUNREACH | libc::ENETUNREACH | libc::EACCES) => {
                Outcome::Rejected
            }
            Some(libc::ETIMEDOUT) => Outcome::ConnectTimedOut,
            _ => return Err(error),
        },
        Ok(Ok(stream)) => {
            match timeout(caps::wait(dial.wait_ms), converse(stream, message)).await {
                Err(_) => Outcome::ReplyTimedOut,
                Ok(done) => done.map(|()| Outcome::Done)?,
            }
        }
    };
    Ok(Exchanged { outcome, connect_us, total_us: net::micros(started.elapsed()) })
}

async fn converse(mut stream: TcpStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(message).await?;
    stream.read_exact(&mut [0; Header::BYTES]).await.map(drop)
}
