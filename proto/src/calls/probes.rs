//! Calls that put test traffic on a network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::inventory::Mac;

/// Where a probe leaves from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub interface: u32,
    pub address: IpAddr,
    /// Both ends must use their own interface whatever the routes say, because several NICs
    /// share the subnet.
    pub pinned: bool,
}

/// Sends UDP probes and times their echoes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub batches: Vec<Batch>,
    /// How long to wait for a batch that has had no echo at all. Later echoes still count.
    pub wait_ms: u32,
}

/// Probes to one peer. Probe `i` leaves from source port `(first_flow + i) % FLOWS`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Unique in the run.
    pub id: u32,
    pub source: Source,
    pub target: SocketAddr,
    /// With the peer's MAC, probes and echoes go through packet sockets and need no ARP.
    pub mac: Option<[u8; 6]>,
    pub count: u16,
    pub first_flow: u8,
    /// The size of each IP packet, in both directions and never fragmented; 0 for the smallest.
    pub size: u16,
    pub gap_ms: u8,
}

impl Batch {
    /// The places that each probe takes in an agent's send window.
    pub fn weight(&self) -> u16 {
        if self.size >= 1024 { 8 } else { 1 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Echoes {
    pub id: u32,
    /// For each probe that was sent, its round trip less the time spent in the responding host.
    pub rtt_us: Vec<Option<u32>>,
    /// Why the remaining probes were not sent.
    pub halt: Option<Halt>,
    /// The kernel knew the peer's link address for at least one probe.
    pub resolved: bool,
    /// Time spent in the responding host.
    pub dwell: Delay,
    /// Time that echoes waited in the asking host.
    pub pickup: Delay,
    /// The interface on which the responder received the last probe.
    pub arrived_on: u32,
    /// The responder was serving several checks, which may be what caused its `dwell`.
    pub crowded: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u32)", into = "(u32, u32)")]
pub struct Delay {
    pub median_us: u32,
    pub max_us: u32,
}

// Every sample holds two delays, so they are written as pairs to save space.
impl From<(u32, u32)> for Delay {
    fn from((median_us, max_us): (u32, u32)) -> Self {
        Self { median_us, max_us }
    }
}

impl From<Delay> for (u32, u32) {
    fn from(delay: Delay) -> Self {
        (delay.median_us, delay.max_us)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Halt {
    NoRoute,
    /// The kernel knows that the path's MTU is smaller.
    TooBig,
    /// The host's own firewall refused the packet.
    Filtered,
    /// The identity may not aim the agent there.
    Forbidden,
    /// The source address is gone, or the host is short of a resource such as buffers.
    Local,
}

/// Asks a responder how many packets of these batches arrived. It first reads all that wait
/// in its sockets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountArrivals {
    pub ids: Vec<u32>,
}

/// Asks a sender again for the results of these batches, to include late echoes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountEchoes {
    pub ids: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally<T> {
    pub batches: Vec<T>,
    /// Packets that the agent's own sockets have dropped since the run began.
    pub overruns: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub id: u32,
    pub count: u32,
    /// The numbers of the frames of a [`Broadcast`], in order of arrival.
    pub numbers: Vec<u16>,
}

/// Sends each target real ARP requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArpBurst {
    pub source: Source,
    pub targets: Vec<(Ipv4Addr, Mac)>,
    pub how: Asking,
    pub wait_ms: u32,
    /// More time for answers to the broadcast, because a switch that answers ARP for its hosts is slow.
    pub extra_ms: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ArpAnswers {
    pub unicast: bool,
    /// Every MAC that answered the broadcast.
    pub broadcast: Vec<Mac>,
}

/// Sends numbered UDP broadcasts (multicasts on IPv6), each with a unicast as its control.
///
/// Receivers count the broadcasts under `id` and the controls under `id + 1`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broadcast {
    pub id: u32,
    pub source: Source,
    pub control: SocketAddr,
    /// As in a [`Batch`].
    pub control_mac: Option<[u8; 6]>,
    pub count: u16,
    /// With a rate, the call is one step of a storm ramp. Without one, it is a burst, of which
    /// nothing is sent within a second of another run's.
    pub per_second: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Broadcasted {
    pub sent: u16,
    pub elapsed_us: u32,
}

/// Opens a fresh TCP connection to each target at once, and exchanges a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub calls: Vec<Dial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dial {
    pub source: Source,
    pub target: SocketAddr,
    /// The size of the message. With 0 only a SYN is sent, which no listener notices, and a reset
    /// shows the path to be open.
    pub bytes: u32,
    pub connect_wait_ms: u32,
    /// The limit for the message and its reply, once connected.
    pub wait_ms: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchanged {
    pub outcome: Outcome,
    pub connect_us: u32,
    /// From the start of the connect to the reply, or to giving up.
    pub total_us: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// A reset or an ICMP error answered the connect.
    Rejected,
    ConnectTimedOut,
    ReplyTimedOut,
    /// The message arrived changed.
    Corrupt,
    /// The exchange failed for a reason that says nothing about the network.
    Void,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BurstAnswers {
    pub answers: Vec<ArpAnswers>,
    /// Some answers came only during [`ArpBurst::extra_ms`].
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Asking {
    /// By unicast as a control, then all at once by broadcast. It passes the ARP budget, so only an operator may ask.
    Burst,
    /// Within the budget: without room for the requests, none is sent and the reply is empty.
    Broadcast,
    /// The same by unicast, from which Linux learns the sender.
    Unicast,
}
