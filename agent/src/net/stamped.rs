//! A UDP socket whose packets carry kernel timestamps and choose their own source address.

use std::cell::Cell;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::os::fd::{AsFd, AsRawFd};

use netcheck_proto::calls::Source;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, TimestampingFlag, recvmsg,
    sendmsg, setsockopt, sockopt,
};
use rustix::net::sockopt::{
    Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery, set_ip_mtu_discover, set_ipv6_mtu_discover,
};
use socket2::{Domain, Socket, Type};
use tokio::io::unix::AsyncFd;

/// Probes are padded from here, so that no buffer grows with their size.
static PADDING: [u8; 65_535] = [0; 65_535];
/// The kernel caps this at `rmem_max`, and uses memory only for the packets that are queued.
const BUFFER_BYTES: usize = 4 << 20;
/// Enough for any header or "where is" query; padding is cut off.
const KEPT_BYTES: usize = 1400;
/// TX_SCHED stamps a packet after address resolution and before the interface's queue, so time in
/// that queue counts as network delay.
pub const SEND_STAMPS: u32 = libc::SOF_TIMESTAMPING_SOFTWARE
    | libc::SOF_TIMESTAMPING_TX_SCHED
    | libc::SOF_TIMESTAMPING_OPT_TSONLY;
/// Packets handled before other tasks get a turn.
const BATCH: usize = 64;
/// More packets than a full buffer holds. The limit keeps `drain` from never ending in a flood.
const DRAIN_LIMIT: usize = 16_384;

pub struct Stamped {
    socket: AsyncFd<Socket>,
    pub port: u16,
    /// The kernel numbers the stamps. The last packet that was sent has at least this number, less one.
    sends: Cell<u32>,
}

pub struct Datagram<'a> {
    /// The start of the payload.
    pub bytes: &'a [u8],
    pub length: usize,
    pub from: SocketAddr,
    /// The address to answer from, and the interface that it came in on.
    pub local: Source,
    pub received_ns: u64,
}

/// The time on the clock of the kernel's timestamps. The call bypasses libc, whose clock a
/// preloaded library can shift.
pub fn now_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    nanos(now.tv_sec, now.tv_nsec)
}

fn nanos(seconds: i64, nanoseconds: i64) -> u64 {
    seconds as u64 * 1_000_000_000 + nanoseconds as u64
}

