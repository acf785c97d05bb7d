//! Hosts, networks, switches and measurements: plain data that imports nothing above it.

mod hosts;
mod ids;
mod kind;
mod layout;
mod network;
mod policy;
mod record;
mod samples;
mod saved;
pub(crate) mod statistics;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod thresholds;
mod validate;

pub use hosts::{Agent, Contact, Host, LaterInventory, Lookup, Resolution, WitnessPing};
pub(crate) use ids::pair_key;
pub use ids::{HostId, NetId};
pub use kind::{Kind, Severity, Verdict};
pub use layout::Layout;
pub use network::{Endpoint, Network, Switch};
pub use policy::{Policy, Silence, SlurmLimits};
pub use record::{Recheck, Record};
pub use samples::{Burst, Message, PairPing, Port, Purpose, Ramp, Sample, Step, WrongEntry};
pub use thresholds::Thresholds;
