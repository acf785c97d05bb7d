//! Counts how many queries another agent answers.

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{CountReplies, Refusal};
use socket2::Type;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::agent::Agent;
use crate::packet::{self, Header, Kind};
use crate::probes::guards::{check_target, failed};
use crate::run::Run;
use crate::{caps, net};

pub async fn run(agent: &Agent, run: &Run, call: &CountReplies) -> Result<u8, Refusal> {
    check_target(run, call.responder.ip())?;
    if !run.await_budget(call.responder.ip(), ArpCost::Search).await {
        return Err(Refusal::Busy);
    }
    let _sockets = agent.caps.connections.acquire_many(CountReplies::QUERIES.into()).await;
    agent.caps.connects.take(CountReplies::QUERIES.into()).await;
    let ask = async |_| {
        let socket = net::socket_for(call.responder.ip(), Type::DGRAM, None, None)?;
        socket.connect(&call.responder.into())?;
        let (socket, mut bytes) = (UdpSocket::from_std(socket.into())?, [0; Header::BYTES]);
        socket.send(&packet::where_is(0, &[])).await?;
        let heard = timeout(caps::wait(call.wait_ms), socket.recv(&mut bytes)).await;
        Ok(matches!(heard, Ok(Ok(_)))
            && Header::decode(&bytes).is_some_and(|it| it.kind == Kind::HereIs))
    };
    let answers: std::io::Result<Vec<bool>> =
        join_all((0..CountReplies::QUERIES).map(ask)).await.into_iter().collect();
    Ok(answers.map_err(failed)?.into_iter().map(u8::from).sum())
}
