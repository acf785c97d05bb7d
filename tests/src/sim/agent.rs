//! The agents of a simulated world: a request's bytes in, a reply's bytes and its duration out.
//!
//! Nothing here waits or knows the transport, and a call costs no more than the traffic that it asks for.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use netcheck_proto::calls::*;
use netcheck_proto::inventory::Mac;
use netcheck_proto::{CONTROL_PORT, PROBE_PORT, hostlist};

use super::faults::What;
use super::world::World;

const LISTENER_PORT: u16 = 40_000;

/// The agents of all hosts, for one run at a time.
pub struct Agents {
    pub world: Arc<World>,
    ledgers: Vec<Mutex<Ledger>>,
}

/// What one agent remembers. Trains that lost nothing are never asked about, and are not kept.
pub(super) struct Ledger {
    rng: Rng,
    inventories: u64,
    pub echoes: HashMap<u32, Echoes>,
    pub arrivals: HashMap<u32, Arrivals>,
}

/// One agent at work on one call.
pub(super) struct Work<'a> {
    pub agents: &'a Agents,
    pub world: &'a World,
    pub host: usize,
    pub rng: Rng,
    took_us: u64,
}

impl Agents {
    pub fn new(world: Arc<World>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let ledger = |_| {
            let (echoes, arrivals) = Default::default();
            Mutex::new(Ledger { rng: rng.fork(), inventories: 0, echoes, arrivals })
        };
        Self { ledgers: (0..=world.cluster.head()).map(ledger).collect(), world }
    }

    /// The reply of `host`'s agent, and how long it would work on it. Relaying is the transport's business.
    pub fn answer(&self, host: usize, request: &[u8]) -> (Vec<u8>, Duration) {
        let rng = self.rng(host);
        let mut work = Work { agents: self, world: &self.world, host, rng, took_us: 0 };
        let reply = Request::decode(request).map_or_else(Refusal::encode, |call| work.answer(call));
        (reply, Duration::from_micros(work.took_us + u64::from(self.world.dwell_us(host))))
    }

    /// Each host has its own stream of chance, so that the order of calls among hosts changes nothing.
    pub(super) fn rng(&self, host: usize) -> Rng {
        self.ledger(host).rng.fork()
    }

    pub(super) fn ledger(&self, host: usize) -> MutexGuard<'_, Ledger> {
        self.ledgers[host].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Work<'_> {
    fn answer(&mut self, request: Request) -> Vec<u8> {
        match request {
            Request::Hello(call) => call.answer(Ok(self.greeting())),
            Request::Begin(call) => call.answer(Ok(self.begin())),
            Request::End(call) => call.answer(Ok(())),
            Request::TakeInventory(call) => {
                let mut ledger = self.agents.ledger(self.host);
                ledger.inventories += 1;
                call.answer(Ok(self.world.inventory(self.host, ledger.inventories)))
            }
            Request::Introduce(call) => call.answer(Ok(self.introduce(&call))),
            Request::Probe(call) => call.answer(Ok(self.probe(&call))),
            Request::CountArrivals(call) => {
                let ledger = self.agents.ledger(self.host);
                let count = |id: &u32| {
                    ledger
                        .arrivals
                        .get(id)
                        .cloned()
                        .unwrap_or(Arrivals { id: *id, ..Default::default() })
                };
                call.answer(Ok(Tally { trains: call.ids.iter().map(count).collect(), overruns: 0 }))
            }
            Request::CountEchoes(call) => {
                let ledger = self.agents.ledger(self.host);
                let trains =
                    call.ids.iter().filter_map(|id| ledger.echoes.get(id)).cloned().collect();
                call.answer(Ok(Tally { trains, overruns: 0 }))
            }
            Request::Knock(call) => call.answer(Ok(call
                .doors
                .iter()
                .map(|door| self.knock(door, call.wait_ms))
                .collect())),
            Request::Locate(call) => call.answer(Ok(self.locate(&call))),
            Request::Relay(_) => Refusal::Unsupported.encode(),
            Request::ArpBurst(call) => call.answer(Ok(self.arp_burst(&call))),
            Request::Broadcast(call) => call.answer(Ok(self.broadcast(&call))),
            Request::Exchange(call) => {
                call.answer(Ok(call.calls.iter().map(|dial| self.exchange(dial)).collect()))
            }
            Request::Resolve(call) => call.answer(Ok(self.resolve(&call))),
        }
    }

