//! What the agent reads from its own host. It changes nothing there.

mod adapter;
pub mod cables;
pub mod daemons;
pub mod inventory;
pub mod job_settings;
mod links;
pub mod names;
pub mod netlink;
pub mod port_events;
pub mod privileges;
pub mod rdma;
pub mod servers;
pub mod sysfs;

use std::path::Path;
use std::str::FromStr;

/// The value in a one-line file of sysfs or procfs.
fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}
