//! Carries out bursts and storm ramps, one sender at a time, and single ARP requests.

pub mod arp;
mod burst;
mod numbered;
mod ramp;

use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::HostId;

use crate::session::Session;

/// `evidence` and `causes` are what was known before the first broadcast.
pub struct Broadcaster<'a, 's> {
    pub session: &'a mut Session<'s>,
    pub evidence: &'a Evidence<'a>,
    pub causes: &'a Causes,
    /// The last burst's targets that answered neither the broadcast nor the unicast request.
    pub unanswered: Vec<HostId>,
    /// Whether answers on this network come late, once a burst has shown it.
    pub are_answers_late: Option<bool>,
}
