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
    Gid {
        own: u8,
        usual: u8,
    },
    /// A job's variable holds for all its ports, so it is of use only if all have that value.
    Partition {
        key: u16,
        index: u16,
        is_key_common: bool,
        is_index_common: bool,
    },
}
