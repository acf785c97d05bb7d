//! Faults of RDMA traffic.

use crate::infer::part::Side;
use crate::model::statistics::Count;

#[derive(Clone, Debug)]
pub enum RdmaPath {
    Silent(Side),
    /// The count is that of the worse direction.
    Lossy(Side, Count),
    NoWrite {
        is_corrupt: bool,
    },
}

#[derive(Clone, Debug)]
pub enum RdmaIndex {
    Gid { own: u8, usual: u8 },
    Partition { key: u16, index: u16 },
}
