//! Traffic between hosts of the lab. Every mode ends by itself.

use std::error::Error;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

const USAGE: &str = "usage: lab-traffic sink ADDRESS | bulk ADDRESS BYTES | garbage ADDRESS";
const LIFETIME: Duration = Duration::from_secs(120);
const SINK_PORT: u16 = 9;
const DATAGRAM: usize = 1200;
/// Queued datagrams count against their socket's send buffer, which root alone may enlarge.
const DATAGRAMS_PER_SOCKET: u64 = 32;

fn main() -> Result<(), Box<dyn Error>> {
    if !Path::new("/run/lab/topology.conf").exists() {
        return Err("lab-traffic runs only inside the lab".into());
    }
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["sink", address] => sink(address.parse()?)?,
        ["bulk", address, bytes] => bulk(address.parse()?, bytes.parse()?)?,
        ["garbage", address] => garbage(address.parse()?)?,
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

/// Acknowledges each datagram of `bulk`.
fn sink(address: IpAddr) -> io::Result<()> {
    let socket = UdpSocket::bind((address, SINK_PORT))?;
    socket.set_read_timeout(Some(Duration::from_secs(1)))?;
    println!("ready");
    let start = Instant::now();
    while start.elapsed() < LIFETIME {
        if let Ok((_, sender)) = socket.recv_from(&mut [0]) {
            socket.send_to(&[0], sender)?;
        }
    }
    Ok(())
}

/// Keeps `backlog` bytes in flight to a sink. They queue at the slowest link.
fn bulk(address: IpAddr, backlog: u64) -> io::Result<()> {
    let window = (backlog / DATAGRAM as u64).max(1);
    let open = |_| socket_for((address, SINK_PORT).into());
    let sockets: Vec<_> =
        (0..window.div_ceil(DATAGRAMS_PER_SOCKET)).map(open).collect::<Result<_, _>>()?;
    let socket = |number: u64| &sockets[number as usize % sockets.len()];
    let send = |number: u64| socket(number).send(&[0; DATAGRAM]);

    // A burst would overflow the short queue of an address that is not resolved yet.
    send(0)?;
    socket(0).recv(&mut [0])?;
    for number in 0..window {
        send(number)?;
    }
    println!("ready");

    let start = Instant::now();
    for number in (0..).take_while(|_| start.elapsed() < LIFETIME) {
        // A timeout means that the datagram was lost; either way it has left the queue.
        let _ = socket(number).recv(&mut [0]);
        send(number + window)?;
    }
    Ok(())
}

/// Sends the same 4,000 datagrams and 50 streams of noise to an agent's ports every time.
fn garbage(address: IpAddr) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |length| {
        let mut bytes = vec![0; length];
        random.fill(&mut bytes);
        bytes
    };
    for port in [7817, 7818] {
        let socket = socket_for((address, port).into())?;
        for length in (0..1999).chain([60_000]) {
            let mut datagram = noise(length);
            if length > 5 && length % 2 == 0 {
                // The start of a QUIC Initial packet takes the noise past the first check.
                datagram[..6].copy_from_slice(&[0xc0, 0, 0, 0, 1, 8]);
            }
            socket.send(&datagram)?;
            // Paced, so that the agent reads the noise and its socket does not just drop it.
            thread::sleep(Duration::from_micros(50));
        }
    }
    for round in 0..50 {
        let patience = Duration::from_secs(5);
        let mut stream = TcpStream::connect_timeout(&(address, 7818).into(), patience)?;
        stream.set_write_timeout(Some(patience))?;
        // The agent may hang up at any point.
        let _ = stream.write_all(&noise(round * round * 10));
    }
    Ok(())
}

fn socket_for(peer: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if peer.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(peer)?;
    socket.set_read_timeout(Some(Duration::from_secs(3)))?;
    Ok(socket)
}
