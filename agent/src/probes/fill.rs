//! Fills a link with parallel TCP streams, each on its own thread: one cannot fill a fast link.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{FillTcp, Refusal, Throughput};
use netcheck_proto::limits;
use socket2::Socket;
use tokio::sync::{SemaphorePermit, oneshot};

use crate::agent::Agent;
use crate::net::sys::tcp_totals;
use crate::packet::{Header, Kind};
use crate::probes::guards::{check_target, failed};
use crate::run::Run;
use crate::{caps, net};

/// The share of a transfer that is not counted, while windows open and a shaper's burst is spent.
pub const WARM_UP_SHARE: f64 = 0.25;
/// Enough for a SYN that is sent again.
const CONNECT_WAIT: Duration = Duration::from_millis(1300);
/// Lets the round's other streams connect before this one fills the queues.
const HEAD_START: Duration = Duration::from_millis(50);
/// A blocked write returns after this long, so that the sender can check its deadline.
const TICK: Duration = Duration::from_millis(10);
const WRITE_BYTES: usize = 1 << 17;

/// Allows a transfer only for an operator, one at a time, and for at most `limits::FILL`.
pub fn admit<'a>(
    agent: &'a Agent,
    run: &Run,
    millis: u32,
) -> Result<(SemaphorePermit<'a>, Duration), Refusal> {
    if run.is_prolog_grade() {
        return Err(Refusal::Forbidden("only an operator may measure bandwidth".into()));
    }
    caps::at_most(millis as usize, limits::FILL.as_millis() as usize, "milliseconds")?;
    Ok((
        agent.caps.fill.try_acquire().map_err(|_| Refusal::Busy)?,
        Duration::from_millis(millis.into()),
    ))
}

pub fn throughput(bytes: u64, took: Duration, idle: Duration, full: Duration) -> Throughput {
    let seconds = took.as_secs_f64().max(1e-6);
    let percent = |part: Duration| (100.0 * part.as_secs_f64() / seconds).min(100.0) as u8;
    Throughput {
        kilobits_per_second: (bytes as f64 * 8.0 / 1000.0 / seconds) as u64,
        sender_idle_percent: percent(idle),
        receiver_full_percent: percent(full),
    }
}

/// `None` if any stream broke, because the total of the others would look like a slow link.
pub async fn run(agent: &Agent, run: &Run, call: &FillTcp) -> Result<Option<Throughput>, Refusal> {
    let (_turn, length) = admit(agent, run, call.millis)?;
    caps::at_most(call.streams.into(), limits::FILL_STREAMS.into(), "streams")?;
    run.own(&call.source)?;
    check_target(run, call.target.ip())?;
    if !run.await_budget(call.target.ip(), ArpCost::Resolve).await {
        return Err(Refusal::Busy);
    }
    // The threads stop when `wanted` is dropped, as it is if the call is cancelled.
    let (wanted, mut streams) = (Arc::new(()), Vec::new());
    for _ in 0..call.streams {
        let socket =
            net::stream_for(call.target.ip(), Some((call.source, run.vrf_of(&call.source))))
                .map_err(failed)?;
        let (target, token, wanted, (answer, answered)) =
            (call.target, run.token, Arc::downgrade(&wanted), oneshot::channel());
        std::thread::Builder::new()
            .spawn(move || answer.send(stream(socket, target, token, length, &wanted)))
            .map_err(failed)?;
        streams.push(answered);
    }
    let results: Option<Vec<Throughput>> =
        join_all(streams).await.into_iter().map(|it| it.ok()?.ok()).collect();
    Ok(results.map(|all| Throughput {
        kilobits_per_second: all.iter().map(|it| it.kilobits_per_second).sum(),
        // The minimum, because one stream that is always ready would fill the link by itself.
        sender_idle_percent: all.iter().map(|it| it.sender_idle_percent).min().unwrap_or(0),
        receiver_full_percent: all.iter().map(|it| it.receiver_full_percent).min().unwrap_or(0),
    }))
}

fn stream(
    mut socket: Socket,
    target: SocketAddr,
    token: u64,
    length: Duration,
    wanted: &Weak<()>,
) -> io::Result<Throughput> {
    socket.connect_timeout(&target.into(), CONNECT_WAIT)?;
    socket.set_write_timeout(Some(TICK))?;
    socket.write_all(&Header::new(Kind::Bulk, token, 0, 0).encode())?;
    std::thread::sleep(HEAD_START);
    let (started, filler) = (Instant::now(), vec![0; WRITE_BYTES]);
    let mut send_until = |until: Instant| {
        while Instant::now() < until && wanted.strong_count() > 0 {
            match socket.write(&filler) {
                Err(error)
                    if !matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok((tcp_totals(socket.as_fd())?, Instant::now()))
    };
    let (before, from) = send_until(started + length.mul_f64(WARM_UP_SHARE))?;
    let (after, to) = send_until(from + length.mul_f64(1.0 - WARM_UP_SHARE))?;
    let spent = |after: u64, before| Duration::from_micros(after.saturating_sub(before));
    let idle = (to - from).saturating_sub(spent(after.busy_us, before.busy_us))
        + spent(after.unfilled_us, before.unfilled_us);
    let full = spent(after.receiver_full_us, before.receiver_full_us);
    Ok(throughput(after.acknowledged - before.acknowledged, to - from, idle, full))
}
