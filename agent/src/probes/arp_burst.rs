//! Real ARP requests: a few within the budget, or the burst that a job's first node sends.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{ArpAnswers, ArpBurst, Asking, BurstAnswers, Refusal};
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
    let sender = agent
        .arp_sender()
        .ok_or_else(|| Refusal::Failed("the agent sends no ARP frames".into()))?;
    let link = run.own(&call.source)?.0;
    let speaker = Speaker::new(link, call.source.address)
        .ok_or_else(|| Refusal::Failed("raw ARP needs IPv4 on Ethernet".into()))?;
    admit_burst(agent, run, call.targets.len())?;
    call.targets.iter().try_for_each(|(address, _)| check_target(run, (*address).into()))?;
    let (count, own) = (call.targets.len(), call.source.address);
    if call.how == Asking::Burst {
        admit_real_burst(agent, run, count)?;
        run.switch_ports.claim_burst(link.index, own, run.token, count);
        run.switch_ports.book(
            run.inventory.port_of(link).index,
            own,
            ArpCost::Frames(2 * count as u16),
        );
    } else if !run.switch_ports.may_request(link.index, count)
        || !run.try_book(link, own, ArpCost::Frames(count as u16), 0)
    {
        return Ok(BurstAnswers { answers: Vec::new(), late: false });
    }
    if call.how != Asking::Unicast {
        agent.caps.broadcasts.take_at_once(
            count,
            "broadcasts_per_second",
            std::time::Instant::now(),
        )?;
    }

    let listener = Listener::open().map_err(failed)?;
    let (started, everyone) = (Instant::now(), vec![true; count]);
    let (mut control, mut burst) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    // The unicast control goes first. A late reply to it can then hide a dropped broadcast, but
    // never makes one look dropped.
    if call.how != Asking::Broadcast {
        for (address, mac) in &call.targets {
            if let Some(mac) = mac.ethernet().filter(|mac| mac[0] & 1 == 0) {
                speaker.ask(sender, *address, mac).map_err(failed)?;
            }
        }
        collect(&listener, call, &everyone, &mut control, caps::wait(call.wait_ms), Duration::ZERO)
            .await;
    }
    let (alive, mut late): (Vec<bool>, _) =
        (control.iter().map(|macs| !macs.is_empty()).collect(), false);
    if call.how != Asking::Unicast {
        let wait = caps::wait(call.wait_ms).max(2 * started.elapsed());
        for (address, _) in &call.targets {
            speaker.ask(sender, *address, arp::EVERYONE).map_err(failed)?;
        }
        collect(&listener, call, &everyone, &mut burst, wait, LINGER).await;
        let awaited = if call.how == Asking::Burst { &alive } else { &everyone };
        late = collect(&listener, call, awaited, &mut burst, caps::wait(call.extra_ms), LINGER)
            .await
            > 0;
    }
    let answers =
        alive.into_iter().zip(burst).map(|(unicast, broadcast)| ArpAnswers { unicast, broadcast });
    Ok(BurstAnswers { answers: answers.collect(), late })
}

/// A burst passes the default budget by design, but not a limit that the site has set.
fn admit_real_burst(agent: &Agent, run: &Run, targets: usize) -> Result<(), Refusal> {
    let cap = agent.settings.arp_per_second;
    if run.is_prolog_grade() {
        Err(Refusal::Forbidden("only an operator may send a burst of ARP".into()))
    } else if !netcheck_proto::arp::allows_burst(cap, targets) {
        Err(Refusal::OverCap(format!(
            "{} frames at once, with arp_per_second = {cap}",
            2 * targets
        )))
    } else {
        Ok(())
    }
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
