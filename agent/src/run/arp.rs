//! Holds the ARP that a run's traffic makes the kernel send to each port's budget.
use std::net::IpAddr;
use std::time::Duration;

use netcheck_proto::arp::{self, ArpCost};
use netcheck_proto::inventory::Interface;
use tokio::time::{Instant, sleep};

use super::Run;

const RETRY: Duration = Duration::from_millis(50);

impl Run {
    pub fn try_book(&self, link: &Interface, peer: IpAddr, cost: ArpCost, spare: u32) -> bool {
        let is_booked =
            self.switch_ports.try_book(self.inventory.port_of(link).index, peer, cost, spare);
        if is_booked && !matches!(cost, ArpCost::Frames(_)) {
            self.booked.borrow_mut().entry(peer).or_insert(false);
        }
        is_booked
    }

    /// Books frames that are sent whether or not they fit.
    pub fn book(&self, peer: IpAddr, cost: ArpCost) {
        if let Some(link) = self.inventory.arp_link_to(peer) {
            self.switch_ports.book(self.inventory.port_of(link).index, peer, cost);
        }
    }

    /// Books the replies that the coordinator's own connection has caused, and will.
    pub fn book_dial(&self, leader: IpAddr) {
        let link = self.inventory.arp_link_to(leader);
        if link.and_then(|it| self.cache.get(&(it.index, leader))).is_none_or(|it| !it.permanent) {
            self.book(leader, ArpCost::Dial);
        }
        self.booked.borrow_mut().insert(leader, false);
    }

    /// Whether the kernel may send to `peer` now. The coordinator books most peers beforehand, at both ends.
    pub fn may_send_to(&self, peer: IpAddr, if_absent: ArpCost) -> bool {
        let Some(link) = self.inventory.arp_link_to(peer) else { return true };
        let cost = match (self.booked.borrow().get(&peer), self.cache.get(&(link.index, peer))) {
            (Some(true), _) => ArpCost::Search,
            (Some(false), _) => return true,
            (None, None) => if_absent,
            (None, Some(entry)) if entry.is_stale => ArpCost::Confirm(2),
            (None, Some(_)) => return true,
        };
        self.try_book(link, peer, cost, 0)
    }

    /// Like [`Self::may_send_to`], with a wait for the budget's next second.
    pub async fn await_budget(&self, peer: IpAddr, if_absent: ArpCost) -> bool {
        let until = Instant::now() + arp::WINDOW;
        while !self.may_send_to(peer, if_absent) {
            if Instant::now() >= until {
                return false;
            }
            sleep(RETRY).await;
        }
        true
    }

    /// The kernel goes on asking for a peer that does not answer, and starts again with each packet.
    pub fn on_kernel_path(&self, peer: IpAddr, is_resolved: bool) {
        if !is_resolved {
            self.book(peer, ArpCost::Search);
        }
        self.booked.borrow_mut().insert(peer, !is_resolved);
    }
}
