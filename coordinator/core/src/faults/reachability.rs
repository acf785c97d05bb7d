//! Faults of hosts and paths that are silent.

#[derive(Clone, Debug)]
pub enum NodeDown {
    /// One machine, under one name or several.
    Host,
    /// Its agent took part at first.
    Midway,
    Several,
    Rack,
}

#[derive(Clone, Debug)]
pub struct Unreachable;
