//! The causes that inventories can name.

pub mod absent_interface;
pub mod changes;
pub mod clock_skew;
pub mod dark_alone;
pub mod dead_member;
pub mod intended;
pub mod last_hour;
mod likeness;
pub mod missing_adapter;
pub mod private_bridges;
pub mod rdma_port;
pub mod routing;
pub mod split_control;
pub mod table_size;
#[cfg(test)]
mod tests;
pub mod unlike_adapter;
pub mod unlike_interface;
pub mod unmet;
pub mod wrong_entry;