impl Stamped {
    /// With `stamp_sends`, every send must be followed by [`Self::departure`].
    pub fn bind(
        vrf: Option<NonZeroU32>,
        ipv6: bool,
        port: u16,
        stamp_sends: bool,
    ) -> io::Result<Self> {
        let any =
            if ipv6 { IpAddr::from(Ipv6Addr::UNSPECIFIED) } else { Ipv4Addr::UNSPECIFIED.into() };
        let address = SocketAddr::new(any, port);
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
        if ipv6 {
            socket.set_only_v6(true)?;
            setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
            set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::DO)?;
        } else {
            setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
            set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::DO)?;
        }
        let mut stamps = libc::SOF_TIMESTAMPING_SOFTWARE | libc::SOF_TIMESTAMPING_RX_SOFTWARE;
        if stamp_sends {
            stamps |= SEND_STAMPS | libc::SOF_TIMESTAMPING_OPT_ID;
        }
        setsockopt(&socket, sockopt::Timestamping, &TimestampingFlag::from_bits_retain(stamps))?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.set_send_buffer_size(BUFFER_BYTES)?;
        if vrf.is_some() {
            socket.bind_device_by_index_v4(vrf)?;
            socket.set_reuse_address(port != 0)?;
        }
        socket.bind(&address.into())?;
        if vrf.is_some() {
            socket.set_reuse_address(false)?;
        }
        let port = socket.local_addr()?.as_socket().map_or(0, |it| it.port());
        Ok(Self { socket: super::sys::watch(socket)?, port, sends: Cell::new(0) })
    }

    /// Opens a socket on the same port in a VRF. SO_REUSEADDR is set only during the bind, or any
    /// user could take the port over.
    pub fn twin_in(&self, vrf: NonZeroU32) -> io::Result<Self> {
        let socket = self.socket.get_ref();
        let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
        socket.set_reuse_address(true)?;
        let twin = Self::bind(Some(vrf), address.is_ipv6(), address.port(), false);
        socket.set_reuse_address(false)?;
        twin
    }

    /// A socket that may broadcast, and does not hear itself on IPv6.
    pub fn broadcaster(vrf: Option<NonZeroU32>, ipv6: bool) -> io::Result<Self> {
        let stamped = Self::bind(vrf, ipv6, 0, false)?;
        let socket = stamped.socket.get_ref();
        if ipv6 {
            socket.set_multicast_loop_v6(false)?
        } else {
            socket.set_broadcast(true)?
        }
        Ok(stamped)
    }

    /// Sends `bytes`, padded to `length`. Naming the source routes it as a bound socket would.
    pub fn send(
        &self,
        source: &Source,
        to: SocketAddr,
        bytes: &[u8],
        length: usize,
    ) -> io::Result<()> {
        let padding = &PADDING[..length.saturating_sub(bytes.len()).min(PADDING.len())];
        let parts = [IoSlice::new(bytes), IoSlice::new(padding)];
        let interface = if source.pinned { source.interface } else { 0 };
        let to = SockaddrStorage::from(to);
        let send =
            |info| sendmsg(self.socket.as_raw_fd(), &parts, &[info], MsgFlags::empty(), Some(&to));
        match source.address {
            IpAddr::V4(address) => send(ControlMessage::Ipv4PacketInfo(&libc::in_pktinfo {
                ipi_ifindex: interface as i32,
                ipi_spec_dst: libc::in_addr { s_addr: address.to_bits().to_be() },
                ipi_addr: libc::in_addr { s_addr: 0 },
            })),
            IpAddr::V6(address) => send(ControlMessage::Ipv6PacketInfo(&libc::in6_pktinfo {
                ipi6_ifindex: interface,
                ipi6_addr: libc::in6_addr { s6_addr: address.octets() },
            })),
        }?;
        self.sends.set(self.sends.get().wrapping_add(1));
        Ok(())
    }

    /// When the packet sent just after `before_ns` left. `None` if it waits for address resolution.
    ///
    /// Its stamp is known by its number, since a packet to another peer may leave at that moment.
    pub fn departure(&self, before_ns: u64) -> Option<u64> {
        let own = self.sends.get().wrapping_sub(1);
        let (at_ns, number) = departures(self.socket.get_ref(), before_ns)
            .find_map(|(at_ns, number)| Some((at_ns, number.filter(|it| *it >= own)?)))?;
        // A send that failed may have taken a number too.
        self.sends.set(number.wrapping_add(1));
        Some(at_ns)
    }

    /// Hands every packet to `handle`, for ever.
    pub async fn receive(&self, mut handle: impl FnMut(Datagram)) {
        while let Ok(mut ready) = self.socket.readable().await {
            if self.read(BATCH, &mut handle) {
                ready.clear_ready();
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Hands over every packet that is waiting now.
    pub fn drain(&self, mut handle: impl FnMut(Datagram)) {
        self.read(DRAIN_LIMIT, &mut handle);
    }

    pub fn drops(&self) -> u32 {
        super::sys::drops(self.socket.as_fd())
    }

    /// Reads up to `limit` packets, and says whether that emptied the socket.
    fn read(&self, limit: usize, handle: &mut impl FnMut(Datagram)) -> bool {
        let mut buffer = [0; KEPT_BYTES];
        for _ in 0..limit {
            match self.read_one(&mut buffer) {
                Ok(Some(datagram)) => handle(datagram),
                Err(nix::Error::EAGAIN) => return true,
                Ok(None) | Err(_) => {}
            }
        }
        false
    }

    fn read_one<'a>(&self, buffer: &'a mut [u8]) -> nix::Result<Option<Datagram<'a>>> {
        let mut control = [0u8; 256];
        let mut parts = [IoSliceMut::new(buffer)];
        let message = recvmsg::<SockaddrStorage>(
            self.socket.as_raw_fd(),
            &mut parts,
            Some(&mut control),
            MsgFlags::MSG_TRUNC,
        )?;
        let (mut local, mut received_ns) = (None, None);
        for message in message.cmsgs()? {
            received_ns = received_ns.or(timestamp(&message));
            local = local.or(local_end(&message));
        }
        let length = message.bytes;
        let from = message.address.and_then(|from| {
            let v4 = from.as_sockaddr_in().map(|v4| SocketAddr::from(*v4));
            v4.or(from.as_sockaddr_in6().map(|v6| SocketAddr::from(*v6)))
        });
        let bytes = &buffer[..length.min(buffer.len())];
        let received_ns = received_ns.unwrap_or_else(now_ns);
        Ok(from.zip(local).map(|(from, local)| Datagram {
            bytes,
            length,
            from,
            local,
            received_ns,
        }))
    }
}

