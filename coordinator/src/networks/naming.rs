//! What the config file and the command line say about networks.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// The user's say in what counts as a network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Naming {
    /// Patterns of interface names.
    pub ignored: Vec<String>,
    pub named: Vec<Named>,
}

/// A network that the user defines, by its subnets, its interfaces' names, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: String,
    #[serde(default)]
    pub subnets: Vec<IpNet>,
    #[serde(default)]
    pub interfaces: Vec<String>,
}

pub(super) fn matches_any<S: AsRef<str>>(patterns: &[S], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern.as_ref()).matches(name))
}
