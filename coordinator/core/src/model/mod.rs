//! Hosts, networks, switches and measurements, as plain data.

mod cabling;
mod classes;
mod groups;
mod hosts;
mod ids;
mod infiniband;
mod kind;
mod layout;
mod network;
mod patterns;
mod policy;
mod rails;
mod rdma;
mod record;
mod samples;

mod paths;
pub mod statistics;
pub mod testing;
pub mod thresholds;
mod transfers;
mod validate;

pub use cabling::{Cabling, SwitchPort};
pub use classes::{HardwareClass, HardwareClasses};
pub use groups::{ExpectedInterface, ExpectedPorts, Group};
pub use hosts::{
    Agent, Contact, Host, LaterInventory, Lookup, NameLookup, QueryCount, Resolution, WitnessPing,
};
pub use ids::{ByHost, ByNet, BySwitch, HostId, NetId, SwitchId, grouped, pair_key};
pub use infiniband::*;
pub use kind::{Kind, Severity, Verdict};
pub use layout::Layout;
pub use network::{Endpoint, LeftOut, Network, Switch, Why};
pub use paths::{RouteAnswer, Service, ServiceLook, TcpPath, Try};
pub use patterns::matches_any;
pub use policy::{Environment, Policy, Silence, SlurmLimits};
pub use rails::{Rail, RailEnd, RdmaAddress, RdmaBatch, RdmaPurpose, RdmaRecord, RdmaWrite};
pub use rdma::{PortPlaces, matches_port};
pub use record::{Recheck, Record};
pub use samples::{
    ArpRequest, Burst, FlowPorts, Message, PairPing, Port, PortLoad, Purpose, Ramp, RampStep,
    Sample, WrongEntry,
};
pub use thresholds::Thresholds;
pub use transfers::{Load, Transfer, Transport};
