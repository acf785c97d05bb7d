//! Kinds, severities and verdicts. Their names are part of the JSON contract.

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
    JobSetup,
    Service,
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
    /// The fault degrades traffic without stopping it, so it cannot explain a silent pair.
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

    /// The exit status, by the convention of monitoring plugins.
    pub fn exit_status(self) -> u8 {
        self as u8
    }
}

/// Implements `Display` with the names that the JSON uses.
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
