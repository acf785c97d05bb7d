//! A cause as the report has it. These types are part of the JSON contract.

use std::sync::Arc;

use netcheck_core::infer::cause::Cause;
use netcheck_core::model::{Kind, Severity};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ticket::{Command, Culprit};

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
    /// The affected pairs, if the fault lies in no node or switch.
    #[serde(default)]
    pub pairs: Vec<[String; 2]>,
    /// For a network fault: the nodes' addresses and ports, and a command that shows
    /// it without netcheck.
    #[serde(default)]
    pub culprits: Vec<Culprit>,
    #[serde(default)]
    pub command: Option<Command>,
    /// The cause behind the finding. Findings about Slurm's own files have none.
    #[serde(skip)]
    pub cause: Option<Arc<Cause>>,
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
    pairs: Vec<[String; 2]>,
    /// The type and the subject of its fault.
    pub fault: Option<(&'static str, String)>,
}

impl Finding {
    pub fn place(&self) -> Place {
        let mut culprits =
            if self.switches.is_empty() { &self.nodes } else { &self.switches }.clone();
        culprits.sort_unstable();
        let fault = self
            .cause
            .as_ref()
            .map(|cause| cause.fault.identity())
            .map(|(sort, subject)| (sort, subject.into()));
        Place {
            kind: self.kind,
            network: self.network.clone(),
            culprits,
            pairs: self.pairs.clone(),
            fault,
        }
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
            pairs: Vec::new(),
            culprits: Vec::new(),
            command: None,
            cause: None,
        }
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.evidence.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }
}
