//! The ARP burst that a job's first node sends, with the same requests by unicast as its control.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use netcheck_proto::calls::{ArpAnswers, ArpBurst, BurstAnswers, Refusal};
use netcheck_proto::inventory::Mac;
use tokio::time::{Instant, timeout_at};

use crate::agent::Agent;
use crate::caps;
use crate::net::arp::{self, Listener, Speaker};
use crate::probes::guards::{admit_burst, check_target, failed};
use crate::run::Run;

/// Once all targets have answered, how long to wait for a second MAC to claim an address.
const LINGER: Duration = Duration::from_millis(1);
const CLAIMANTS: usize = 16;

pub async fn run(agent: &Agent, run: &Run, call: &ArpBurst) -> Result<BurstAnswers, Refusal> {
    let sender =
        agent.arp.as_ref().ok_or_else(|| Refusal::Failed("the agent lacks CAP_NET_RAW".into()))?;
    let speaker = Speaker::new(run.own(&call.source)?.0, call.source.address)
        .ok_or_else(|| Refusal::Failed("raw ARP needs IPv4 on Ethernet".into()))?;
    admit_burst(agent, run, call.targets.len())?;
    call.targets.iter().try_for_each(|(address, _)| check_target(run, (*address).into()))?;
    let now = std::time::Instant::now();
    agent.caps.arp.take_at_once(2 * call.targets.len(), "arp_per_second", now)?;
    agent.caps.broadcasts.take_at_once(call.targets.len(), "broadcasts_per_second", now)?;

    let listener = Listener::open().map_err(failed)?;
    // The unicast control goes first. A late reply to it can then hide a dropped broadcast, but
    // never makes one look dropped.
    for (address, mac) in &call.targets {
        if let Some(mac) = mac.ethernet().filter(|mac| mac[0] & 1 == 0) {
            sender.ask(&speaker, *address, mac).map_err(failed)?;
        }
    }
    let started = Instant::now();
    let everyone = vec![true; call.targets.len()];
    let mut control = vec![Vec::new(); call.targets.len()];
    collect(&listener, call, &everyone, &mut control, caps::wait(call.wait_ms), Duration::ZERO)
        .await;
    let wait = caps::wait(call.wait_ms).max(2 * started.elapsed());
    for (address, _) in &call.targets {
        sender.ask(&speaker, *address, arp::EVERYONE).map_err(failed)?;
    }
    let mut burst = vec![Vec::new(); call.targets.len()];
    collect(&listener, call, &everyone, &mut burst, wait, LINGER).await;
    let alive: Vec<bool> = control.iter().map(|macs| !macs.is_empty()).collect();
    let late =
        collect(&listener, call, &alive, &mut burst, caps::wait(call.extra_ms), LINGER).await > 0;
    let answers =
        alive.into_iter().zip(burst).map(|(unicast, broadcast)| ArpAnswers { unicast, broadcast });
    Ok(BurstAnswers { answers: answers.collect(), late })
}

/// Adds the MACs that answer for each target, until all the `awaited` targets have answered or
/// `wait` is over. Returns how many awaited targets answered for the first time.
async fn collect(
    listener: &Listener,
    call: &ArpBurst,
    awaited: &[bool],
    answers: &mut [Vec<Mac>],
    wait: Duration,
    linger: Duration,
) -> usize {
    let places: HashMap<Ipv4Addr, usize> =
        call.targets.iter().map(|(address, _)| *address).zip(0..).collect();
    let missing =
        places.values().filter(|place| awaited[**place] && answers[**place].is_empty()).count();
    let (mut deadline, mut found) =
        (Instant::now() + if missing > 0 { wait } else { Duration::ZERO }, 0);
    loop {
        let reply = match listener.waiting() {
            // Queued replies count even if this process ran late, but only for another second, so
            // that a flood cannot keep the loop going.
            Some(reply) if Instant::now() < deadline + Duration::from_secs(1) => reply,
            _ if Instant::now() >= deadline => return found,
            _ => match timeout_at(deadline, listener.next()).await {
                Ok(Ok(reply)) => reply,
                Ok(Err(_)) => return found,
                Err(_) => continue,
            },
        };
        let place = places.get(&reply.address).filter(|_| reply.interface == call.source.interface);
        let Some(&place) = place else { continue };
        let macs = &mut answers[place];
        if macs.is_empty() && awaited[place] {
            found += 1;
            if found == missing {
                deadline = Instant::now() + linger;
            }
        }
        let mac = Mac(reply.mac.into());
        if !macs.contains(&mac) && macs.len() < CLAIMANTS {
            macs.push(mac);
        }
    }
}
