//! Garbage, half-open QUIC connections and idle TCP clients, all at once and at a fixed pace.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use netcheck_proto::PROBE_PORT;
use netcheck_proto::identity::AGENT_NAME;
use tokio::net::{TcpStream, UdpSocket};

use crate::{OPERATOR, Result, begin, client};

const PAUSE: Duration = Duration::from_millis(10);
/// After this many rounds there have been twice as many handshakes and clients as an agent holds.
const ROUNDS_TO_FILL: usize = 128;
const HANDSHAKES: usize = 128;
const CLIENTS: usize = 640;

pub async fn run(control: SocketAddr) -> Result<()> {
    // An idle agent hangs up on TCP clients at once, so a run is kept open.
    let run = client(OPERATOR)?.connect(control, AGENT_NAME)?.await?;
    begin(&run, "").await?;

    let responder = SocketAddr::new(control.ip(), PROBE_PORT);
    let (endpoint, noisy) = (client(OPERATOR)?, UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?);
    let valve = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    let entrance = (Ipv4Addr::LOCALHOST, valve.local_addr()?.port()).into();
    let exit = (Ipv4Addr::LOCALHOST, endpoint.local_addr()?.port()).into();
    tokio::spawn(stall(valve, exit, control));

    let (mut handshakes, mut clients, mut noise) = (VecDeque::new(), VecDeque::new(), [0; 1400]);
    for round in 0.. {
        handshakes.push_front(endpoint.connect(entrance, AGENT_NAME)?);
        for _ in 0..CLIENTS / ROUNDS_TO_FILL {
            clients.push_front(TcpStream::connect(responder).await?);
            fastrand::fill(&mut noise);
            for port in [control, responder] {
                noisy.send_to(&noise[..fastrand::usize(..noise.len())], port).await?;
            }
        }
        handshakes.truncate(HANDSHAKES);
        clients.truncate(CLIENTS);
        if round == ROUNDS_TO_FILL {
            println!("ready");
        }
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

/// Passes on all that the client sends, but only Retry packets back: the address is proved, and
/// the handshake never ends.
async fn stall(valve: UdpSocket, client: SocketAddr, agent: SocketAddr) -> Result<()> {
    const RETRY: u8 = 0xb0;
    let mut datagram = [0; 2048];
    loop {
        let (length, sender) = valve.recv_from(&mut datagram).await?;
        if sender != agent {
            valve.send_to(&datagram[..length], agent).await?;
        } else if datagram[0] & RETRY == RETRY {
            valve.send_to(&datagram[..length], client).await?;
        }
    }
}