fn timestamp(message: &ControlMessageOwned) -> Option<u64> {
    let ControlMessageOwned::ScmTimestampsns(stamps) = message else { return None };
    Some(nanos(stamps.system.tv_sec(), stamps.system.tv_nsec())).filter(|stamp| *stamp != 0)
}

fn local_end(message: &ControlMessageOwned) -> Option<Source> {
    let (interface, address) = match message {
        ControlMessageOwned::Ipv4PacketInfo(info) => (
            info.ipi_ifindex as u32,
            Ipv4Addr::from_bits(u32::from_be(info.ipi_spec_dst.s_addr)).into(),
        ),
        ControlMessageOwned::Ipv6PacketInfo(info) => {
            let address = Ipv6Addr::from(info.ipi6_addr.s6_addr);
            (
                info.ipi6_ifindex,
                if address.is_multicast() { Ipv6Addr::UNSPECIFIED } else { address }.into(),
            )
        }
        _ => return None,
    };
    Some(Source { interface, address, pinned: false })
}

fn stamp_number(message: &ControlMessageOwned) -> Option<u32> {
    match message {
        ControlMessageOwned::Ipv4RecvErr(error, _) | ControlMessageOwned::Ipv6RecvErr(error, _) => {
            Some(error.ee_data)
        }
        _ => None,
    }
}

/// When packets have left since `since_ns`, each with its number on an IP socket. Older stamps
/// belong to earlier packets, which left late or were stamped again by a stacked interface.
pub fn departures(socket: &Socket, since_ns: u64) -> impl Iterator<Item = (u64, Option<u32>)> {
    let next = || {
        let mut control = [0u8; 256];
        let message =
            recvmsg::<()>(socket.as_raw_fd(), &mut [], Some(&mut control), MsgFlags::MSG_ERRQUEUE)
                .ok()?;
        let parts = message.cmsgs().ok()?;
        Some(parts.fold((0, None), |(at_ns, number), part| {
            (timestamp(&part).unwrap_or(at_ns), stamp_number(&part).or(number))
        }))
    };
    std::iter::from_fn(next).filter(move |(at_ns, _)| *at_ns >= since_ns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_packet_does_not_take_the_stamp_of_another() {
        let socket = Stamped::bind(None, false, 0, true).unwrap();
        let source = Source { interface: 0, address: Ipv4Addr::LOCALHOST.into(), pinned: false };
        let send = |length| socket.send(&source, (source.address, socket.port).into(), &[], length);
        for fails in [false, true, false] {
            assert_eq!(send(if fails { 65_535 } else { 8 }).is_err(), fails);
            // Some kernels spend a number on the send that failed, which the next stamp shows.
            if fails {
                send(8).unwrap();
                socket.departure(0).unwrap();
            }
            let before_ns = now_ns();
            send(8).unwrap();
            let between_ns = now_ns();
            send(8).unwrap();
            assert!(socket.departure(before_ns).unwrap() >= between_ns);
        }
    }
}
