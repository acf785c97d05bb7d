//! Sockets, with no knowledge of what is sent on them.

pub mod arp;
pub mod flows;
pub mod frames;
pub mod stamped;
pub mod sys;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
use std::num::NonZeroU32;

use netcheck_proto::calls::Source;
use socket2::{Domain, Protocol, Socket, Type};

/// A non-blocking socket for talking to `target`, bound to a source and its VRF if there is one.
pub fn socket_for(
    target: IpAddr,
    kind: Type,
    protocol: Option<Protocol>,
    source: Option<(Source, Option<NonZeroU32>)>,
) -> io::Result<Socket> {
    let socket =
        Socket::new(Domain::for_address((target, 0).into()), kind.nonblocking(), protocol)?;
    if let Some((source, vrf)) = source {
        let device = NonZeroU32::new(source.interface).filter(|_| source.pinned).or(vrf);
        if device.is_some() {
            socket.bind_device_by_index_v4(device)?;
        }
        socket.bind(&SocketAddr::new(source.address, 0).into())?;
    }
    Ok(socket)
}

/// The address that reaches every host on `source`'s link, whatever its netmask: the broadcast
/// address, or IPv6's all-nodes group.
pub fn everyone(source: &Source, port: u16) -> SocketAddr {
    match source.address {
        IpAddr::V4(_) => (Ipv4Addr::BROADCAST, port).into(),
        IpAddr::V6(_) => {
            SocketAddrV6::new([0xff02, 0, 0, 0, 0, 0, 0, 1].into(), port, 0, source.interface)
                .into()
        }
    }
}

/// A TCP socket that closes with a reset, and so leaves no TIME_WAIT or conntrack entry behind.
pub fn stream_for(
    target: IpAddr,
    source: Option<(Source, Option<NonZeroU32>)>,
) -> io::Result<Socket> {
    let socket = socket_for(target, Type::STREAM, None, source)?;
    socket.set_linger(Some(std::time::Duration::ZERO))?;
    Ok(socket)
}

pub fn micros(duration: std::time::Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}
