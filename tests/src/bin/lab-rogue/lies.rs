//! How each kind of misbehaviour (a "vice") alters the real agent's reply.

use netcheck_proto::calls::{CacheEntry, Call, Delay, Echoes, Outcome, Refusal, Request};
use netcheck_proto::inventory::Mac;

const STRANGER: [u8; 6] = [2, 0, 0, 0, 0, 0x99];

/// `None` leaves the reply as it is.
pub fn tell(vice: &str, request: &Request, truth: &[u8]) -> Option<Vec<u8>> {
    match (vice, request) {
        ("malformed", Request::Probe(_)) => Some(truth[..truth.len() / 2].to_vec()),
        ("rambling", Request::Probe(_)) => {
            Some(Refusal::Failed("\x1b[2J\nPASS ".repeat(50_000)).encode())
        }

        ("vast-host", Request::Begin(call)) => edit(call, truth, |begun| {
            begun.inventory.interfaces.resize(10_000, Default::default());
        }),
        ("slander", Request::ArpBurst(call)) => edit(call, truth, |reply| {
            reply.answers.iter_mut().for_each(|it| it.broadcast.push(Mac(STRANGER.into())));
        }),

        ("all-lost", Request::Probe(call)) => edit(call, truth, |batches| lose(batches)),
        ("all-lost", Request::CountEchoes(call)) => edit(call, truth, |it| lose(&mut it.batches)),

        ("absurd", Request::Probe(call)) => edit(call, truth, |batches| {
            let delay = Delay { median_us: u32::MAX, max_us: u32::MAX };
            for batch in batches.iter_mut() {
                batch.rtt_us = vec![Some(u32::MAX); 1000];
                (batch.id, batch.dwell, batch.arrived_on) = (u32::MAX, delay, u32::MAX);
            }
            batches.extend(batches.clone());
        }),

        ("slander", Request::CheckNeighbours(call)) => edit(call, truth, |found| {
            for (source, peers) in &call.links {
                found.wrong_entries.extend(peers.iter().map(|peer| CacheEntry {
                    is_stale: false,
                    interface: source.interface,
                    address: peer.address,
                    mac: Mac(STRANGER.into()),
                    permanent: false,
                }));
            }
        }),
        ("slander", Request::Exchange(call)) => edit(call, truth, |results| {
            results.iter_mut().for_each(|it| it.outcome = Outcome::Rejected);
        }),
        _ => None,
    }
}

fn edit<C: Call>(call: &C, truth: &[u8], change: impl FnOnce(&mut C::Reply)) -> Option<Vec<u8>> {
    let mut reply = C::decode_reply(truth).ok()?.ok()?;
    change(&mut reply);
    Some(call.answer(Ok(reply)))
}

fn lose(batches: &mut [Echoes]) {
    batches.iter_mut().for_each(|batch| batch.rtt_us.fill(None));
}
