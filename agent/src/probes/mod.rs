//! One module for each kind of traffic that the agent sends on command.

pub mod arp_burst;
pub mod broadcast;
pub mod exchange;
pub mod introduce;
pub mod knock;
pub mod latency;
pub mod locate;
pub mod relay;

use netcheck_proto::calls::Refusal;
use netcheck_proto::limits;

use crate::run::Run;

fn failed(error: std::io::Error) -> Refusal {
    Refusal::Failed(error.to_string())
}

fn check_burst_size(run: &Run, frames: usize) -> Result<(), Refusal> {
    let limit =
        if run.is_prolog_grade() { limits::PROLOG_BURST_FRAMES } else { limits::BURST_FRAMES };
    crate::caps::at_most(frames, limit, "frames in a burst")
}

fn check_target(run: &Run, address: std::net::IpAddr) -> Result<(), Refusal> {
    if run.may_target(address) {
        Ok(())
    } else {
        Err(Refusal::Forbidden(format!("{address} is outside the cluster")))
    }
}
