//! What no crate wraps safely. All of netcheck's `unsafe` is here.
#![allow(unsafe_code)]

mod abi;
pub mod rdma_cm;
pub mod verbs;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Watches a socket for reading only: tokio's own sockets also wake after every send.
pub fn watch(socket: Socket) -> io::Result<AsyncFd<Socket>> {
    // SAFETY: a `Socket` owns its descriptor, and no caller replaces the socket inside
    // the `AsyncFd`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

/// Sends `payload` in an Ethernet frame of `protocol` on a packet socket.
pub fn send_frame(
    socket: BorrowedFd,
    interface: u32,
    to: [u8; 6],
    protocol: u16,
    payload: &[u8],
) -> io::Result<()> {
    let [a, b, c, d, e, f] = to;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 6,
        sll_addr: [a, b, c, d, e, f, 0, 0],
    };
    let (pointer, length) = ((&raw const address).cast(), size_of_val(&address) as libc::socklen_t);
    // SAFETY: both pointers are valid for the lengths passed with them, and the kernel only reads.
    let sent = unsafe {
        libc::sendto(socket.as_raw_fd(), payload.as_ptr().cast(), payload.len(), 0, pointer, length)
    };
    if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn set_packet_option<T>(socket: BorrowedFd, option: libc::c_int, value: &T) -> io::Result<()> {
    // SAFETY: the pointer is valid for the length passed with it, and the kernel only reads.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_PACKET,
            option,
            std::ptr::from_ref(value).cast(),
            size_of::<T>() as libc::socklen_t,
        )
    };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes a packet socket report the port that a frame came in by, and not the bond above it.
pub fn report_physical_port(socket: BorrowedFd) -> io::Result<()> {
    const PACKET_ORIGDEV: libc::c_int = 9;
    set_packet_option(socket, PACKET_ORIGDEV, &1i32)
}

/// Joins an Ethernet multicast group on an interface, until the socket is closed.
pub fn join_group(
    socket: BorrowedFd,
    interface: u32,
    [a, b, c, d, e, f]: [u8; 6],
) -> io::Result<()> {
    let request = libc::packet_mreq {
        mr_ifindex: interface as i32,
        mr_type: libc::PACKET_MR_MULTICAST as u16,
        mr_alen: 6,
        mr_address: [a, b, c, d, e, f, 0, 0],
    };
    set_packet_option(socket, libc::PACKET_ADD_MEMBERSHIP, &request)
}

/// How many packets the socket has dropped, mostly for want of buffer.
pub fn drops(socket: BorrowedFd) -> u32 {
    let mut info = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut length = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `info`, and any bytes are valid there.
    // On failure `info` stays zero, which reads as no drops.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            info.as_mut_ptr().cast(),
            &mut length,
        )
    };
    info[libc::SK_MEMINFO_DROPS as usize]
}

/// A TCP connection's running totals.
#[derive(Clone, Copy)]
pub struct TcpTotals {
    pub acknowledged: u64,
    /// Time in which the connection had data to send. `unfilled_us` is the time in which it ran dry
    /// because the program had not refilled its buffer.
    pub busy_us: u64,
    pub unfilled_us: u64,
    pub receiver_full_us: u64,
}

/// The fields are those of Linux 4.10's `tcp_info`, which libc does not have on every target.
pub fn tcp_totals(socket: BorrowedFd) -> io::Result<TcpTotals> {
    let mut info = [0u64; 24];
    let mut length = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes to `info`, and any bytes are valid there.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            info.as_mut_ptr().cast(),
            &mut length,
        )
    };
    if status < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(TcpTotals {
        acknowledged: info[15],
        busy_us: info[21],
        receiver_full_us: info[22],
        unfilled_us: info[23],
    })
}
