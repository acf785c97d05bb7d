//! Faults of agents that take no part.

use crate::model::statistics::Count;

/// Its agent stopped answering, and came back on the same connection.
#[derive(Clone, Debug)]
pub struct Stalled;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentState {
    /// Enough witnesses found nothing there.
    Down,
    AgentStopped,
    ControlFiltered,
    /// Nobody was able to look.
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
