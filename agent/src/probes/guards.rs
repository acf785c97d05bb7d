//! Checks that several probes make before they send.

use netcheck_proto::calls::Refusal;
use netcheck_proto::limits;

use crate::Agent;
use crate::run::Run;

pub fn failed(error: std::io::Error) -> Refusal {
    Refusal::Failed(error.to_string())
}

/// Refuses a burst that is more than the leader of the run may ask for.
pub fn admit_burst(agent: &Agent, run: &Run, frames: usize) -> Result<(), Refusal> {
    let limit =
        if run.is_prolog_grade() { limits::PROLOG_BURST_FRAMES } else { limits::BURST_FRAMES };
    crate::caps::at_most(frames, limit, "frames in a burst")?;
    let has_room = !run.is_prolog_grade()
        || agent.caps.prolog_broadcasts.try_take(frames, std::time::Instant::now());
    if has_room { Ok(()) } else { Err(Refusal::Busy) }
}

pub fn check_target(run: &Run, address: std::net::IpAddr) -> Result<(), Refusal> {
    if run.may_target(address) {
        Ok(())
    } else {
        Err(Refusal::Forbidden(format!("{address} is outside the cluster")))
    }
}
