//! The results of bandwidth transfers.

use serde::{Deserialize, Serialize};

use super::{HostId, NetId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub over: Transport,
    pub load: Load,
    /// The transfer is a retest of a suspect.
    pub retest: bool,
    pub mbit: f64,
    /// The share of the time in which the sender had nothing ready, and in which the
    /// receiver had no room.
    pub sender_idle_percent: u8,
    pub receiver_full_percent: u8,
    /// Equal for all transfers of one round.
    pub at_ms: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    Tcp,
    Rdma,
}

/// Which links a round saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Load {
    /// Pairs inside each leaf.
    Nodes,
    /// All of a leaf's nodes at once, to those of another.
    Uplinks,
    /// Every node to another, until each has sent to all.
    Matrix,
}
