//! The last LLDP frame that each port heard. The agent sends none.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use netcheck_proto::inventory::{Cable, Interface, InterfaceKind};
use nix::sys::socket::{LinkAddr, recvfrom};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::io::unix::AsyncFd;

use super::netlink;
use crate::lldp::{self, Neighbour};
use crate::net::sys;

const ETHER_TYPE: u16 = 0x88cc;
const NEAREST_BRIDGE: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];
const PORTS: usize = 256;
/// In a flood of LLDP frames, the agent reads this many and then pauses for `REST`.
const BATCH: usize = 64;
const REST: Duration = Duration::from_millis(100);
/// The systemd unit asks lldpd as root, and names the file of its answer in this variable.
const LLDPD_FILE: &str = "NETCHECK_LLDPD";
const LLDPD_SOCKET: &str = "/run/lldpd.socket";

pub struct Cables {
    /// Absent without CAP_NET_RAW.
    socket: Option<AsyncFd<Socket>>,
    /// By the index of the interface.
    heard: RefCell<HashMap<u32, (Neighbour, Instant)>>,
    /// Each port's own MAC. A card's firmware may announce itself, and hand the host a copy.
    own: RefCell<HashMap<u32, String>>,
}

/// The neighbours that a running lldpd knows, which saves waiting for the next LLDP frame. Asking
/// needs privileges, so call this before the agent gives them up.
pub fn ask_lldpd() -> Vec<(String, Neighbour)> {
    let ask = || {
        let mut command = Command::new("timeout");
        command
            .args(["1", "lldpcli", "-f", "json0", "show", "neighbors"])
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin");
        command.stdin(Stdio::null()).output().map(|output| output.stdout)
    };
    let said = std::env::var_os(LLDPD_FILE)
        .map(std::fs::read)
        .or_else(|| Path::new(LLDPD_SOCKET).exists().then(ask));
    said.and_then(Result::ok).map(|json| lldp::parse_lldpd(&json)).unwrap_or_default()
}

fn open() -> io::Result<AsyncFd<Socket>> {
    let socket = Socket::new(
        Domain::PACKET,
        Type::DGRAM.nonblocking(),
        Some(Protocol::from(i32::from(ETHER_TYPE.to_be()))),
    )?;
    sys::report_physical_port(socket.as_fd())?;
    sys::watch(socket)
}

impl Cables {
    pub fn new(known: Vec<(String, Neighbour)>) -> Self {
        let cables =
            Self { socket: open().ok(), heard: Default::default(), own: Default::default() };
        for interface in netlink::interfaces().map(|links| links.finish()).unwrap_or_default() {
            cables.listen_on(&interface);
            known
                .iter()
                .filter(|(name, _)| *name == interface.name)
                .for_each(|(_, it)| cables.keep(interface.index, it.clone()));
        }
        cables
    }

    /// Joins LLDP's multicast group, since a card passes on only the groups that were asked for.
    pub fn listen_on(&self, interface: &Interface) {
        if let (Some(socket), InterfaceKind::Ethernet) = (&self.socket, interface.kind) {
            let _ = sys::join_group(socket.as_fd(), interface.index, NEAREST_BRIDGE);
            self.own.borrow_mut().insert(interface.index, interface.mac.to_string());
        }
    }

    /// Records LLDP frames as they arrive. Never returns.
    pub async fn follow(&self) {
        while let Some(socket) = &self.socket
            && let Ok(mut ready) = socket.readable().await
        {
            if self.catch_up() < BATCH {
                ready.clear_ready();
            } else {
                tokio::time::sleep(REST).await;
            }
        }
        std::future::pending().await
    }

    fn catch_up(&self) -> usize {
        let (Some(socket), mut frame) = (&self.socket, [0; 1500]) else { return 0 };
        let next = || {
            let (length, from) = recvfrom::<LinkAddr>(socket.as_raw_fd(), &mut frame).ok()?;
            Some(
                from.zip(lldp::parse(&frame[..length]))
                    .map(|(from, it)| self.keep(from.ifindex() as u32, it)),
            )
        };
        std::iter::from_fn(next).take(BATCH).count()
    }

    fn keep(&self, index: u32, neighbour: Neighbour) {
        let mut heard = self.heard.borrow_mut();
        let gives_way = |(known, at): &(Neighbour, Instant)| {
            let is_stale = at.elapsed().as_secs() > known.seconds_to_live.into();
            known.is_station
                || !neighbour.is_station
                    && (is_stale || known.name.is_empty() || !neighbour.name.is_empty())
        };
        let is_own = self.own.borrow().values().any(|mac| *mac == neighbour.chassis);
        let is_welcome = !is_own && heard.get(&index).map_or(heard.len() < PORTS, gives_way);
        heard.extend(is_welcome.then(|| (index, (neighbour, Instant::now()))));
    }

    /// The cable of each interface. An interface that is gone is forgotten, but one that has only
    /// lost its link keeps its last neighbour.
    pub fn of(&self, interfaces: &[Interface]) -> Vec<Cable> {
        self.catch_up();
        let mut heard = self.heard.borrow_mut();
        let exists = |index: &u32| interfaces.iter().any(|it| it.index == *index);
        heard.retain(|index, _| exists(index));
        self.own.borrow_mut().retain(|index, _| exists(index));
        let cable = |interface: &Interface| {
            let (Neighbour { chassis, name, port, seconds_to_live, .. }, at) =
                heard.get(&interface.index)?.clone();
            Some(Cable {
                interface: interface.name.clone(),
                chassis,
                switch: name,
                port,
                is_stale: at.elapsed().as_secs() > seconds_to_live.into(),
            })
        };
        interfaces.iter().filter_map(cable).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cards_own_frame_does_not_replace_the_switchs() {
        let own = RefCell::new([(2, "02:00:00:00:00:01".to_owned())].into());
        let cables = Cables { socket: None, heard: Default::default(), own };
        let hear = |chassis: &str, is_station| {
            let (name, port) = ("name".into(), "1".into());
            let chassis = chassis.into();
            cables.keep(2, Neighbour { chassis, name, port, seconds_to_live: 120, is_station });
            cables.heard.borrow()[&2].0.chassis.clone()
        };
        assert_eq!(hear("leaf", false), "leaf");
        assert_eq!(hear("02:00:00:00:00:01", false), "leaf");
        assert_eq!(hear("firmware", true), "leaf");
        assert_eq!(hear("another leaf", false), "another leaf");
    }
}
