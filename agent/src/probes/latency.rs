//! The latency probe: batches of UDP packets, whose echoes show loss, delay and the path's MTU.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::time::Duration;

use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{
    Arrivals, Batch, CountArrivals, CountEchoes, Echoes, Halt, ListFlows, Probe, Refusal, Tally,
};
use netcheck_proto::limits;
use tokio::time::{Instant, sleep, timeout_at};

use crate::agent::Agent;
use crate::caps;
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
    open(run, call);
    send_all(agent, run, call).await;
    await_echoes(run, call).await;

    let batches = count(agent, run, call.batches.iter().map(|batch| batch.id))?.batches;
    for (batch, echoes) in call
        .batches
        .iter()
        .zip(&batches)
        .filter(|(batch, it)| batch.mac.is_none() && it.halt.is_none() && call.wait_ms > 0)
    {
        run.on_kernel_path(batch.target.ip(), echoes.resolved);
    }
    Ok(batches)
}

pub fn count_echoes(
    agent: &Agent,
    run: &Run,
    call: &CountEchoes,
) -> Result<Tally<Echoes>, Refusal> {
    count(agent, run, distinct(&call.ids))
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
fn count(
    agent: &Agent,
    run: &Run,
    ids: impl Iterator<Item = u32>,
) -> Result<Tally<Echoes>, Refusal> {
    run.flows.catch_up();
    agent.responder.catch_up();
    let ledger = run.ledger.borrow();
    let at_responder = agent.responder.overruns().wrapping_sub(run.earlier_overruns.0);
    let overruns =
        run.flows.overruns().wrapping_sub(run.earlier_overruns.1).wrapping_add(at_responder);
    Ok(Tally { batches: ids.filter_map(|id| ledger.echoes(id)).collect(), overruns })
}

async fn send_all(agent: &Agent, run: &Run, call: &Probe) {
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
        // Few full-size frames go at once, and fewer as echoes slow down, or they would overflow the
        // queue of a slow port.
        let weight = batch.weight();
        let slowest = run.ledger.borrow().outstanding(batch.id).flatten().unwrap_or_default();
        let slot = (2 * slowest).clamp(SLOT / u32::from(weight), SLOT);
        while window.len() >= WINDOW / usize::from(weight) {
            let _ = timeout_at(window[0].2 + slot, run.echoed.notified()).await;
            let (ledger, now) = (run.ledger.borrow(), Instant::now());
            window.retain(|(id, number, sent)| {
                !ledger.is_answered(*id, *number) && now < *sent + slot
            });
        }
        agent.caps.take_for_probe(batch.size.into(), run.is_prolog_grade()).await;
        match send(agent, run, batch, number) {
            Ok(()) => window.push_back((batch.id, number, Instant::now())),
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

fn send(agent: &Agent, run: &Run, batch: &Batch, number: u16) -> io::Result<()> {
    let ipv6 = batch.target.is_ipv6();
    let flow = (usize::from(batch.first_flow) + usize::from(number)) % usize::from(limits::FLOWS);
    let socket = run.flows.socket(run.vrf_of(&batch.source), ipv6, flow)?;
    // Connection tracking does not see a frame leave, so a firewall would not let its echo in
    // at the flow's port. The echo comes to the probe port instead.
    let own_mac =
        batch.mac.and_then(|_| run.inventory.interface(batch.source.interface)?.mac.ethernet());
    let reply_to = own_mac.map(|mac| (mac, agent.ports.probe));
    let header = Header {
        pinned: batch.source.pinned,
        reply_to,
        ..Header::new(Kind::Probe, run.token, batch.id, number)
    }
    .encode();
    let payload = usize::from(batch.size).saturating_sub(if ipv6 { 48 } else { 28 });
    let before_ns = now_ns();
    let left_ns = match batch.mac.and_then(|mac| run.direct(&batch.source, batch.target, mac)) {
        Some((sender, hop)) => Some(sender.send_timed(&hop.frame(
            &batch.source,
            socket.port,
            batch.target,
            &header,
            payload,
        )?)?),
        None => {
            socket.send(&batch.source, batch.target, &header, payload)?;
            socket.departure(before_ns)
        }
    };
    run.ledger.borrow_mut().sent(batch.id, left_ns.unwrap_or(before_ns), left_ns.is_some());
    Ok(())
}

fn halt_for(error: &io::Error) -> Halt {
    match error.raw_os_error() {
        Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::ENETDOWN) => Halt::NoRoute,
        // A `prohibit` route, and a `blackhole` one.
        Some(libc::EACCES | libc::EINVAL) => Halt::NoRoute,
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

fn open(run: &Run, call: &Probe) {
    for batch in &call.batches {
        let forbidden = run.own(&batch.source).is_err() || !run.may_target(batch.target.ip());
        let halt = match () {
            () if forbidden => Some(Halt::Forbidden),
            () if batch.mac.is_some() && run.frames.is_some() => None,
            () => (!run.may_send_to(batch.target.ip(), ArpCost::Resolve)).then_some(Halt::Local),
        };
        run.ledger.borrow_mut().open(batch.id, batch.count, halt);
    }
}

/// Sends the batches afresh, and waits for no echo.
pub async fn send_once(agent: &Agent, run: &Run, call: &Probe) {
    open(run, call);
    send_all(agent, run, call).await;
}
