//! The words that a report is sorted by. They are part of the JSON contract.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    NodeDown,
    Unreachable,
    DuplicateAddress,
    BadPath,
    Loss,
    Mtu,
    StormControl,
    RdmaPort,
    MessageTimeout,
    Latency,
    TcpBlocked,
    ClockSkew,
    KernelTable,
    ConfigDrift,
    WrongInterface,
    NameResolution,
    SlowHost,
    ProbeBlocked,
    AgentDown,
    Topology,
    Placement,
    RpcLoad,
    Backfill,
    Flapping,
    RdmaPath,
    Bandwidth,
    Cabling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Info,
    Warn,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
    Incomplete,
}

impl Kind {
    /// It spoils traffic without stopping all of it, so it is no reason for a pair to stay silent.
    pub fn lets_some_through(self) -> bool {
        matches!(
            self,
            Self::Loss
                | Self::BadPath
                | Self::StormControl
                | Self::Latency
                | Self::Mtu
                | Self::SlowHost
                | Self::Flapping
                | Self::RdmaPath
                | Self::Bandwidth
        )
    }
}

impl Verdict {
    /// The worst of some severities; `info` passes.
    pub fn worst(severities: impl IntoIterator<Item = Severity>) -> Self {
        match severities.into_iter().max() {
            Some(Severity::Fail) => Self::Fail,
            Some(Severity::Warn) => Self::Warn,
            _ => Self::Pass,
        }
    }

    /// As monitoring plugins have it.
    pub fn exit_status(self) -> u8 {
        self as u8
    }
}

/// These read in text as they do in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_serialized!(Kind, Severity, Verdict);
