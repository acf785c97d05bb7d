//! Numbered UDP broadcasts for receivers to count: a burst, or one step of a storm ramp.

use std::time::{Duration, Instant};

use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{Broadcast, Broadcasted, Refusal, Source};
use netcheck_proto::limits;

use crate::agent::Agent;
use crate::net;
use crate::net::stamped::Stamped;
use crate::packet::{Header, Kind};
use crate::probes::guards::{admit_burst, check_target, failed};
use crate::run::Run;

/// A sender that has fallen further behind than this does not catch up in a burst.
const CATCH_UP: Duration = Duration::from_millis(5);

pub async fn run(agent: &Agent, run: &Run, call: &Broadcast) -> Result<Broadcasted, Refusal> {
    run.own(&call.source)?;
    check_target(run, call.control.ip())?;
    let gap = admit(agent, run, call)?;
    let is_clear = run.switch_ports.claim_burst(
        call.source.interface,
        call.source.address,
        run.token,
        call.count.into(),
    );
    let direct = call.control_mac.and_then(|mac| run.direct(&call.source, call.control, mac));
    if !is_clear && call.per_second.is_none()
        || direct.is_none() && !run.await_budget(call.control.ip(), ArpCost::Resolve).await
    {
        return Ok(Broadcasted { sent: 0, elapsed_us: 0 });
    }
    let socket = Stamped::broadcaster(run.vrf_of(&call.source), call.source.address.is_ipv6())
        .map_err(failed)?;
    let on_link = Source { pinned: true, ..call.source };
    let everyone = net::everyone(&call.source, call.control.port());

    let started = Instant::now();
    let (mut due, mut sent) = (started, 0);
    while sent < call.count && started.elapsed() <= limits::RAMP_STEP + CATCH_UP {
        let frame = |id| Header::new(Kind::Numbered, run.token, id, sent).encode();
        socket.send(&on_link, everyone, &frame(call.id), 0).map_err(failed)?;
        let control = frame(call.id.wrapping_add(1));
        match direct {
            Some((sender, hop)) => hop
                .frame(&call.source, socket.port, call.control, &control, 0)
                .and_then(|it| sender.send_udp(&it)),
            None => socket.send(&call.source, call.control, &control, 0),
        }
        .map_err(failed)?;
        sent += 1;
        let now = Instant::now();
        due = (due + gap).max(now - CATCH_UP);
        if due > now {
            tokio::time::sleep_until(due.into()).await;
        }
    }
    Ok(Broadcasted { sent, elapsed_us: net::micros(started.elapsed()) })
}

/// Checks the call against the agent's caps, and returns the time between its frames.
fn admit(agent: &Agent, run: &Run, call: &Broadcast) -> Result<Duration, Refusal> {
    let now = Instant::now();
    let gap = match call.per_second {
        None => admit_burst(agent, run, call.count.into()).map(|()| Duration::ZERO)?,
        Some(_) if run.is_prolog_grade() => {
            return Err(Refusal::Forbidden("only an operator may ramp".into()));
        }
        Some(rate) => {
            let cap = agent.settings.broadcasts_per_second;
            if rate == 0 || rate > cap {
                return Err(Refusal::OverCap(format!(
                    "{rate} frames a second, with broadcasts_per_second = {cap}"
                )));
            }
            let step = Duration::from_secs(call.count.into()) / rate;
            crate::caps::at_most(
                step.as_millis() as usize,
                limits::RAMP_STEP.as_millis() as usize,
                "ms in a step",
            )?;
            agent.caps.claim_ramp(run.token, step, now)?;
            Duration::from_secs(1) / rate
        }
    };
    agent.caps.broadcasts.take_at_once(call.count.into(), "broadcasts_per_second", now)?;
    Ok(gap)
}
