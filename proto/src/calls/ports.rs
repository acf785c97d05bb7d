//! Calls about the ports and routes that other programs' traffic would use.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::Source;

/// Sends each target a SYN but never completes the handshake, because slurmd logs a connection with
/// no message as an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TryPorts {
    /// An unspecified address stands for the one that the call came from.
    pub targets: Vec<SocketAddr>,
    pub wait_ms: u32,
}

/// From the most open to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortState {
    Listening,
    /// The SYN was refused: by the host, where nothing listens, or by a firewall posing as it.
    Refused,
    /// No answer came, or an error said that the host cannot be reached.
    Blocked,
    /// The agent could not or may not try.
    Untried,
}

/// Asks the kernel about traffic between each source and a peer. Nothing is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskRoutes(pub Vec<(Source, IpAddr)>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    /// The interface that a packet from the source's address leaves by, if it has a route.
    pub exit: Option<u32>,
    /// A packet from the peer would be taken in on the source's interface.
    pub accepts_reply: bool,
}

/// Asks for the source port of each flow that probes from this address take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListFlows(pub Source);
