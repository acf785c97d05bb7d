//! Sockets, with no knowledge of what is sent on them.

pub mod arp;
pub mod stamped;
mod sys;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
use std::num::NonZeroU32;

use netcheck_proto::calls::Source;
use socket2::{Domain, Protocol, Socket, Type};

/// A non-blocking socket for talking to `target`, bound to `source` if there is one.
pub fn socket_for(
    target: IpAddr,
    kind: Type,
    protocol: Option<Protocol>,
    source: Option<&Source>,
) -> io::Result<Socket> {
    let socket =
        Socket::new(Domain::for_address((target, 0).into()), kind.nonblocking(), protocol)?;
    if let Some(source) = source {
        if source.pinned {
            socket.bind_device_by_index_v4(NonZeroU32::new(source.interface))?;
        }
        socket.bind(&SocketAddr::new(source.address, 0).into())?;
    }
    Ok(socket)
}

/// Everyone on `source`'s link, whatever their netmask: the broadcast address or IPv6's all-nodes group.
pub fn everyone(source: &Source, port: u16) -> SocketAddr {
    match source.address {
        IpAddr::V4(_) => (Ipv4Addr::BROADCAST, port).into(),
        IpAddr::V6(_) => {
            SocketAddrV6::new([0xff02, 0, 0, 0, 0, 0, 0, 1].into(), port, 0, source.interface)
                .into()
        }
    }
}

pub fn micros(duration: std::time::Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}
