//! Conducts a check: reaches the agents, has each probe send what it needs, and records what came of it.
//!
//! [`check`] drives any [`fleet::Fleet`], real or simulated, and returns a record.

mod check;
pub mod fleet;
pub mod job;
pub mod probes;
pub mod runtime;
pub mod session;

pub use check::{Options, check};
