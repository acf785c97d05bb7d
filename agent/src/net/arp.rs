//! Raw ARP on Ethernet.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;

use netcheck_proto::inventory::Interface;
use nix::sys::socket::{LinkAddr, recvfrom};
use pnet::packet::arp::{ArpHardwareTypes, ArpOperations, ArpPacket, MutableArpPacket};
use pnet::packet::ethernet::EtherTypes;
use socket2::{Domain, Protocol, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub const EVERYONE: [u8; 6] = [0xff; 6];
const PACKET_BYTES: usize = 28;

/// An interface that can speak ARP, and the address that it speaks for.
#[derive(Clone, Copy)]
pub struct Speaker {
    pub interface: u32,
    mac: [u8; 6],
    address: Ipv4Addr,
}

impl Speaker {
    /// `None` for IPv6, and for links such as IPoIB whose addresses are not Ethernet's.
    pub fn new(interface: &Interface, address: IpAddr) -> Option<Self> {
        let IpAddr::V4(address) = address else { return None };
        Some(Self { interface: interface.index, mac: interface.mac.ethernet()?, address })
    }

    pub fn ask(
        &self,
        sender: &super::frames::Sender,
        target: Ipv4Addr,
        to: [u8; 6],
    ) -> io::Result<()> {
        sender.send(self.interface, to, EtherTypes::Arp.0, &self.request(target))
    }

    fn request(&self, target: Ipv4Addr) -> [u8; PACKET_BYTES] {
        let mut bytes = [0; PACKET_BYTES];
        if let Some(mut packet) = MutableArpPacket::new(&mut bytes) {
            packet.set_hardware_type(ArpHardwareTypes::Ethernet);
            packet.set_protocol_type(EtherTypes::Ipv4);
            packet.set_hw_addr_len(6);
            packet.set_proto_addr_len(4);
            packet.set_operation(ArpOperations::Request);
            packet.set_sender_hw_addr(self.mac.into());
            packet.set_sender_proto_addr(self.address.octets().into());
            packet.set_target_proto_addr(target.octets().into());
        }
        bytes
    }
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub interface: u32,
    pub address: Ipv4Addr,
    pub mac: [u8; 6],
}

/// Hears the ARP replies on every interface while it exists.
pub struct Listener(Option<AsyncFd<Socket>>);

impl Listener {
    pub fn open() -> io::Result<Self> {
        let protocol = Protocol::from(i32::from(EtherTypes::Arp.0.to_be()));
        let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), Some(protocol))?;
        socket.set_recv_buffer_size(4 << 20)?;
        // Keep only replies, or every request of every peer would wake the agent.
        let (load_half_word, jump_if_equal, keep_bytes) = (0x28, 0x15, 0x06);
        let filter = [
            (load_half_word, 0, 6),
            (jump_if_equal, 1, ArpOperations::Reply.0.into()),
            (keep_bytes, 0, PACKET_BYTES as u32),
            (keep_bytes, 0, 0),
        ];
        socket.attach_filter(
            &filter.map(|(code, otherwise, value)| {
                socket2::SockFilter::new(code, 0, otherwise, value)
            }),
        )?;
        Ok(Self(Some(super::sys::watch(socket)?)))
    }

    pub async fn next(&self) -> io::Result<Reply> {
        let socket = self.0.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        socket
            .async_io(Interest::READABLE, |_| {
                self.waiting().ok_or(io::ErrorKind::WouldBlock.into())
            })
            .await
    }

    /// A reply that has already arrived.
    pub fn waiting(&self) -> Option<Reply> {
        let mut bytes = [0; PACKET_BYTES];
        loop {
            let (length, from) =
                recvfrom::<LinkAddr>(self.0.as_ref()?.as_raw_fd(), &mut bytes).ok()?;
            if let Some(reply) =
                from.and_then(|from| parse_reply(&bytes[..length], from.ifindex() as u32))
            {
                return Some(reply);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Closing a packet socket waits out an RCU grace period, which would stall the responder.
        if let (Some(socket), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            let socket = socket.into_inner();
            runtime.spawn_blocking(move || drop(socket));
        }
    }
}

fn parse_reply(bytes: &[u8], interface: u32) -> Option<Reply> {
    let packet = ArpPacket::new(bytes)?;
    // pnet assumes Ethernet's lengths without looking.
    let ethernet = packet.get_hw_addr_len() == 6 && packet.get_proto_addr_len() == 4;
    (ethernet && packet.get_operation() == ArpOperations::Reply).then(|| Reply {
        interface,
        address: packet.get_sender_proto_addr().octets().into(),
        mac: packet.get_sender_hw_addr().octets(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: [u8; 28] =
        [0, 1, 8, 0, 6, 4, 0, 1, 2, 0, 0, 0, 0, 9, 10, 0, 0, 1, 0, 0, 0, 0, 0, 0, 10, 0, 0, 2];

    #[test]
    fn a_request_is_laid_out_as_the_kernel_would() {
        let speaker =
            Speaker { interface: 2, mac: [2, 0, 0, 0, 0, 9], address: Ipv4Addr::new(10, 0, 0, 1) };
        assert_eq!(speaker.request(Ipv4Addr::new(10, 0, 0, 2)), REQUEST);
    }

    #[test]
    fn only_ethernet_replies_are_read() {
        let mut packet = REQUEST;
        assert_eq!(parse_reply(&packet, 2), None);
        packet[7] = 2;
        assert_eq!(
            parse_reply(&packet, 2).map(|reply| reply.address),
            Some(Ipv4Addr::new(10, 0, 0, 1))
        );
        packet[4] = 20;
        assert_eq!(parse_reply(&packet, 2), None);
    }
}
