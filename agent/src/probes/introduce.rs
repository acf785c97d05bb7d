//! Warms peers' neighbour caches without a broadcast.

use std::net::IpAddr;
use std::time::Instant;

use netcheck_proto::calls::{Introduce, Introduced, Refusal};

use crate::agent::Agent;
use crate::net::arp::Speaker;
use crate::run::Run;

pub fn run(agent: &Agent, run: &Run, call: &Introduce) -> Result<Introduced, Refusal> {
    let mut wrong_entries = Vec::new();
    let now = Instant::now();
    for (source, peers) in &call.links {
        let speaker = Speaker::new(run.own(source)?.0, source.address);
        for peer in peers {
            let entry = run.cache.get(&(source.interface, peer.address));
            wrong_entries.extend(entry.filter(|entry| !entry.mac.is_same_port(&peer.mac)).cloned());
            let unicast = peer.mac.ethernet().filter(|mac| mac[0] & 1 == 0);
            if let (Some(arp), Some(speaker), IpAddr::V4(address), Some(mac)) =
                (&agent.arp, &speaker, peer.address, unicast)
                && run.may_target(peer.address)
                && agent.caps.arp.try_take(1, now)
            {
                // A peer that misses this request resolves this host by broadcast, as usual.
                let _ = arp.ask(speaker, address, mac);
            }
        }
    }
    Ok(Introduced { wrong_entries })
}
