//! ARP as a sign of life. A host whose firewall drops everything still answers ARP, and must not be
//! reported down. But routers and clouds also answer ARP for hosts that really are down.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::CacheEntry;
use netcheck_proto::inventory::Mac;

use super::Attempt;
use crate::agent::Agent;
use crate::host;
use crate::net::{self, arp};
use crate::run::Run;

/// A MAC that also stands for this many other addresses is a proxy's.
const OTHER_ADDRESSES: usize = 2;

/// The addresses that each MAC stands for in the neighbour cache.
struct Claims(HashMap<Mac, Vec<IpAddr>>);

impl Claims {
    fn of<'a>(cache: impl Iterator<Item = &'a CacheEntry>) -> Self {
        let mut claims = HashMap::<Mac, Vec<IpAddr>>::new();
        for entry in cache.filter(|entry| entry.address.is_ipv4()) {
            claims.entry(entry.mac.clone()).or_default().push(entry.address);
        }
        Self(claims)
    }

    fn is_proxy(&self, run: &Run, mac: &Mac, target: IpAddr) -> bool {
        let mut others = self.0.get(mac).into_iter().flatten().filter(|it| **it != target);
        others.clone().count() >= OTHER_ADDRESSES || others.any(|it| run.other_hosts.contains(it))
    }
}

pub fn listen(agent: &Agent, attempts: &[&Attempt<'_>]) -> Option<arp::Listener> {
    let is_wanted =
        agent.frames.is_some() && attempts.iter().any(|attempt| attempt.source.is_none());
    is_wanted.then(arp::Listener::open)?.ok()
}

/// Sends ARP requests to the targets and records their replies. Never returns.
pub async fn ask_by_arp(
    agent: &Agent,
    run: &Run,
    listener: Option<&arp::Listener>,
    attempts: &[&Attempt<'_>],
) {
    let attempts: Vec<_> = attempts.iter().filter(|attempt| attempt.source.is_none()).collect();
    if let Some(listener) = listener {
        for attempt in &attempts {
            // For an address that is not cached the kernel sends the request, and the listener
            // hears that reply too.
            let mut interfaces = run.inventory.interfaces.iter().map(|it| it.index);
            let cached =
                interfaces.find(|index| run.cache.contains_key(&(*index, attempt.host.target)));
            if cached
                .and_then(|index| ask(agent, run, index, attempt.host.target, arp::EVERYONE))
                .is_some()
            {
                attempt.heard.borrow_mut().link_asked = Some(true);
            }
        }
        let claims = LazyCell::new(|| Claims::of(neighbours().iter().map(|(entry, _)| entry)));
        while let Ok(reply) = listener.next().await {
            for attempt in attempts.iter().filter(|attempt| attempt.host.target == reply.address) {
                let (target, is_second) = (attempt.host.target, attempt.arp_answered.replace(true));
                if claims.is_proxy(run, &Mac(reply.mac.into()), target) {
                    attempt.heard.borrow_mut().link_asked = Some(false);
                // A switch that suppresses ARP answers a broadcast with the host's own MAC, but
                // forwards a unicast. So the reply is confirmed by a unicast request.
                } else if is_second || ask(agent, run, reply.interface, target, reply.mac).is_none()
                {
                    attempt.answered();
                }
            }
        }
    }
    std::future::pending().await
}

/// `None` if no request could be sent.
fn ask(agent: &Agent, run: &Run, index: u32, target: IpAddr, to: [u8; 6]) -> Option<()> {
    let IpAddr::V4(address) = target else { return None };
    let (interface, now) = (run.inventory.interface(index)?, std::time::Instant::now());
    let own = interface.addresses.iter().find(|own| own.contains(&target))?;
    let speaker = arp::Speaker::new(interface, own.addr())?;
    let is_broadcast = to[0] & 1 == 1;
    let has_room = run.try_book(interface, target, ArpCost::Frames(1), 0)
        && (!is_broadcast || agent.caps.broadcasts.try_take(1, now));
    speaker.ask(agent.arp_sender().filter(|_| has_room)?, address, to).ok()
}

/// Counts a neighbour entry that the kernel has just confirmed as an answer from its host. This
/// covers the hosts that raw ARP cannot hear.
pub fn credit_kernel_resolutions(run: &Run, attempts: &[&Attempt<'_>]) {
    let silent = attempts.iter().filter(|attempt| {
        attempt.source.is_none()
            && !attempt.arp_answered.get()
            && attempt.heard.borrow().answered_us.is_none()
    });
    let silent: Vec<_> = silent.collect();
    if silent.is_empty() {
        return;
    }
    let cache = neighbours();
    let claims = Claims::of(cache.iter().map(|(entry, _)| entry));
    for (entry, confirmed) in &cache {
        for attempt in silent.iter().filter(|attempt| attempt.host.target == entry.address) {
            let (elapsed, mut heard) = (attempt.started.elapsed(), attempt.heard.borrow_mut());
            if claims.is_proxy(run, &entry.mac, entry.address) {
                heard.link_asked = Some(false);
            } else if let Some(age) =
                confirmed.filter(|age| *age <= elapsed + Duration::from_millis(20))
            {
                heard.tried = true;
                heard.answered_us = Some(net::micros(elapsed.saturating_sub(age)));
            }
        }
    }
}

fn neighbours() -> Vec<(CacheEntry, Option<Duration>)> {
    host::netlink::neighbours().unwrap_or_default()
}
