//! The far end of a tunnel from a coordinator to an agent that it cannot reach itself.

use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{Refusal, Relay};
use socket2::Type;
use tokio::net::UdpSocket;

use crate::agent::Agent;
use crate::net;
use crate::probes::guards::{check_target, failed};
use crate::run::Run;

pub async fn open(agent: &Agent, run: &Run, call: &Relay) -> Result<UdpSocket, Refusal> {
    check_target(run, call.control.ip())?;
    if run.is_prolog_grade() && call.control.port() != agent.ports.control {
        return Err(Refusal::Forbidden("a node may relay only to the control port".into()));
    }
    // A rack behind one relay takes several seconds of the budget.
    while !run.await_budget(call.control.ip(), ArpCost::Dial).await {}
    let socket = net::socket_for(call.control.ip(), Type::DGRAM, None, None).map_err(failed)?;
    socket.connect(&call.control.into()).map_err(failed)?;
    UdpSocket::from_std(socket.into()).map_err(failed)
}
