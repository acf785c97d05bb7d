//! Faults in what a job needs besides a working network.
use std::collections::BTreeSet;

use netcheck_proto::calls::{Daemon, DaemonState, Server};

use crate::model::{Environment, Kind, Port};

/// Interfaces that a library would use by default, and that would hang the job.
#[derive(Clone, Debug)]
pub struct BadChoice {
    pub interfaces: Vec<String>,
    pub trap: Trap,
    pub cure: Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trap {
    LeadsNowhere,
    /// Open MPI drops a connection from an address that it did not publish.
    SecondAddress,
}

/// Ports that jobs listen on by default, and that the site's firewall closes.
#[derive(Clone, Debug)]
pub struct ClosedJobPorts {
    pub ports: BTreeSet<Port>,
    pub cure: Environment,
}

/// A connection is made, and a long stream stalls, crawls or arrives changed.
#[derive(Clone, Debug)]
pub struct BrokenStream {
    pub is_corrupt: bool,
}

#[derive(Clone, Debug)]
pub struct NoLoopback;

#[derive(Clone, Debug)]
pub struct ServerOutOfReach {
    pub server: Server,
    /// The server's host answers, but nothing listens.
    pub is_refused: bool,
}

#[derive(Clone, Debug)]
pub struct DaemonDown(pub Daemon, pub DaemonState);

/// Slurm has a node as not responding, and its agent answers. Holds the kind of fault that says why.
#[derive(Clone, Debug)]
pub struct NotResponding(pub Option<Kind>);
