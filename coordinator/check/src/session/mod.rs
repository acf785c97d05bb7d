//! The agents of one check, and the calls to them.
//! All of a check's IO is here and in the `send` file of each probe.

mod agents;
mod arp;
mod batches;
mod connect;
mod neighbours;
mod notes;
mod open;
pub mod order;
mod pace;
mod resolution;
mod step;

pub use agents::{Agents, millis};
pub use arp::{BUDGET_RETRY, Need};
pub use connect::{clock_offset_ms, is_plausible};
pub use neighbours::{Hop, Neighbours};
pub use open::{Session, reach_agents};
pub use step::Step;
