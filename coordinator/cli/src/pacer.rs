//! Keeps a compute node's port within the ARP budget when it dials witnesses from outside its job.
use std::net::{ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use netcheck_check::job::Job;
use netcheck_core::model::{Host, Record};
use netcheck_proto::arp;
use netcheck_proto::inventory::Inventory;

/// A stale entry costs two frames.
const AT_ONCE: u32 = arp::FRAMES_PER_SECOND / 2;

pub struct Pacer<'a> {
    /// The inventory of this host, if it is a node.
    own: Option<&'a Inventory>,
    port: u16,
    until: Instant,
    resolved: u32,
}

impl<'a> Pacer<'a> {
    pub fn new(job: &Job, record: &'a Record, time: Duration) -> Self {
        let own = record
            .agents()
            .map(|(_, agent)| agent)
            .find(|it| it.greeting.hostname == record.coordinator);
        Self {
            own: own.map(|it| &it.inventory),
            port: job.control_port,
            until: Instant::now() + time,
            resolved: 0,
        }
    }

    /// Has the kernel resolve the host in its turn, so that dialling it costs nothing later.
    /// False once the time is over.
    pub fn may_dial(&mut self, host: &Host) -> bool {
        let Some(own) = self.own else { return true };
        let mut addresses = (host.dial.as_str(), self.port).to_socket_addrs().into_iter().flatten();
        let Some(address) = addresses.find(|it| own.arp_link_to(it.ip()).is_some()) else {
            return true;
        };
        if self.resolved > 0 && self.resolved.is_multiple_of(AT_ONCE) {
            if Instant::now() + arp::WINDOW > self.until {
                return false;
            }
            std::thread::sleep(arp::WINDOW);
        }
        self.resolved += 1;
        // The agent ignores an empty datagram.
        let _ = UdpSocket::bind("0.0.0.0:0").and_then(|socket| socket.send_to(&[], address));
        true
    }
}
