//! Reaches every agent: directly if possible, otherwise by asking the others to find it and relay.

mod dial;
mod handshake;
mod search;
mod state;

pub use dial::connect;
pub use handshake::{clock_offset_ms, is_plausible};
