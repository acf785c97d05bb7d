//! One port's datagram queue pair: it sends the run's probes, and echoes those of its peers.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use netcheck_proto::calls::{DatagramCount, RdmaPeer};
use netcheck_proto::limits::RDMA_RECEIVES;

use crate::net::micros;
use crate::net::sys::verbs::{Completion, Destination, Port, QueuePair, ROUTING_HEADER};
use crate::packet::{Header, Kind};

const SLOT: usize = 128;
/// Send slots: enough to echo every datagram that can arrive at once, and for the port's probes.
const SENDS: usize = RDMA_RECEIVES + 64;
/// Peers and batches that a port keeps track of.
const PEERS: usize = 1024;
const BATCHES: usize = 1 << 14;

pub struct Datagrams {
    pair: QueuePair,
    token: u64,
    /// The offsets of the free send slots, which lie after the receive slots.
    free: Vec<usize>,
    destinations: HashMap<RdmaPeer, Destination>,
    /// When each probe that awaits its echo was sent, by batch and number.
    awaited: HashMap<(u32, u16), Instant>,
    counts: HashMap<u32, DatagramCount>,
}

impl Datagrams {
    pub fn open(port: &Rc<Port>, token: u64) -> io::Result<Self> {
        let slots = RDMA_RECEIVES + SENDS;
        let pair = QueuePair::datagram(port, token as u32, slots * SLOT, (SENDS, RDMA_RECEIVES))?;
        (0..RDMA_RECEIVES).try_for_each(|slot| pair.receive(slot * SLOT, SLOT))?;
        let free = (RDMA_RECEIVES..slots).map(|slot| slot * SLOT).collect();
        Ok(Self {
            pair,
            token,
            free,
            destinations: HashMap::new(),
            awaited: HashMap::new(),
            counts: HashMap::new(),
        })
    }

    pub fn number(&self) -> u32 {
        self.pair.number()
    }

    pub fn count(&self, id: u32) -> Option<DatagramCount> {
        self.counts.get(&id).copied()
    }

    pub fn awaits(&self, probe: (u32, u16)) -> bool {
        self.awaited.contains_key(&probe)
    }

    pub fn destination(&mut self, peer: RdmaPeer) -> Option<Destination> {
        if !self.destinations.contains_key(&peer) && self.destinations.len() < PEERS {
            self.destinations.insert(peer, self.pair.destination(peer).ok()?);
        }
        self.destinations.get(&peer).copied()
    }

    /// A probe that the adapter did not take is not counted as sent.
    pub fn probe(&mut self, id: u32, number: u16, to: Destination) {
        let now = Instant::now();
        let has_room = self.awaited.len() < BATCHES && self.tally(id).is_some();
        if has_room && self.send(Header::new(Kind::Probe, self.token, id, number), to) {
            self.awaited.insert((id, number), now);
            self.counts.entry(id).and_modify(|count| count.sent = count.sent.saturating_add(1));
        }
    }

    fn send(&mut self, header: Header, to: Destination) -> bool {
        let Some(&slot) = self.free.last() else { return false };
        self.pair.store(slot, &header.encode());
        self.pair.send(slot, Header::BYTES, to).is_ok() && self.free.pop().is_some()
    }

    fn tally(&mut self, id: u32) -> Option<&mut DatagramCount> {
        let has_room = self.counts.len() < BATCHES || self.counts.contains_key(&id);
        has_room
            .then(|| self.counts.entry(id).or_insert(DatagramCount { id, ..Default::default() }))
    }

    /// `seen` is when the completion was read.
    pub fn on_completion(&mut self, done: Completion, seen: Instant) {
        let slot = done.id() as usize;
        if slot >= RDMA_RECEIVES * SLOT {
            let header = Header::decode(&self.pair.load(slot, Header::BYTES));
            if let Some(unsent) = header.filter(|it| !done.succeeded() && it.kind == Kind::Probe) {
                self.counts
                    .entry(unsent.id)
                    .and_modify(|count| count.sent = count.sent.saturating_sub(1));
            }
            return self.free.push(slot);
        }
        // A failed queue pair completes every request at once with an error, so a slot is posted
        // again only after a success.
        if done.succeeded() {
            self.on_datagram(done, slot, seen);
            let _ = self.pair.receive(slot, SLOT);
        }
    }

    fn on_datagram(&mut self, done: Completion, slot: usize, seen: Instant) -> Option<()> {
        let length = done.length().min(SLOT).checked_sub(ROUTING_HEADER)?;
        let header = Header::decode(&self.pair.load(slot + ROUTING_HEADER, length))
            .filter(|it| it.token == self.token)?;
        match header.kind {
            Kind::Probe => {
                let count = self.tally(header.id)?;
                count.arrived = count.arrived.saturating_add(1);
                let back = self.destination(self.pair.sender(done, slot).ok()?)?;
                self.send(
                    Header { kind: Kind::Echo, dwell_us: micros(seen.elapsed()), ..header },
                    back,
                );
            }
            Kind::Echo => {
                let sent = self.awaited.remove(&(header.id, header.number))?;
                let rtt_us =
                    micros(seen.saturating_duration_since(sent)).saturating_sub(header.dwell_us);
                let count = self.tally(header.id)?;
                count.echoed = count.echoed.saturating_add(1);
                count.rtt_us = Some(count.rtt_us.map_or(rtt_us, |least| least.min(rtt_us)));
            }
            _ => {}
        }
        Some(())
    }
}