    /// The parts of a call run side by side, so the slowest sets its duration.
    pub fn lasts(&mut self, microseconds: u64) {
        self.took_us = self.took_us.max(microseconds);
    }

    pub fn waits(&mut self, milliseconds: u32) {
        self.lasts(1000 * u64::from(milliseconds));
    }

    fn greeting(&self) -> Greeting {
        let name = self.world.cluster.name(self.host);
        Greeting {
            hostname: name.clone(),
            name,
            version: env!("CARGO_PKG_VERSION").into(),
            instance: self.host as u64,
            calls: Request::NUMBERS.into(),
            probe_port: PROBE_PORT,
            raw_sockets: true,
            arp_per_second: 4096,
            broadcasts_per_second: 2000,
        }
    }

    fn begin(&mut self) -> Begun {
        let skew = self.world.faults_of(self.host).map(|fault| match fault.what {
            What::ClockSkew { seconds } => 1000 * seconds,
            _ => 0,
        });
        let skew_ms = skew.sum::<i64>() + self.rng.i64(-50..50);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut ledger = self.agents.ledger(self.host);
        ledger.inventories = 0;
        ledger.echoes.clear();
        ledger.arrivals.clear();
        Begun {
            inventory: self.world.inventory(self.host, 0),
            clock_ms: now.saturating_add_signed(skew_ms),
            listener_port: Some(LISTENER_PORT),
        }
    }

    fn introduce(&self, call: &Introduce) -> Introduced {
        let peers = call
            .links
            .iter()
            .flat_map(|(source, peers)| peers.iter().map(move |peer| (source, peer)));
        let wrong = peers.filter_map(|(source, known)| {
            let (peer, net) = self.world.cluster.owner(known.address)?;
            self.world.suffers_on(self.host, net, What::WrongNeighbour { peer }).then(|| {
                CacheEntry {
                    interface: source.interface,
                    address: known.address,
                    mac: Mac(vec![6; known.mac.0.len()]),
                    permanent: true,
                }
            })
        });
        Introduced { wrong_entries: wrong.collect() }
    }

    fn locate(&mut self, call: &Locate) -> Vec<Sighting> {
        let (world, host) = (self.world, self.host);
        let mut sightings = Vec::new();
        for (_, net) in call.sources.iter().filter_map(|source| world.cluster.owner(source.address))
        {
            for (name, sought) in (0..).zip(&call.names) {
                if let Some(peer) = world.cluster.host_named(sought)
                    && world.runs_agent(peer)
                    && !world.suffers(peer, What::ProbePortFiltered)
                    && let Some((there, back)) =
                        world.link_way(net, host, peer).zip(world.way(net, peer, host))
                    && let Some(took_us) = self.ask(&[there, back], 1)
                {
                    self.lasts(u64::from(took_us) + 30_000);
                    let control =
                        SocketAddr::new(world.cluster.address(peer, net).into(), CONTROL_PORT);
                    sightings.push(Sighting { name, control });
                }
            }
        }
        if sightings.is_empty() {
            self.waits(call.wait_ms);
        }
        sightings
    }

    fn resolve(&self, call: &Resolve) -> Resolved {
        let cluster = &self.world.cluster;
        let misresolved = self.world.faults_of(self.host).find_map(|fault| match fault.what {
            What::OwnNameOnLoopback => Some((cluster.name(self.host), Ipv4Addr::new(127, 0, 1, 1))),
            What::StaleHostsFile { peer } => {
                Some((cluster.name(peer), Ipv4Addr::new(10, 1, 253, 9)))
            }
            _ => None,
        });
        let look_up = |name: &String| {
            let address = match &misresolved {
                Some((wrong, address)) if wrong == name => Some(*address),
                _ => cluster.host_named(name).map(|host| cluster.address(host, 0)),
            };
            Some(address.into_iter().map(IpAddr::V4).collect())
        };
        // Digests are only ever compared with each other.
        let mut digests = vec![0; DIGESTS];
        if let Some((wrong, address)) = &misresolved {
            let listed = hostlist::expand(&call.digest_of).unwrap_or_default();
            for (place, _) in listed.iter().enumerate().filter(|(_, name)| *name == wrong) {
                digests[place % DIGESTS] = address.to_bits();
            }
        }
        Resolved { addresses: call.names.iter().map(look_up).collect(), digests }
    }
}
