//! Faults of hosts and paths that are silent.

#[derive(Clone, Debug)]
pub enum NodeDown {
    /// One machine, under one name or several.
    Host,
    /// The host's agent took part at first, then went silent.
    Midway,
    Several,
    Rack,
}

#[derive(Clone, Debug)]
pub struct Unreachable;
