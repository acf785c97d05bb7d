//! Calls that fill a link. Only an operator may make them.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Source;

/// Sends as much as parallel TCP streams carry to another agent's probe port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FillTcp {
    pub source: Source,
    pub target: SocketAddr,
    pub streams: u8,
    pub millis: u32,
}

/// Writes as much as an RDMA link carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FillLink {
    pub link: u8,
    pub millis: u32,
}

/// The data that the receiver acknowledged, not counting the transfer's warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    pub kilobits_per_second: u64,
    /// The share of the time in which the sending host had nothing ready to send.
    pub sender_idle_percent: u8,
    /// The share of the time in which the receiving host had no room for more.
    pub receiver_full_percent: u8,
}
