//! The causes that inventories can name.

pub mod absent_interface;
pub mod adapter_mismatch;
pub mod changes;
pub mod clock_skew;
pub mod dead_member;
pub mod intended;
pub mod interface_mismatch;
pub mod last_hour;
pub mod missing_adapter;
pub mod no_carrier;

pub mod rdma_port;
pub mod routing;
pub mod split_control;
pub mod table_size;

pub mod unmet;
pub mod wrong_entry;
