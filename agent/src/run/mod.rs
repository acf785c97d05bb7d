//! A run: one check's state on this agent, from its announcement to its end.

mod arp;
mod ledger;
pub mod next_hop;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::rc::{Rc, Weak};

use ipnet::IpNet;
use ledger::Ledger;
use netcheck_proto::calls::{Arrivals, CacheEntry, Refusal, Source};
use netcheck_proto::identity::{Holder, Role};
use netcheck_proto::inventory::{Interface, Inventory, LinkRole};
use tokio::sync::Notify;

use crate::net::flows::Flows;
use crate::net::stamped::{Datagram, now_ns};
use crate::packet::{Header, Kind};

/// Runs at once, and how many of them node identities may lead: operators come first.
const RUNS: usize = 96;
const PROLOG_RUNS: usize = 64;
/// With this many runs at once, the agent's own work can be what keeps a packet waiting.
const CROWD: usize = 4;
/// Probes on record at once, about 6 MiB. Node identities may use half.
const RECORDED_PROBES: usize = 1 << 18;
/// Batches and frame numbers that a run's responder keeps.
const RECORDED_ARRIVALS: usize = 1 << 15;

pub struct Run {
    pub token: u64,
    pub leader: Holder,
    pub inventory: Inventory,

    /// The addresses of the gateways and of the run's leader. A MAC that answers for one of these
    /// and also for a pinged host is a proxy's.
    pub other_hosts: BTreeSet<IpAddr>,
    /// The neighbour cache as it was before the run's own ARP changed it.
    pub cache: HashMap<(u32, IpAddr), CacheEntry>,
    pub cluster_networks: Vec<IpNet>,
    pub flows: Rc<Flows>,
    pub frames: Option<Rc<crate::net::frames::Sender>>,
    pub next_hops: next_hop::NextHops,
    pub switch_ports: Rc<crate::switch_ports::SwitchPorts>,
    /// The peers whose ARP is booked, and whether the kernel has since failed to resolve them.
    pub booked: RefCell<HashMap<IpAddr, bool>>,
    pub ledger: RefCell<Ledger>,
    /// Signalled for each echo.
    pub echoed: Notify,
    pub arrivals: RefCell<ArrivalLog>,
    /// What the responder's and the flows' sockets had dropped when the run began.
    pub earlier_overruns: (u32, u32),
    pub listeners: OnceCell<crate::responder::tcp::Listeners>,
    /// At some time the agent was serving `CROWD` runs or more, this one included.
    pub crowded: Cell<bool>,
    /// What probes keep for as long as the run lasts, one value of each type.
    pub probe_state: RefCell<Vec<Rc<dyn Any>>>,
}

impl Run {
    pub fn state<T: Any>(&self) -> Option<Rc<T>> {
        self.probe_state.borrow().iter().find_map(|state| state.clone().downcast().ok())
    }

    pub fn keep(&self, state: impl Any) {
        self.probe_state.borrow_mut().push(Rc::new(state));
    }

    /// Whether a node identity leads the run, which limits the run to what a prolog needs.
    pub fn is_prolog_grade(&self) -> bool {
        self.leader.role != Role::Operator
    }

    pub fn may_target(&self, address: IpAddr) -> bool {
        let known =
            self.inventory.interfaces.iter().flat_map(|it| it.addresses.iter().chain(&it.routes));
        // A default route, or a VPN's two halves of one, leads out of the cluster.
        let mut cluster = known.filter(|net| net.prefix_len() >= 8).chain(&self.cluster_networks);
        let unicast = !address.is_multicast() && !address.is_unspecified();
        unicast && (!self.is_prolog_grade() || cluster.any(|net| net.contains(&address)))
    }

    pub fn vrfs(&self) -> impl Iterator<Item = NonZeroU32> {
        let devices = self.inventory.interfaces.iter().filter(|link| link.role == LinkRole::Vrf);
        devices.filter_map(|link| NonZeroU32::new(link.index))
    }

