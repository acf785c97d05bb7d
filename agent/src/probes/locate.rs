//! Looks for agents by name, on networks where nobody knows their addresses.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use netcheck_proto::calls::{Locate, Refusal, Sighting, Source};
use netcheck_proto::limits;
use tokio::sync::Notify;

use crate::agent::Agent;
use crate::net::stamped::{Datagram, Stamped};
use crate::packet::{self, Header, Kind};
use crate::probes::guards::admit_burst;
use crate::run::Run;
use crate::{caps, net};

/// After the first answer, how long the other networks and names get to answer.
const LINGER: Duration = Duration::from_millis(30);
const SIGHTINGS: usize = 256;

pub async fn run(agent: &Agent, run: &Run, call: &Locate) -> Result<Vec<Sighting>, Refusal> {
    caps::at_most(call.names.len(), limits::NAMES_PER_QUERY, "names")?;
    let nonce = fastrand::u64(..);
    let mut query = packet::where_is(nonce, &call.names);
    caps::at_most(query.len(), 1200, "bytes in a query")?;
    if query.len() == Header::BYTES {
        return Err(Refusal::Forbidden("a broadcast query must name whom it seeks".into()));
    }
    admit_burst(agent, run, call.sources.len())?;
    agent.caps.broadcasts.take_at_once(
        call.sources.len(),
        "broadcasts_per_second",
        Instant::now(),
    )?;

    let sockets = [false, true].map(|ipv6| Stamped::broadcaster(None, ipv6).ok());
    for source in &call.sources {
        let mac = run.own(source)?.0.mac.ethernet();
        if let Some(socket) = &sockets[usize::from(source.address.is_ipv6())] {
            // Answers that had to resolve this host would each cost it an ARP reply.
            let header = Header {
                reply_to: mac.map(|mac| (mac, socket.port)),
                ..Header::new(Kind::WhereIs, nonce, 0, 0)
            };
            query[..Header::BYTES].copy_from_slice(&header.encode());
            // An error is ignored: if a network is down here, nobody can be found on it.
            let _ = socket.send(
                &Source { pinned: true, ..*source },
                net::everyone(source, call.probe_port),
                &query,
                0,
            );
        }
    }

    let (sightings, seen) = (RefCell::new(Vec::new()), Notify::new());
    let note = |datagram: Datagram| {
        if let Some(answer) =
            Header::decode(datagram.bytes).filter(|it| it.kind == Kind::HereIs && it.token == nonce)
            && usize::from(answer.number) < call.names.len()
            && sightings.borrow().len() < SIGHTINGS
        {
            let control = SocketAddr::new(datagram.from.ip(), answer.id as u16);
            sightings.borrow_mut().push(Sighting { name: answer.number as u8, control });
            seen.notify_one();
        }
    };
    tokio::select! {
        _ = futures_util::future::join_all(
            sockets.iter().flatten().map(|socket| socket.receive(&note))
        ) => {}
        () = async { seen.notified().await; tokio::time::sleep(LINGER).await } => {}
        () = tokio::time::sleep(caps::wait(call.wait_ms)) => {}
    }
    Ok(sightings.take())
}
