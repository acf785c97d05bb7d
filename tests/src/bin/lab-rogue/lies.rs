//! What each vice makes of a true reply.

use netcheck_proto::calls::{
    AddedRequest, CacheEntry, Call, Delay, Echoes, Exchange, Outcome, Refusal, Request,
};
use netcheck_proto::inventory::Mac;

const STRANGER: [u8; 6] = [2, 0, 0, 0, 0, 0x99];

/// `None` leaves the reply as it is.
pub fn tell(vice: &str, request: &Request, truth: &[u8]) -> Option<Vec<u8>> {
    match (vice, request) {
        ("malformed", Request::Probe(_)) => Some(truth[..truth.len() / 2].to_vec()),
        ("rambling", Request::Probe(_)) => {
            Some(Refusal::Failed("\x1b[2J\nPASS ".repeat(50_000)).encode())
        }

        ("older", Request::Hello(call)) => {
            edit(call, truth, |greeting| greeting.calls.retain(|it| *it != Exchange::NUMBER))
        }
        ("older", Request::Exchange(_)) => Some(Vec::new()),
        ("newer", Request::Hello(call)) => edit(call, truth, |greeting| greeting.calls.push(999)),

        ("all-lost", Request::Probe(call)) => edit(call, truth, |trains| lose(trains)),
        ("all-lost", Request::CountEchoes(call)) => edit(call, truth, |it| lose(&mut it.trains)),

        ("absurd", Request::Probe(call)) => edit(call, truth, |trains| {
            let delay = Delay { median_us: u32::MAX, max_us: u32::MAX };
            for train in trains.iter_mut() {
                train.rtt_us = vec![Some(u32::MAX); 1000];
                (train.id, train.dwell, train.arrived_on) = (u32::MAX, delay, u32::MAX);
            }
            trains.extend(trains.clone());
        }),

        ("slander", Request::Introduce(call)) => edit(call, truth, |introduced| {
            for (source, peers) in &call.links {
                introduced.wrong_entries.extend(peers.iter().map(|peer| CacheEntry {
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

pub fn tell_added(vice: &str, request: &AddedRequest, truth: &[u8]) -> Option<Vec<u8>> {
    match (vice, request) {
        ("vast-host", AddedRequest::Join(call)) => edit(call, truth, |joined| {
            joined.begun.inventory.interfaces.resize(10_000, Default::default());
        }),
        ("slander", AddedRequest::PatientBurst(call)) => edit(call, truth, |reply| {
            reply.answers.iter_mut().for_each(|it| it.broadcast.push(Mac(STRANGER.into())));
        }),
        _ => None,
    }
}

fn edit<C: Call>(call: &C, truth: &[u8], change: impl FnOnce(&mut C::Reply)) -> Option<Vec<u8>> {
    let mut reply = C::decode_reply(truth).ok()?.ok()?;
    change(&mut reply);
    Some(call.answer(Ok(reply)))
}

fn lose(trains: &mut [Echoes]) {
    trains.iter_mut().for_each(|train| train.rtt_us.fill(None));
}
