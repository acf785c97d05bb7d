//! Calls that look for a host whose agent or responder is silent.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::Source;

/// Tries to get any answer from each host, by harmless means: a query to its agent, ICMP, a
/// closed port and ARP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ping {
    pub targets: Vec<PingTarget>,
    pub wait_ms: u32,
    /// Set in the search for a silent host, because no firewall of a working node drops slurmd's
    /// port. The search then ends after [`Self::ARP_WAIT`] if the agent can hear ARP replies and
    /// none has come.
    pub slurmd_port: Option<u16>,
}

impl Ping {
    /// Just past the kernel's second ARP request.
    pub const ARP_WAIT: std::time::Duration = std::time::Duration::from_millis(1060);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PingTarget {
    /// With a source, only that path is tried, and only above the link layer.
    pub source: Option<Source>,
    pub target: IpAddr,
    pub probe_port: u16,
    pub control_port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PingResult {
    /// The pinging agent had a route and was allowed to use it. Otherwise silence means nothing.
    pub tried: bool,
    /// How soon the host first answered, by any means.
    pub answered_us: Option<u32>,
    /// The host's agent answered a "where is" query.
    pub agent: bool,
    /// The host said that nothing listens on the probe port.
    pub closed: bool,
    /// For a host on the pinging agent's own link, whether its link address was asked for. A host
    /// that drops everything else still answers that request.
    pub link_asked: Option<bool>,
}

/// Sends an agent [`CountReplies::QUERIES`] "where is" queries, each from its own port, and counts
/// its answers. That measures the loss on the path to an agent which has joined no run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountReplies {
    pub responder: SocketAddr,
    pub wait_ms: u32,
}

impl CountReplies {
    /// A responder answers up to a hundred queries at once, so several peers can each send these.
    pub const QUERIES: u8 = 16;
}

/// Broadcasts one "where is NAME" query on each of some networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Locate {
    pub names: Vec<String>,
    pub sources: Vec<Source>,
    pub probe_port: u16,
    pub wait_ms: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    /// Index into [`Locate::names`].
    pub name: u8,
    /// Where the agent takes control connections.
    pub control: SocketAddr,
}

/// Turns this stream into a tunnel to another agent's control port.
///
/// After the reply, every frame in either direction is one datagram. TLS runs through it
/// from end to end, so the relaying agent can neither read nor forge what passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    pub control: SocketAddr,
}
