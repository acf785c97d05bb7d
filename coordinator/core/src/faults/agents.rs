//! Faults of agents that did not take part in the check.

use crate::model::statistics::Count;

/// The host's agent stopped answering, then came back on the same connection.
#[derive(Clone, Debug)]
pub struct Stalled;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentState {
    /// Enough witnesses pinged the host and got no answer.
    Down,
    AgentStopped,
    ControlFiltered,
    /// Too few witnesses were able to ping the host.
    Unknown,
    Refused(String),
    OtherVersion {
        agent: String,
        coordinator: String,
    },
    Busy,
    Lost(String),
    NotLaunched(String),
}

#[derive(Clone, Debug)]
pub struct LossyPath(pub Count);
