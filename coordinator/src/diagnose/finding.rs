//! What a check concludes. These types are part of the JSON contract.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
        )
    }
}

impl Verdict {
    /// The worst of the findings; `info` passes.
    pub fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub network: Option<String>,
    /// The nodes that the cause lies in or cuts off.
    pub nodes: Vec<String>,
    pub switches: Vec<String>,
    pub summary: String,
    pub advice: String,
    pub evidence: Map<String, Value>,
    /// Its nodes are individually at fault, and the report would drain them.
    #[serde(default)]
    pub drain: bool,
    /// Where the evidence cannot decide, every part that may be at fault.
    #[serde(default)]
    pub candidates: Vec<Candidate>,
}

/// One of the parts that fit the evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub part: PartKind,
    /// The nodes that it lies in or cuts off; for a pair, its ends.
    pub nodes: Vec<String>,
    /// Its switch, if the topology names one.
    pub switches: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    Node,
    Uplink,
    Switch,
    Network,
    Pair,
}

/// What makes two findings, of different checks, the same fault.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub kind: Kind,
    pub network: Option<String>,
    /// Its switches or, without any, its nodes.
    culprits: Vec<String>,
}

impl Finding {
    pub fn place(&self) -> Place {
        let mut culprits =
            if self.switches.is_empty() { &self.nodes } else { &self.switches }.clone();
        culprits.sort_unstable();
        Place { kind: self.kind, network: self.network.clone(), culprits }
    }
    pub fn new(
        kind: Kind,
        severity: Severity,
        summary: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        let (summary, advice) = (summary.into(), advice.into());
        Self {
            kind,
            severity,
            network: None,
            nodes: Vec::new(),
            switches: Vec::new(),
            summary,
            advice,
            evidence: Map::new(),
            drain: false,
            candidates: Vec::new(),
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.evidence.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}
