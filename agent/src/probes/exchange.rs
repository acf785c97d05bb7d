//! Fresh TCP connections, each with a message: as in a Slurm RPC, or as a job's stream.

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
use crate::packet::{Header, Kind, PATTERN};
use crate::run::Run;
use crate::{caps, net};

/// How long a connection that is bound to its device is tried alone.
const HEAD_START: Duration = Duration::from_millis(20);
const WRITE_BYTES: usize = 64 << 10;
const VOID: Exchanged = Exchanged { outcome: Outcome::Void, connect_us: 0, total_us: 0 };

pub async fn run(agent: &Agent, run: &Run, call: &Exchange) -> Result<Vec<Exchanged>, Refusal> {
    caps::at_most(call.calls.len(), limits::EXCHANGES_PER_CALL, "connections")?;
    caps::at_most(
        call.calls.iter().map(|it| it.bytes as usize).max().unwrap_or(0),
        limits::MESSAGE_BYTES as usize,
        "bytes in a message",
    )?;
    let exchanges = call.calls.iter().map(async |dial| {
        if run.own(&dial.source).is_err()
            || !run.may_target(dial.target.ip())
            || !run.await_budget(dial.target.ip(), ArpCost::Resolve).await
        {
            return VOID;
        }
        let _slot = agent.caps.connections.acquire().await;
        agent.caps.connects.take(1 + dial.bytes as usize / (64 << 10)).await;
        Box::pin(exchange(run, dial)).await.unwrap_or(VOID)
    });
    Ok(join_all(exchanges).await)
}

/// A socket that is bound to a device misses replies that come in by another, as under ARP flux. An
/// application's socket would get them, so an unbound socket is tried too.
async fn exchange(run: &Run, dial: &Dial) -> io::Result<Exchanged> {
    let unbound = async {
        sleep(HEAD_START).await;
        exchange_from(run, dial, Source { pinned: false, ..dial.source }).await
    };
    tokio::select! {
        exchanged = exchange_from(run, dial, dial.source) => exchanged,
        Ok(done @ Exchanged { outcome: Outcome::Done, .. }) = unbound,
            if dial.source.pinned => Ok(done),
    }
}

async fn exchange_from(run: &Run, dial: &Dial, source: Source) -> io::Result<Exchanged> {
    let socket = net::stream_for(dial.target.ip(), Some((source, run.vrf_of(&source))))?;
    socket.set_tcp_nodelay(true)?;
    // With quick ACKs off, the kernel holds the handshake's last ACK back, and the reset comes first.
    if dial.bytes == 0 {
        socket.set_tcp_quickack(false)?;
    }
    let started = Instant::now();
    let connecting = TcpSocket::from_std_stream(socket.into()).connect(dial.target);
    let connected = timeout(caps::wait(dial.connect_wait_ms), connecting).await;
    let connect_us = net::micros(started.elapsed());
    let outcome = match connected {
        Err(_) => Outcome::ConnectTimedOut,
        Ok(Ok(_)) if dial.bytes == 0 => Outcome::Done,
        Ok(Err(error)) => match error.raw_os_error() {
            Some(libc::ECONNREFUSED) if dial.bytes == 0 => Outcome::Done,
            Some(libc::ECONNREFUSED | libc::EHOSTUNREACH | libc::ENETUNREACH | libc::EACCES) => {
                Outcome::Rejected
            }
            Some(libc::ETIMEDOUT) => Outcome::ConnectTimedOut,
            _ => return Err(error),
        },
        Ok(Ok(stream)) => {
            match timeout(caps::wait(dial.wait_ms), converse(stream, run.token, dial.bytes)).await {
                Err(_) => Outcome::ReplyTimedOut,
                Ok(done) => done?,
            }
        }
    };
    Ok(Exchanged { outcome, connect_us, total_us: net::micros(started.elapsed()) })
}

async fn converse(mut stream: TcpStream, token: u64, bytes: u32) -> io::Result<Outcome> {
    let mut message = Header::new(Kind::Message, token, bytes, 0).encode().to_vec();
    let mut left = bytes as usize;
    while left > 0 {
        let piece = &PATTERN[..left.min(PATTERN.len())];
        message.extend_from_slice(piece);
        left -= piece.len();
        if left == 0 || message.len() >= WRITE_BYTES {
            stream.write_all(&message).await?;
            message.clear();
        }
    }
    let mut reply = [0; Header::BYTES];
    stream.read_exact(&mut reply).await?;
    Ok(if Header::decode(&reply).is_some_and(|it| it.number == 0) {
        Outcome::Done
    } else {
        Outcome::Corrupt
    })
}
