//! Asks the kernel how it would route traffic to a peer. Nothing is sent.

use std::net::IpAddr;

use netcheck_proto::calls::{AskRoutes, Refusal, Routing, Source};
use netcheck_proto::limits;

use crate::run::Run;
use crate::{caps, host};

pub fn run(run: &Run, call: &AskRoutes) -> Result<Vec<Option<Routing>>, Refusal> {
    caps::at_most(call.0.len(), limits::PINGS_PER_CALL, "routes")?;
    // In a VRF the answer would come from the wrong table.
    let ask = |(source, peer): &(Source, IpAddr)| {
        host::netlink::routing(source, *peer).ok().filter(|_| run.vrf_of(source).is_none())
    };
    Ok(call.0.iter().map(ask).collect())
}
