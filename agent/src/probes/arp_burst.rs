//! The ARP burst that a job's first node sends, with the same requests by unicast as its control.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use netcheck_proto::calls::{ArpAnswers, ArpBurst, Refusal};
use netcheck_proto::inventory::Mac;
use tokio::time::{Instant, timeout_at};

use super::failed;
use crate::net::arp::{self, Listener, Speaker};
use crate::run::Run;
use crate::{Agent, caps};

/// Once all have answered, a second claimant of an address gets this long.
const LINGER: Duration = Duration::from_millis(1);
const CLAIMANTS: usize = 16;

pub async fn run(agent: &Agent, run: &Run, call: &ArpBurst) -> Result<Vec<ArpAnswers>, Refusal> {
    let sender =
        agent.arp.as_ref().ok_or_else(|| Refusal::Failed("the agent lacks CAP_NET_RAW".into()))?;
    let speaker = Speaker::new(run.own(&call.source)?.0, call.source.address)
        .ok_or_else(|| Refusal::Failed("raw ARP needs IPv4 on Ethernet".into()))?;
    super::admit_burst(agent, run, call.targets.len())?;
    call.targets.iter().try_for_each(|(address, _)| super::check_target(run, (*address).into()))?;
    let now = std::time::Instant::now();
    agent.caps.arp.take_at_once(2 * call.targets.len(), "arp_per_second", now)?;
    agent.caps.broadcasts.take_at_once(call.targets.len(), "broadcasts_per_second", now)?;

    let listener = Listener::open().map_err(failed)?;
    // The control goes first: a late reply to it can then hide a cut burst, but never invent one.
    for (address, mac) in &call.targets {
        if let Some(mac) = mac.ethernet().filter(|mac| mac[0] & 1 == 0) {
            sender.ask(&speaker, *address, mac).map_err(failed)?;
        }
    }
    let started = Instant::now();
    let control = collect(&listener, call, caps::wait(call.wait_ms), Duration::ZERO).await;
    let wait = caps::wait(call.wait_ms).max(2 * started.elapsed());
    for (address, _) in &call.targets {
        sender.ask(&speaker, *address, arp::EVERYONE).map_err(failed)?;
    }
    let burst = collect(&listener, call, wait, LINGER).await;
    Ok(control
        .into_iter()
        .zip(burst)
        .map(|(control, broadcast)| ArpAnswers { unicast: !control.is_empty(), broadcast })
        .collect())
}

/// The MACs that answer for each target, until all have answered or `wait` is over.
async fn collect(
    listener: &Listener,
    call: &ArpBurst,
    wait: Duration,
    linger: Duration,
) -> Vec<Vec<Mac>> {
    let places: HashMap<Ipv4Addr, usize> =
        call.targets.iter().map(|(address, _)| *address).zip(0..).collect();
    let mut answers = vec![Vec::new(); call.targets.len()];
    let mut missing = places.len();
    let mut deadline = Instant::now() + wait;
    loop {
        let reply = match listener.waiting() {
            // What arrived in time counts even if this process ran late, but a flood must end.
            Some(reply) if Instant::now() < deadline + Duration::from_secs(1) => reply,
            _ if Instant::now() >= deadline => return answers,
            _ => match timeout_at(deadline, listener.next()).await {
                Ok(Ok(reply)) => reply,
                Ok(Err(_)) => return answers,
                Err(_) => continue,
            },
        };
        let place = places.get(&reply.address).filter(|_| reply.interface == call.source.interface);
        let Some(macs) = place.map(|place| &mut answers[*place]) else { continue };
        if macs.is_empty() {
            missing -= 1;
            if missing == 0 {
                deadline = Instant::now() + linger;
            }
        }
        let mac = Mac(reply.mac.into());
        if !macs.contains(&mac) && macs.len() < CLAIMANTS {
            macs.push(mac);
        }
    }
}
