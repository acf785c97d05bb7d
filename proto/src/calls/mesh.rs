//! The standing mesh: agents keep probing a few peers, and answer only on a change.

use serde::{Deserialize, Serialize};

use super::{Batch, DatagramBatch};

/// Probes each path until one changes, or `hold_ms` have passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Follow {
    /// The run that the paths belong to. It lasts until a call names another, or the connection ends.
    pub token: u64,
    /// Each path, and whether it is believed to work.
    pub paths: Vec<(MeshPath, bool)>,
    pub hold_ms: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MeshPath {
    Udp(Batch),
    Rdma(DatagramBatch),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathChange {
    /// The path's index in the call.
    pub path: u16,
    pub works: bool,
    /// From the call's arrival to the first probe that showed it. An answer can be long on its way.
    pub after_ms: u32,
}
