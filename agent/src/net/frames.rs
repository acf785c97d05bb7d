//! Packet sockets that send to a MAC, past the kernel's routes and neighbour entries.
use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;

use nix::sys::socket::{TimestampingFlag, setsockopt, sockopt};
use pnet::packet::ethernet::EtherTypes;
use pnet::packet::ip::IpNextHeaderProtocols::Udp;
use pnet::packet::ipv4::{self, Ipv4Flags, MutableIpv4Packet};
use pnet::packet::ipv6::MutableIpv6Packet;
use pnet::packet::udp::{self, MutableUdpPacket};
use socket2::{Domain, Socket, Type};

use super::{stamped, sys};

const UDP_HEADER: usize = 8;
const HOPS: u8 = 64;

/// Its sockets receive nothing, so they never wake an idle agent.
pub struct Sender {
    plain: Socket,
    stamped: Socket,
    buffer: RefCell<Vec<u8>>,
}

/// A UDP packet for a peer on the same link.
pub struct Frame<'a> {
    pub interface: u32,
    pub mac: [u8; 6],
    pub from: SocketAddr,
    pub to: SocketAddr,
    /// The start of the payload, which is padded to `length`.
    pub bytes: &'a [u8],
    pub length: usize,
}

impl Sender {
    pub fn open() -> io::Result<Self> {
        let open = || {
            let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), None)?;
            socket.set_send_buffer_size(4 << 20).map(|()| socket)
        };
        let (plain, stamped) = (open()?, open()?);
        setsockopt(
            &stamped,
            sockopt::Timestamping,
            &TimestampingFlag::from_bits_retain(stamped::SEND_STAMPS),
        )?;
        Ok(Self { plain, stamped, buffer: RefCell::default() })
    }

    pub fn send(
        &self,
        interface: u32,
        to: [u8; 6],
        protocol: u16,
        payload: &[u8],
    ) -> io::Result<()> {
        sys::send_frame(self.plain.as_fd(), interface, to, protocol, payload)
    }

    pub fn send_udp(&self, frame: &Frame) -> io::Result<()> {
        self.send_on(&self.plain, frame)
    }

    /// Returns when the frame left.
    pub fn send_timed(&self, frame: &Frame) -> io::Result<u64> {
        let before_ns = stamped::now_ns();
        self.send_on(&self.stamped, frame)?;
        Ok(stamped::departures(&self.stamped, before_ns)
            .next()
            .map_or(before_ns, |(at_ns, _)| at_ns))
    }

    fn send_on(&self, socket: &Socket, frame: &Frame) -> io::Result<()> {
        let mut packet = self.buffer.borrow_mut();
        let protocol =
            frame.write(&mut packet).ok_or(io::Error::from_raw_os_error(libc::EMSGSIZE))?;
        match sys::send_frame(socket.as_fd(), frame.interface, frame.mac, protocol, &packet) {
            // The interface's queue dropped it. A UDP socket keeps quiet about that, too.
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => Ok(()),
            sent => sent,
        }
    }
}

impl Frame<'_> {
    fn ip_header(&self) -> usize {
        if self.to.is_ipv6() { 40 } else { 20 }
    }

    /// The size of the IP packet.
    pub fn size(&self) -> usize {
        self.ip_header() + UDP_HEADER + self.length.max(self.bytes.len())
    }

    /// Writes the IP packet, and returns its EtherType.
    fn write(&self, packet: &mut Vec<u8>) -> Option<u16> {
        packet.clear();
        packet.resize(self.size(), 0);
        let (header, rest) = packet.split_at_mut(self.ip_header());
        let length = u16::try_from(rest.len()).ok()?;
        let mut datagram = MutableUdpPacket::new(rest)?;
        datagram.set_source(self.from.port());
        datagram.set_destination(self.to.port());
        datagram.set_length(length);
        datagram.set_payload(self.bytes);
        match (self.from.ip(), self.to.ip()) {
            // IPv4 needs no UDP checksum, and the frame has its own.
            (IpAddr::V4(from), IpAddr::V4(to)) => {
                let mut ip = MutableIpv4Packet::new(header)?;
                ip.set_version(4);
                ip.set_header_length(5);
                ip.set_total_length(self.size().try_into().ok()?);
                ip.set_flags(Ipv4Flags::DontFragment);
                ip.set_ttl(HOPS);
                ip.set_next_level_protocol(Udp);
                ip.set_source(from.octets().into());
                ip.set_destination(to.octets().into());
                ip.set_checksum(ipv4::checksum(&ip.to_immutable()));
                Some(EtherTypes::Ipv4.0)
            }
            (IpAddr::V6(from), IpAddr::V6(to)) => {
                let (from, to) = (from.octets().into(), to.octets().into());
                // Zero would mean no checksum, which IPv6 forbids.
                datagram.set_checksum(
                    match udp::ipv6_checksum(&datagram.to_immutable(), &from, &to) {
                        0 => u16::MAX,
                        sum => sum,
                    },
                );
                let mut ip = MutableIpv6Packet::new(header)?;
                ip.set_version(6);
                ip.set_payload_length(length);
                ip.set_next_header(Udp);
                ip.set_hop_limit(HOPS);
                ip.set_source(from);
                ip.set_destination(to);
                Some(EtherTypes::Ipv6.0)
            }
            _ => None,
        }
    }
}