    /// The VRF of `source`'s interface. A socket must be bound to it to send from that address.
    pub fn vrf_of(&self, source: &Source) -> Option<NonZeroU32> {
        self.vrfs().find(|vrf| {
            self.inventory
                .interface(source.interface)
                .is_some_and(|it| it.master == Some(vrf.get()))
        })
    }

    /// The interface and subnet of `source`. Refuses an address that is not the host's own, because
    /// raw frames could claim any.
    pub fn own(&self, source: &Source) -> Result<(&Interface, IpNet), Refusal> {
        let interface = self.inventory.interface(source.interface);
        let found = interface.and_then(|it| {
            Some((it, *it.addresses.iter().find(|own| own.addr() == source.address)?))
        });
        found.ok_or_else(|| {
            Refusal::Forbidden(format!("{} is not an address of that interface", source.address))
        })
    }
}

/// What the responder has received for a run.
#[derive(Default)]
pub struct ArrivalLog {
    batches: HashMap<u32, Arrivals>,
    numbers: usize,
}

impl ArrivalLog {
    pub fn record(&mut self, id: u32, number: Option<u16>) {
        let full = self.batches.len() + self.numbers >= RECORDED_ARRIVALS;
        if full && !self.batches.contains_key(&id) {
            return;
        }
        let batch = self.batches.entry(id).or_insert_with(|| Arrivals { id, ..Default::default() });
        batch.count = batch.count.saturating_add(1);
        if let Some(number) = number.filter(|_| !full) {
            batch.numbers.push(number);
            self.numbers += 1;
        }
    }

    pub fn of(&self, id: u32) -> Arrivals {
        self.batches.get(&id).cloned().unwrap_or(Arrivals { id, ..Default::default() })
    }
}

/// The live runs. Connections own them, so a run ends with its connection.
#[derive(Default)]
pub struct Runs {
    by_token: RefCell<HashMap<u64, Weak<Run>>>,
    flows: RefCell<Weak<Flows>>,
}

impl Runs {
    pub fn get(&self, token: u64) -> Option<Rc<Run>> {
        self.by_token.borrow().get(&token)?.upgrade()
    }

    pub fn is_idle(&self) -> bool {
        self.flows.borrow().strong_count() == 0
    }

    pub fn has_room_for(&self, leader: &Holder) -> bool {
        let live = self.live();
        let prologs = live.iter().filter(|run| run.is_prolog_grade()).count();
        live.len() < RUNS && (leader.role == Role::Operator || prologs < PROLOG_RUNS)
    }

    pub fn can_record(&self, run: &Run, probes: usize) -> bool {
        let recorded: usize = self.live().iter().map(|run| run.ledger.borrow().probes()).sum();
        recorded + probes <= RECORDED_PROBES >> usize::from(run.is_prolog_grade())
    }

    pub fn insert(&self, run: Run) -> Rc<Run> {
        let run = Rc::new(run);
        let mut by_token = self.by_token.borrow_mut();
        by_token.retain(|_, run| run.strong_count() > 0);
        by_token.insert(run.token, Rc::downgrade(&run));
        if by_token.len() >= CROWD {
            by_token.values().filter_map(Weak::upgrade).for_each(|run| run.crowded.set(true));
        }
        run
    }

    /// The source ports, which all runs share and the last one closes.
    pub fn flows(self: &Rc<Self>) -> Rc<Flows> {
        let flows = self.flows.borrow().upgrade().unwrap_or_else(|| {
            let runs = self.clone();
            Rc::new(Flows::new(move |datagram| record_echo(&runs, datagram)))
        });
        self.flows.replace(Rc::downgrade(&flows));
        flows
    }

    fn live(&self) -> Vec<Rc<Run>> {
        self.by_token.borrow().values().filter_map(Weak::upgrade).collect()
    }
}

pub fn record_echo(runs: &Runs, datagram: &Datagram) {
    if let Some(echo) = Header::decode(datagram.bytes).filter(|header| header.kind == Kind::Echo)
        && let Some(run) = runs.get(echo.token)
    {
        run.switch_ports.on_packet(datagram.from.ip());
        run.ledger.borrow_mut().echoed(&echo, datagram.received_ns, now_ns());
        run.echoed.notify_waiters();
    }
}
