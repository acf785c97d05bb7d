//! Hosts, networks, switches and measurements: plain data that imports nothing above it.

mod cabling;
mod groups;
mod hosts;
mod ids;
mod kind;
mod layout;
mod likes;
mod network;
mod patterns;
mod policy;
mod rails;
mod rdma;
mod record;
mod samples;
mod saved;
pub(crate) mod statistics;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod thresholds;
mod transfers;
mod validate;
mod ways;

pub(crate) use cabling::Cabling;
pub use cabling::Plug;
pub use groups::{ExpectedInterface, ExpectedPorts, Group};
pub use hosts::{Agent, Contact, Hailed, Host, LaterInventory, Lookup, Resolution, WitnessPing};
pub(crate) use ids::pair_key;
pub use ids::{HostId, NetId};
pub use kind::{Kind, Severity, Verdict};
pub use layout::Layout;
pub(crate) use likes::{Like, Likes};
pub use network::{Endpoint, LeftOut, Network, Switch, Why};
pub(crate) use patterns::matches_any;
pub use policy::{Policy, Silence, SlurmLimits};
pub use rails::{Rail, RailEnd, RdmaAddress, RdmaPurpose, RdmaRecord, RdmaTrain, RdmaWrite};
pub(crate) use rdma::Rdma;
pub use record::{Recheck, Record};
pub use samples::{
    Burst, FlowPorts, Message, PairPing, Port, Purpose, Ramp, Sample, Step, WrongEntry,
};
pub use thresholds::Thresholds;
pub use transfers::{Load, Transfer, Transport};
pub use ways::{RouteAnswer, Service, Try, Way};
