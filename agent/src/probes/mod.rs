//! One module for each kind of traffic that the agent sends on command.

mod arp_burst;
mod broadcast;
mod count_replies;
mod counters;
mod exchange;
mod fill;
mod guards;

mod latency;
mod locate;
mod mesh;
mod neighbours;
mod ping;
mod ports;
mod rdma;
pub mod relay;
mod routes;
mod services;

use std::net::IpAddr;

use netcheck_proto::calls::{Call, Refusal, Request};

use crate::agent::Agent;
use crate::run::Run;

/// Carries out a call that belongs to a run. `leader` is the address that the call came from.
pub async fn perform(
    agent: &Agent,
    run: &Run,
    request: Request,
    leader: IpAddr,
) -> Result<Vec<u8>, Refusal> {
    Ok(match request {
        Request::CheckNeighbours(call) => call.answer(Ok(neighbours::check(run, &call))),
        Request::BookArp(call) => call.answer(neighbours::book(run, &call)),
        Request::HoldBursts(call) => call.answer(neighbours::hold_bursts(agent, run, &call)),
        Request::Probe(call) => call.answer(latency::run(agent, run, &call).await),
        Request::CountEchoes(call) => call.answer(latency::count_echoes(agent, run, &call)),
        Request::CountArrivals(call) => call.answer(latency::count_arrivals(agent, run, &call)),
        Request::ListFlows(call) => call.answer(Ok(latency::list_flows(run, &call))),
        Request::Follow(call) => call.answer(mesh::follow(agent, run, &call).await),
        Request::Ping(call) => call.answer(ping::run(agent, run, &call).await),
        Request::CountReplies(call) => call.answer(count_replies::run(agent, run, &call).await),
        Request::Locate(call) => call.answer(locate::run(agent, run, &call).await),
        Request::ArpBurst(call) => call.answer(arp_burst::run(agent, run, &call).await),
        Request::Broadcast(call) => call.answer(broadcast::run(agent, run, &call).await),
        Request::Exchange(call) => call.answer(exchange::run(agent, run, &call).await),
        Request::TryPorts(call) => call.answer(ports::run(agent, run, &call, leader).await),
        Request::TryServices(call) => call.answer(services::run(agent, run, &call).await),
        Request::ReadCounters(call) => call.answer(counters::read(agent, run, &call).await),
        Request::AskRoutes(call) => call.answer(routes::run(run, &call)),
        Request::ListRdma(call) => call.answer(rdma::list(agent, run).await),
        Request::OpenRdma(call) => call.answer(rdma::open(agent, run, call.clone()).await),
        Request::SendDatagrams(call) => call.answer(rdma::send(agent, run, call.clone()).await),
        Request::CountDatagrams(call) => call.answer(rdma::count(run, call.clone()).await),
        Request::MakeLinks(call) => call.answer(rdma::make_links(agent, run, call.clone()).await),
        Request::ConnectLinks(call) => call.answer(rdma::connect(run, call.clone()).await),
        Request::WriteLinks(call) => call.answer(rdma::write(agent, run, call.clone()).await),
        Request::FillLink(call) => call.answer(rdma::fill(agent, run, call.clone()).await),
        Request::FillTcp(call) => call.answer(fill::run(agent, run, &call).await),
        Request::Hello(_)
        | Request::Begin(_)
        | Request::EndRun(_)
        | Request::TakeInventory(_)
        | Request::Resolve(_)
        | Request::Relay(_) => return Err(Refusal::Failed("that call is no probe".into())),
    })
}
