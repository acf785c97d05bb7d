//! Runs a check: reaches the agents, runs each probe, and records the results.
//!
//! [`check`] drives any [`fleet::Fleet`], real or simulated, and returns a record.

mod check;
pub mod fleet;
pub mod job;
pub mod mesh;
pub mod probes;
pub mod runtime;
pub mod session;
pub mod witnesses;

pub use check::{Options, check, check_and_stay};
