//! The agents of a simulated world. Each takes a request's bytes, and returns a reply's bytes and
//! the moment at which it is ready.
//!
//! Answering never sleeps or touches the transport, and a call's cost is in proportion to the
//! traffic that it asks for.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use netcheck_proto::arp::{ArpBudget, EntryState};
use netcheck_proto::calls::{Neighbours, *};
use netcheck_proto::inventory::Mac;
use netcheck_proto::{PROBE_PORT, hostlist};
use tokio::time::Instant;

use super::faults::What;
use super::timing::Moment;
use super::traffic::Traffic;
use super::world::World;
use crate::sim::Fault;
use crate::sim::cluster::Medium;
use crate::sim::site::Arp;
use crate::sim::timing::MILLISECOND;
use crate::sim::traffic::Packet;

const LISTENER_PORT: u16 = 40_000;

/// The agents of all hosts, for one run at a time.
pub struct Agents {
    pub world: Arc<World>,
    pub(super) traffic: Traffic,
    epoch: Instant,
    ledgers: Vec<Mutex<Ledger>>,
}

/// What one agent remembers. Batches that lost nothing are never asked about, and are not kept.
#[derive(Default)]
pub(super) struct Ledger {
    rng: Rng,
    token: Option<u64>,
    /// When the run began.
    pub first_inventory: Option<Moment>,
    /// By the index of the interface.
    budgets: HashMap<u32, ArpBudget>,
    inventories: u64,
    /// The bytes of the probes that the host has sent or been sent.
    pub probe_bytes: u64,
    /// On IPoIB, when the path to each later host on each network is known.
    pub paths: HashMap<(usize, usize), Moment>,
    pub echoes: HashMap<u32, Echoes>,
    pub arrivals: HashMap<u32, Arrivals>,
    pub verbs: super::rdma::Verbs,
}

/// One agent at work on one call.
pub(super) struct Work<'a> {
    pub agents: &'a Agents,
    pub world: &'a World,
    pub host: usize,
    pub rng: Rng,
    pub started: Moment,
    /// When the work so far is done.
    pub ends: Moment,
}

impl Agents {
    /// The world's time starts now, on tokio's clock.
    pub fn new(world: Arc<World>, seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let ledger = |_| Mutex::new(Ledger { rng: rng.fork(), ..Default::default() });
        let ledgers = (0..=world.cluster.head()).map(ledger).collect();
        Self { traffic: Traffic::new(world.clone()), epoch: Instant::now(), ledgers, world }
    }

    pub fn now(&self) -> Moment {
        self.epoch.elapsed().as_micros() as Moment
    }

    pub async fn sleep_until(&self, moment: Moment) {
        tokio::time::sleep_until(self.epoch + Duration::from_micros(moment as u64)).await;
    }

    /// The reply of `host`'s agent to a request that arrives `now`, and when it is ready.
    /// Relaying is the transport's business.
    pub fn answer(&self, host: usize, request: &[u8], now: Moment) -> (Vec<u8>, Moment) {
        let (rng, started) = (self.rng(host), now + Moment::from(self.world.dwell_us(host)));
        let mut work = Work { agents: self, world: &self.world, host, rng, started, ends: started };
        let reply = Request::decode(request).map_or_else(Refusal::encode, |call| work.answer(call));
        (reply, work.ends)
    }

