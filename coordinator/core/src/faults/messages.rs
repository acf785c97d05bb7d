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
pub struct HostFirewall(pub std::collections::BTreeSet<crate::model::Port>);

#[derive(Clone, Debug)]
pub struct PathFirewall(pub std::collections::BTreeSet<crate::model::Port>);
