//! Reads neighbour entries, and keeps the ports' accounts. Nothing is sent.
use crate::agent::Agent;
use netcheck_proto::arp::EntryState;
use netcheck_proto::calls::{BookArp, CheckNeighbours, HoldBursts, Neighbours, Refusal};
use netcheck_proto::limits;

use crate::caps;
use crate::run::Run;

pub fn check(run: &Run, call: &CheckNeighbours) -> Neighbours {
    let mut found = Neighbours::default();
    for (source, peers) in &call.links {
        for peer in peers {
            let entry = run.cache.get(&(source.interface, peer.address));
            found
                .wrong_entries
                .extend(entry.filter(|entry| !entry.mac.is_same_port(&peer.mac)).cloned());
            found.states.push(match entry {
                None => EntryState::Absent,
                Some(entry) if entry.is_stale => EntryState::Stale,
                Some(_) => EntryState::Fresh,
            });
        }
    }
    found
}

pub fn book(run: &Run, call: &BookArp) -> Result<Vec<bool>, Refusal> {
    caps::at_most(call.wanted.len(), limits::PROBES_PER_CALL, "peers")?;
    if call.is_exempt && !run.is_prolog_grade() {
        run.booked.borrow_mut().extend(call.wanted.iter().map(|(_, peer, ..)| (*peer, false)));
        return Ok(vec![true; call.wanted.len()]);
    }
    let book = |&(index, peer, cost, spare): &_| {
        run.inventory.interface(index).is_some_and(|link| run.try_book(link, peer, cost, spare))
    };
    Ok(call.wanted.iter().map(book).collect())
}

pub fn hold_bursts(agent: &Agent, run: &Run, call: &HoldBursts) -> Result<(), Refusal> {
    caps::at_most(call.shut.as_ref().map_or(0, Vec::len), limits::SHUT_PORTS, "shut ports")?;
    if call.shut.is_none() && run.is_prolog_grade() {
        return Err(Refusal::Forbidden("only an operator may allow bursts again".into()));
    }
    if run.inventory.interface(call.interface).is_some() {
        run.switch_ports.hold(call.interface, call.shut.clone());
        agent.remember();
    }
    Ok(())
}