    /// Each host has its own random stream, so that the order of calls among hosts changes nothing.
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
            Request::Begin(call) => call.answer(Ok(self.begin(&call))),
            Request::EndRun(call) => call.answer(Ok(())),
            Request::TakeInventory(call) => {
                let mut ledger = self.agents.ledger(self.host);
                ledger.inventories += 1;
                call.answer(Ok(self.world.inventory(self.host, ledger.inventories, self.started)))
            }
            Request::CheckNeighbours(call) => call.answer(Ok(self.check_neighbours(&call))),
            Request::BookArp(call) => call.answer(Ok(self.book_arp(&call))),
            Request::TryServices(call) => call.answer(Ok(Default::default())),
            // Only the benchmark watches, and no fault comes or goes there.
            Request::Follow(call) => {
                self.lasts_until(self.started + 1000 * Moment::from(call.hold_ms));
                call.answer(Ok(Vec::new()))
            }
            Request::HoldBursts(call) => call.answer(Ok(())),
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
                call.answer(Ok(Tally {
                    batches: call.ids.iter().map(count).collect(),
                    overruns: 0,
                }))
            }
            Request::CountEchoes(call) => {
                let ledger = self.agents.ledger(self.host);
                let batches =
                    call.ids.iter().filter_map(|id| ledger.echoes.get(id)).cloned().collect();
                call.answer(Ok(Tally { batches, overruns: 0 }))
            }
            // No simulated firewall drops pings, so slurmd's port shows nothing more.
            Request::Ping(call) if call.slurmd_port.is_some() => {
                call.answer(Ok(self.ping_briefly(&call)))
            }
            Request::Ping(call) => call.answer(Ok(self.ping_all(&call))),
            Request::Locate(call) => call.answer(Ok(self.locate(&call))),

            Request::ArpBurst(call) => call.answer(self.arp_burst(&call)),
            Request::Broadcast(call) => call.answer(self.broadcast(&call)),
            Request::Exchange(call) => {
                call.answer(Ok(call.calls.iter().map(|dial| self.exchange(dial)).collect()))
            }
            Request::Resolve(call) => call.answer(Ok(self.resolve(&call))),
            Request::CountReplies(call) => call.answer(Ok(self.count_replies(&call))),
            // Every simulated routing fault shows in the inventory, so this call has
            // nothing to add.
            Request::AskRoutes(call) => call.answer(Ok(vec![None; call.0.len()])),
            Request::ListFlows(call) => call.answer(Ok((0..netcheck_proto::limits::FLOWS.into())
                .map(|flow: u16| 50_000 + flow)
                .collect())),
            Request::ReadCounters(call) => call.answer(Ok(self.counters(&call))),
            Request::TryPorts(call) => call.answer(Ok(call
                .targets
                .iter()
                .map(|it| self.try_port(*it, call.wait_ms))
                .collect())),
            other => self.answer_rdma(other),
        }
    }

    /// The parts of a call run side by side, so the slowest sets its duration.
    pub fn lasts_until(&mut self, moment: Moment) {
        self.ends = self.ends.max(moment);
    }

    /// An agent sends only from the addresses that its host had when the run began.
    pub fn began_with(&self, address: IpAddr) -> bool {
        let began = self.agents.ledger(self.host).first_inventory;
        self.world.is_assigned(address, began.unwrap_or(self.started))
    }

    fn greeting(&self) -> Greeting {
        let name = self.world.cluster.name(self.host);
        Greeting {
            hostname: name.clone(),
            name,
            version: env!("CARGO_PKG_VERSION").into(),
            instance: self.host as u64,

            probe_port: PROBE_PORT,
            raw_sockets: self.world.cluster.has_raw_sockets(self.host),
            arp_per_second: netcheck_proto::arp::FRAMES_PER_SECOND,
            broadcasts_per_second: 2000,
            uptime_ms: None,
            running_ms: None,
        }
    }

    /// Beginning the same run again changes nothing, and gives the same inventory.
    fn begin(&mut self, call: &Begin) -> Begun {
        let skew = self.world.faults_of(self.host).map(|fault| match fault.what {
            What::ClockSkew { seconds } => 1000 * seconds,
            _ => 0,
        });
        let skew_ms = skew.sum::<i64>() + self.rng.i64(-50..50);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut ledger = self.agents.ledger(self.host);
        if ledger.token != Some(call.token) {
            *ledger =
                Ledger { rng: ledger.rng.fork(), token: Some(call.token), ..Default::default() };
        }
        let began = *ledger.first_inventory.get_or_insert(self.started);
        let (inventory, is_abridged) = call.abridge(self.world.inventory(self.host, 0, began));
        Begun {
            inventory,
            is_abridged,
            clock_ms: now.saturating_add_signed(skew_ms),
            listener_port: Some(LISTENER_PORT),
            job_ports: netcheck_proto::calls::JobPorts { low: Some(1024), ephemeral: None },
        }
    }

    fn counters(&self, ReadCounters(indexes): &ReadCounters) -> Counters {
        let cluster = &self.world.cluster;
        let fills_it = |fault: &Fault| {
            matches!(fault.what, What::BusyPort { .. })
                && fault.net.is_some_and(|net| {
                    indexes.contains(&cluster.index(net))
                        || net == 0 && cluster.nets[0].medium == Medium::Bond
                })
        };
        // A gigabyte a second.
        let foreign = if self.world.faults_of(self.host).any(fills_it) {
            1000 * self.started as u64
        } else {
            0
        };
        Counters {
            bytes: [foreign + self.agents.ledger(self.host).probe_bytes, 0, 0, 0],
            errors: 0,
        }
    }

    fn try_port(&mut self, target: SocketAddr, wait_ms: u32) -> PortState {
        // This address stands for the coordinator that sent the call.
        if target.ip().is_unspecified() {
            return PortState::Listening;
        }
        let (packet, wait) =
            (Packet::repeated(self.rng.u64(..)), MILLISECOND * Moment::from(wait_ms));
        let Some(path) = self.world.path(self.host, None, target.ip(), self.started) else {
            return PortState::Blocked;
        };
        let took = self.first_answer(&path, packet, self.started, [0], wait);
        self.lasts_until(self.started + took.unwrap_or(wait));
        if took.is_some() { PortState::Listening } else { PortState::Blocked }
    }

    fn book_arp(&self, call: &BookArp) -> Vec<bool> {
        let (mut ledger, now) =
            (self.agents.ledger(self.host), Duration::from_micros(self.started as u64));
        let book = |&(index, peer, cost, spare): &_| {
            call.is_exempt
                || ledger.budgets.entry(index).or_default().try_book(
                    now,
                    peer,
                    cost,
                    netcheck_proto::arp::limit(0, spare),
                )
        };
        call.wanted.iter().map(book).collect()
    }

    fn check_neighbours(&self, call: &CheckNeighbours) -> Neighbours {
        let cluster = &self.world.cluster;
        let state = if cluster.has_warm_caches || cluster.site.arp == Arp::Static {
            EntryState::Fresh
        } else {
            EntryState::Absent
        };
        let peers = call
            .links
            .iter()
            .flat_map(|(source, peers)| peers.iter().map(move |peer| (source, peer)));
        let states = vec![state; peers.clone().count()];
        let wrong = peers.filter_map(|(source, known)| {
            let (peer, net) = self.world.owner(known.address)?;
            self.world.suffers_on(self.host, net, What::WrongNeighbour { peer }).then(|| {
                CacheEntry {
                    interface: source.interface,
                    address: known.address,
                    mac: Mac(vec![6; known.mac.0.len()]),
                    permanent: true,
                    is_stale: false,
                }
            })
        });
        Neighbours { wrong_entries: wrong.collect(), states }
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
                Some((wrong, address)) if wrong == name => Some(IpAddr::V4(*address)),
                _ => cluster.host_named(name).map(|host| cluster.address(host, 0)),
            };
            Some(address.into_iter().collect())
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
