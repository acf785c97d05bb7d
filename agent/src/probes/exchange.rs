//! The message-timeout probe: a fresh TCP connection and a launch-sized message, as in a Slurm RPC.

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use netcheck_proto::calls::{Dial, Exchange, Exchanged, Outcome, Refusal};
use netcheck_proto::limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::packet::{Header, Kind};
use crate::run::Run;
use crate::{Agent, caps, net};

/// About a launch request with its credential and a job's environment.
const MESSAGE_BYTES: usize = 8192;
const VOID: Exchanged = Exchanged { outcome: Outcome::Void, connect_us: 0, total_us: 0 };

pub async fn run(agent: &Agent, run: &Run, call: &Exchange) -> Result<Vec<Exchanged>, Refusal> {
    caps::at_most(call.calls.len(), limits::EXCHANGES_PER_CALL, "connections")?;
    let mut message =
        Header::new(Kind::Message, run.token, MESSAGE_BYTES as u32, 0).encode().to_vec();
    message.resize(MESSAGE_BYTES, 0);
    let exchanges = call.calls.iter().map(async |dial| {
        if run.own(&dial.source).is_err() || !run.may_target(dial.target.ip()) {
            return VOID;
        }
        let _slot = agent.caps.connections.acquire().await;
        agent.caps.connects.take(1).await;
        Box::pin(exchange(dial, &message)).await.unwrap_or(VOID)
    });
    Ok(join_all(exchanges).await)
}

async fn exchange(dial: &Dial, message: &[u8]) -> io::Result<Exchanged> {
    let socket =
        net::socket_for(dial.target.ip(), socket2::Type::STREAM, None, Some(&dial.source))?;
    // Closing with a reset leaves no TIME_WAIT or conntrack entry behind.
    socket.set_linger(Some(Duration::ZERO))?;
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
