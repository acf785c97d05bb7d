//! The causes that UDP probes can name.

pub mod bad_path;
pub mod delay;
pub mod dropout;
pub mod loss;
pub mod mtu;
pub mod node_down;
pub mod slow_host;

pub mod unreachable;
