//! Faults of TCP exchanges.

use netcheck_proto::calls::Exchanged;

/// The result of the worst exchange.
#[derive(Clone, Debug)]
pub struct MessageTimeout {
    pub result: Exchanged,
    pub is_blocked: bool,
}

#[derive(Clone, Debug)]
pub struct ProbePortFiltered;

#[derive(Clone, Debug)]
pub struct HostFirewall;

#[derive(Clone, Debug)]
pub struct PathFirewall;
