//! Faults of adapters and RDMA ports.

use std::collections::BTreeSet;

use netcheck_proto::inventory::{LinkLayer, Pcie};

use crate::model::{Kind, Severity};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingAdapters {
    pub active: usize,
    pub usual: usize,
    pub missing: Vec<String>,
    pub is_rare: bool,
}

#[derive(Clone, Debug)]
pub struct BadRdmaPorts {
    pub labels: Vec<String>,
    pub state: RdmaPortState,
}

impl BadRdmaPorts {
    pub fn are_inactive(&self) -> bool {
        matches!(
            self.state,
            RdmaPortState::Inactive { .. }
                | RdmaPortState::NoManager { .. }
                | RdmaPortState::Layer { .. }
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RdmaPortState {
    Inactive {
        state: String,
        physical: String,
        need: Need,
    },
    /// The port has a link, but no subnet manager has configured it.
    NoManager {
        state: String,
        need: Option<Need>,
    },
    Layer {
        own: LinkLayer,
        usual: LinkLayer,
    },
    Partition {
        own: BTreeSet<u16>,
        usual: BTreeSet<u16>,
        is_apart: bool,
    },
    /// Neither the host nor its peers are full members of any partition.
    LimitedMember,
    Slower {
        own: u32,
        usual: u32,
    },
    Errors(Vec<String>),
    /// These counters are at their maximum, and so hide what happens now.
    Saturated(Vec<String>),
}

impl RdmaPortState {
    pub fn need(&self) -> Option<Need> {
        match self {
            Self::Inactive { need, .. } => Some(*need),
            Self::NoManager { need, .. } => *need,
            Self::Partition { is_apart: true, .. } => Some(Need::Own),
            Self::Layer { .. } => Some(Need::Most),
            Self::Partition { .. }
            | Self::LimitedMember
            | Self::Slower { .. }
            | Self::Errors(_)
            | Self::Saturated(_) => None,
        }
    }
}

/// The evidence that a port is needed, and not a spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The port has an address, or is the node's only InfiniBand connection.
    Own,
    /// The port is active on at least half of the nodes of its class (`Some`: on fewer).
    Most,
    Some,
}

#[derive(Clone, Debug)]
pub struct AdapterMismatch {
    pub cards: Vec<String>,
    pub difference: Difference,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    Pcie { own: Pcie, usual: Pcie },
    Firmware { own: String, usual: String },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnmetExpectation {
    pub group: String,
    pub shortfall: Shortfall,
    /// The ports or interfaces that fall short.
    pub of: Vec<String>,
}

/// Each variant holds the actual value, then the expected one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    Ports(Option<LinkLayer>, usize, usize),
    Rate(u32, u32),
    Lanes(u32, u32),
    Transfers(u32, u32),
    Firmware(String, String),
    Interfaces(usize, usize),
    Mtu(u32, u32),
    Speed(u32, u32),
}

impl Shortfall {
    /// The key of the group's table in the config.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Ports(..) => "ports",
            Self::Rate(..) => "rate_gbit",
            Self::Lanes(..) => "pcie_lanes",
            Self::Transfers(..) => "pcie_speed",
            Self::Firmware(..) => "firmware",
            Self::Interfaces(..) => "interfaces",
            Self::Mtu(..) => "mtu",
            Self::Speed(..) => "speed_gbit",
        }
    }

    pub fn finding(&self) -> (Kind, Severity) {
        match self {
            Self::Ports(..) => (Kind::RdmaPort, Severity::Fail),
            Self::Interfaces(..) => (Kind::ConfigDrift, Severity::Fail),
            Self::Mtu(..) => (Kind::Mtu, Severity::Warn),
            Self::Speed(..) => (Kind::ConfigDrift, Severity::Warn),
            _ => (Kind::RdmaPort, Severity::Warn),
        }
    }
}

impl Difference {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Pcie { .. } => "pcie",
            Self::Firmware { .. } => "firmware",
        }
    }
}
