//! What each port has sent that a switch may shut it for, across all runs.
use netcheck_proto::limits;
use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use netcheck_proto::arp::{self, ArpBudget, ArpCost};
use netcheck_proto::inventory::{Interface, Inventory};

use crate::caps::Bucket;

/// A switch that shuts a port does so at the end of the second in which it counted too many.
const SHUT_WITHIN: Duration = Duration::from_secs(2);
/// No switch is set to shut a port for fewer broadcasts, so a link that drops after them just dropped.
const SHUT_FRAMES: usize = 8;

/// By then Slurm has given up on a silent node, and no hook checks it.
const SENDER_MEMORY: Duration = Duration::from_secs(300);

pub struct SwitchPorts {
    arp_per_second: u32,
    began: Instant,
    /// By the index of the physical port.
    budgets: RefCell<HashMap<u32, ArpBudget>>,
    /// The latest burst, the room for single requests and the hold on bursts, by the index of the interface.
    bursts: RefCell<HashMap<u32, Burst>>,
    requests: RefCell<HashMap<u32, Bucket>>,
    holds: RefCell<HashMap<u32, Vec<IpAddr>>>,
    /// When each peer's burst arrived, and whether the peer has outlasted it. A host whose only
    /// port is shut cannot say so itself.
    senders: RefCell<HashMap<IpAddr, (Instant, bool)>>,
}

struct Burst {
    token: u64,
    source: IpAddr,
    /// With those of the same run's bursts just before.
    frames: usize,
    at: Instant,
}

impl SwitchPorts {
    pub fn new(arp_per_second: u32) -> Self {
        Self {
            arp_per_second,
            began: Instant::now(),
            budgets: RefCell::default(),
            bursts: RefCell::default(),
            requests: RefCell::default(),
            holds: RefCell::default(),
            senders: RefCell::default(),
        }
    }

    /// Books ARP frames on a port, if that leaves `spare` a second for others.
    pub fn try_book(&self, port: u32, peer: IpAddr, cost: ArpCost, spare: u32) -> bool {
        let limit = arp::limit(self.arp_per_second, spare);
        self.budgets.borrow_mut().entry(port).or_default().try_book(
            self.began.elapsed(),
            peer,
            cost,
            limit,
        )
    }

    pub fn book(&self, port: u32, peer: IpAddr, cost: ArpCost) {
        self.budgets.borrow_mut().entry(port).or_default().book(self.began.elapsed(), peer, cost);
    }

    /// Many runs at once must not spend the whole budget on requests of their own.
    pub fn may_request(&self, interface: u32, count: usize) -> bool {
        self.requests
            .borrow_mut()
            .entry(interface)
            .or_insert_with(|| Bucket::new(3, 4))
            .try_take(count, Instant::now())
    }

    /// Notes a burst, and says whether it is a second clear of any other run's.
    pub fn claim_burst(&self, interface: u32, source: IpAddr, token: u64, frames: usize) -> bool {
        let mut bursts = self.bursts.borrow_mut();
        let recent = bursts.get(&interface).filter(|it| it.at.elapsed() < limits::BURST_GAP);
        let is_clear = recent.is_none_or(|it| it.token == token);
        let frames = frames + recent.map_or(0, |it| it.frames);

        bursts.extend(
            is_clear.then(|| (interface, Burst { token, source, frames, at: Instant::now() })),
        );
        is_clear
    }

    pub fn on_link_change(&self, interface: &Interface) {
        let bursts = self.bursts.borrow();
        let recent = bursts
            .get(&interface.index)
            .filter(|it| interface.up && !interface.carrier && it.at.elapsed() < SHUT_WITHIN)
            .filter(|it| it.frames >= SHUT_FRAMES);
        if let Some(burst) = recent {
            self.hold(interface.index, Some(vec![burst.source]));
        }
    }

    pub fn hold(&self, interface: u32, shut: Option<Vec<IpAddr>>) {
        match shut {
            Some(shut) => self.holds.borrow_mut().insert(interface, shut),
            None => self.holds.borrow_mut().remove(&interface),
        };
    }

    pub fn holds(&self) -> HashMap<u32, Vec<IpAddr>> {
        self.holds.borrow().clone()
    }

    /// Notes the frame of a peer's burst that has this number.
    pub fn on_burst_frame(&self, peer: IpAddr, number: u16) {
        let mut senders = self.senders.borrow_mut();
        if usize::from(number) + 1 == SHUT_FRAMES && senders.len() < limits::SHUT_PORTS {
            senders.insert(peer, (Instant::now(), false));
        }
    }

    pub fn on_packet(&self, peer: IpAddr) {
        if let Some((at, has_outlasted)) = self.senders.borrow_mut().get_mut(&peer) {
            *has_outlasted |= at.elapsed() > SHUT_WITHIN;
        }
    }

    pub fn add_to(&self, inventory: &mut Inventory) {
        let mut senders = self.senders.borrow_mut();
        senders.retain(|_, (at, _)| at.elapsed() < SENDER_MEMORY);
        inventory.burst_senders =
            senders.iter().map(|(peer, (_, has_outlasted))| (*peer, *has_outlasted)).collect();
        for interface in &mut inventory.interfaces {
            interface.burst_hold = self.holds.borrow().get(&interface.index).cloned();
        }
    }
}
