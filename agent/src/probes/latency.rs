//! The latency probe: batches of UDP packets, whose echoes show loss, delay and the path's MTU.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::time::Duration;

use netcheck_proto::calls::{
    Arrivals, Batch, CountArrivals, CountEchoes, Echoes, Halt, ListFlows, Probe, Refusal, Tally,
};
use netcheck_proto::limits;
use tokio::time::{Instant, sleep, timeout_at};

use crate::agent::Agent;
use crate::caps::{self, Bucket};
use crate::net::stamped::now_ns;
use crate::packet::{Header, Kind};
use crate::run::Run;

/// The most probes that await an echo at once. Without this window, receive buffers drop a third of
/// the probes at 248 nodes.
const WINDOW: usize = 32;
/// An unanswered probe leaves the window after this long; its echo still counts if it comes.
const SLOT: Duration = Duration::from_millis(20);
/// Probes sent to one peer before the next has a turn, so that one wake-up there serves several.
const STRIDE: u16 = 8;
/// How long a batch that has had some echoes waits for the rest, beyond twice its slowest echo.
const LINGER: Duration = Duration::from_millis(30);

pub async fn run(agent: &Agent, run: &Run, call: &Probe) -> Result<Vec<Echoes>, Refusal> {
    let probes = call.batches.iter().map(|batch| usize::from(batch.count.max(1))).sum();
    caps::at_most(probes, limits::PROBES_PER_CALL, "probes")?;
    let longest =
        call.batches.iter().map(|batch| usize::from(batch.count) * usize::from(batch.gap_ms)).max();
    caps::at_most(longest.unwrap_or(0), 5000, "milliseconds of probing")?;
    if !agent.runs.can_record(run, probes) {
        return Err(Refusal::Busy);
    }
    for batch in &call.batches {
        let forbidden = run.own(&batch.source).is_err() || !run.may_target(batch.target.ip());
        run.ledger.borrow_mut().open(batch.id, batch.count, forbidden.then_some(Halt::Forbidden));
    }
    send_all(agent, run, call).await;
    await_echoes(run, call).await;
    Ok(count(run, call.batches.iter().map(|batch| batch.id))?.batches)
}

pub fn count_echoes(run: &Run, call: &CountEchoes) -> Result<Tally<Echoes>, Refusal> {
    count(run, distinct(&call.ids))
}

pub fn count_arrivals(
    agent: &Agent,
    run: &Run,
    call: &CountArrivals,
) -> Result<Tally<Arrivals>, Refusal> {
    caps::at_most(call.ids.len(), limits::PROBES_PER_CALL, "batches")?;
    agent.responder.catch_up();
    Ok(Tally {
        batches: distinct(&call.ids).map(|id| run.arrivals.borrow().of(id)).collect(),
        overruns: agent.responder.overruns().wrapping_sub(run.earlier_overruns.0),
    })
}

pub fn list_flows(run: &Run, ListFlows(source): &ListFlows) -> Vec<u16> {
    run.flows.ports(run.vrf_of(source), source.address.is_ipv6())
}

fn distinct(ids: &[u32]) -> impl Iterator<Item = u32> {
    ids.iter().copied().collect::<BTreeSet<_>>().into_iter()
}

/// What has come back so far, once all that is waiting has been read.
fn count(run: &Run, ids: impl Iterator<Item = u32>) -> Result<Tally<Echoes>, Refusal> {
    run.flows.catch_up();
    let ledger = run.ledger.borrow();
    let overruns = run.flows.overruns().wrapping_sub(run.earlier_overruns.1);
    Ok(Tally { batches: ids.filter_map(|id| ledger.echoes(id)).collect(), overruns })
}

async fn send_all(agent: &Agent, run: &Run, call: &Probe) {
    let pace = Bucket::new(call.resolutions_per_second.max(1), call.resolutions_per_second / 6);
    let mut window = VecDeque::<(u32, u16, Instant)>::new();
    let mut clock_ms = 0;
    for (due_ms, batch, number) in schedule(&call.batches) {
        if run.ledger.borrow().is_halted(batch.id) {
            continue;
        }
        if due_ms > clock_ms {
            sleep(Duration::from_millis((due_ms - clock_ms).into())).await;
            clock_ms = due_ms;
        }
        while window.len() >= WINDOW {
            let _ = timeout_at(window[0].2 + SLOT, run.echoed.notified()).await;
            let (ledger, now) = (run.ledger.borrow(), Instant::now());
            window.retain(|(id, number, sent)| {
                !ledger.is_answered(*id, *number) && now < *sent + SLOT
            });
        }
        agent.caps.take_for_probe(batch.size.into(), run.is_prolog_grade()).await;
        match send(run, batch, number) {
            Ok(resolved) => {
                window.push_back((batch.id, number, Instant::now()));
                if !resolved && number == 0 {
                    // The kernel has just broadcast to resolve this peer. Charge that to the rate
                    // limits before causing another broadcast.
                    tokio::join!(pace.take(1), agent.caps.resolutions.take(1));
                }
            }
            Err(error) => run.ledger.borrow_mut().halt(batch.id, halt_for(&error)),
        }
    }
}

/// Every probe in sending order, with the time at which it is due.
fn schedule(batches: &[Batch]) -> Vec<(u32, &Batch, u16)> {
    let probes = batches.iter().flat_map(|batch| {
        (0..batch.count)
            .map(move |number| (u32::from(number) * u32::from(batch.gap_ms), batch, number))
    });
    let mut probes: Vec<_> = probes.collect();
    probes.sort_by_key(|(due_ms, _, number)| (*due_ms, number / STRIDE));
    probes
}

/// Sends one probe, and says whether it left at once rather than wait for address resolution.
fn send(run: &Run, batch: &Batch, number: u16) -> io::Result<bool> {
    let ipv6 = batch.target.is_ipv6();
    let flow = (usize::from(batch.first_flow) + usize::from(number)) % usize::from(limits::FLOWS);
    let socket = run.flows.socket(run.vrf_of(&batch.source), ipv6, flow)?;
    let header = Header {
        pinned: batch.source.pinned,
        ..Header::new(Kind::Probe, run.token, batch.id, number)
    };
    let payload = usize::from(batch.size).saturating_sub(if ipv6 { 48 } else { 28 });
    let before_ns = now_ns();
    socket.send(&batch.source, batch.target, &header.encode(), payload)?;
    let left_ns = socket.departure(before_ns);
    run.ledger.borrow_mut().sent(batch.id, left_ns.unwrap_or(before_ns), left_ns.is_some());
    Ok(left_ns.is_some())
}

fn halt_for(error: &io::Error) -> Halt {
    match error.raw_os_error() {
        Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::ENETDOWN) => Halt::NoRoute,
        Some(libc::EMSGSIZE) => Halt::TooBig,
        Some(libc::EPERM) => Halt::Filtered,
        _ => Halt::Local,
    }
}

async fn await_echoes(run: &Run, call: &Probe) {
    let last_sent = Instant::now();
    for batch in &call.batches {
        loop {
            let wait = match run.ledger.borrow().outstanding(batch.id) {
                None => break,
                Some(None) => caps::wait(call.wait_ms),
                Some(Some(slowest)) => (LINGER + 2 * slowest).min(limits::WAIT),
            };
            if timeout_at(last_sent + wait, run.echoed.notified()).await.is_err() {
                break;
            }
        }
    }
}
