//! One coordinator's connection. When it ends, so does all work done for it.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use netcheck_proto::calls::{
    AddedRequest, Begin, Begun, Call, Greeting, Joined, Refusal, Request, Source, Tally,
};
use netcheck_proto::identity::{Holder, Role};
use netcheck_proto::{hostlist, limits, transport};
use quinn::{Connection, RecvStream, SendStream};

use crate::probes::{
    arp_burst, broadcast, exchange, fill, hail, introduce, latency, locate, ping, ports, rdma,
    relay,
};
use crate::run::Run;
use crate::{Agent, caps, host, responder};

struct Session<'a> {
    agent: &'a Agent,
    leader: Holder,
    /// Where the connection comes from.
    peer: IpAddr,
    run: RefCell<Option<Rc<Run>>>,
}

pub async fn serve(agent: &Agent, connection: Connection, leader: Holder) {
    let peer = connection.remote_address().ip().to_canonical();
    let session = Session { agent, leader, peer, run: RefCell::new(None) };
    let mut calls = FuturesUnordered::new();
    loop {
        tokio::select! {
            stream = connection.accept_bi() => match stream {
                Ok((send, receive)) => calls.push(session.take_call(send, receive)),
                Err(_) => return,
            },
            Some(_) = calls.next() => {}
        }
    }
}

impl Session<'_> {
    async fn take_call(
        &self,
        mut send: SendStream,
        mut receive: RecvStream,
    ) -> std::io::Result<()> {
        let bytes = transport::read_frame(&mut receive).await?;
        let reply = match Request::decode(&bytes) {
            Ok(Request::Relay(call)) => {
                let socket = self.run().and_then(|run| relay::open(self.agent, &run, &call));
                transport::write_frame(
                    &mut send,
                    &call.answer(socket.as_ref().map(drop).map_err(Clone::clone)),
                )
                .await?;
                let socket = socket.map_err(std::io::Error::other)?;
                let is_prolog_grade = self.leader.role != Role::Operator;
                let pace =
                    async |bytes| self.agent.caps.take_for_probe(bytes, is_prolog_grade).await;
                return transport::pump(socket, send, receive, pace).await;
            }
            // A coordinator that gives up on a call stops its probes too.
            request => tokio::select! {
                biased;
                reply = Box::pin(self.perform(request, &bytes)) => reply.unwrap_or_else(Refusal::encode),
                _ = send.stopped() => return Ok(()),
            },
        };
        transport::write_frame(&mut send, &reply).await
    }

    async fn perform(
        &self,
        request: Result<Request, Refusal>,
        bytes: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let agent = self.agent;
        if request == Err(Refusal::Unsupported) {
            return self.perform_added(AddedRequest::decode(bytes)?).await;
        }
        Ok(match request? {
            Request::Hello(call) => call.answer(Ok(self.greeting())),
            Request::Begin(call) => call.answer(self.begin(&call).await),
            Request::End(call) => {
                self.run.take();
                call.answer(Ok(()))
            }
            Request::TakeInventory(call) => call
                .answer(host::inventory::take(&agent.settings.sysfs).await.map(|it| it.inventory)),
            Request::Resolve(call) => call.answer(host::names::resolve(&agent.caps, &call).await),
            Request::Introduce(call) => call.answer(introduce::run(agent, &*self.run()?, &call)),
            Request::Probe(call) => call.answer(latency::run(agent, &*self.run()?, &call).await),
            Request::CountEchoes(call) => {
                call.answer(latency::count(&*self.run()?, distinct(&call.ids)))
            }
            Request::CountArrivals(call) => {
                let run = self.run()?;
                caps::at_most(call.ids.len(), limits::PROBES_PER_CALL, "trains")?;
                agent.responder.catch_up();
                let trains = distinct(&call.ids).map(|id| run.arrivals.borrow().of(id)).collect();
                call.answer(Ok(Tally {
                    trains,
                    overruns: agent.responder.overruns().wrapping_sub(run.earlier_overruns.0),
                }))
            }
            Request::Knock(call) => call.answer(ping::run(agent, &*self.run()?, &call, None).await),
            Request::Locate(call) => call.answer(locate::run(agent, &*self.run()?, &call).await),
            Request::ArpBurst(call) => call
                .answer(arp_burst::run(agent, &*self.run()?, &call, 0).await.map(|it| it.answers)),
            Request::Broadcast(call) => {
                call.answer(broadcast::run(agent, &*self.run()?, &call).await)
            }
            Request::Exchange(call) => {
                call.answer(exchange::run(agent, &*self.run()?, &call).await)
            }
            Request::Relay(_) => return Err(Refusal::Unsupported),
        })
    }

    async fn perform_added(&self, request: AddedRequest) -> Result<Vec<u8>, Refusal> {
        let agent = self.agent;
        Ok(match request {
            AddedRequest::Join(call) => {
                let begun = self.begin(&call.0).await?;
                call.answer(Ok(Joined { begun, description: self.run()?.description.clone() }))
            }
            AddedRequest::PingSlurmd(call) => {
                call.answer(ping::run(agent, &*self.run()?, &call.ping, Some(call.port)).await)
            }
            AddedRequest::PatientBurst(call) => {
                call.answer(arp_burst::run(agent, &*self.run()?, &call.burst, call.extra_ms).await)
            }
            AddedRequest::Hail(call) => call.answer(hail::run(agent, &*self.run()?, &call).await),
            AddedRequest::TryPorts(call) => {
                call.answer(ports::run(agent, &*self.run()?, &call, self.peer).await)
            }
            AddedRequest::AskRoutes(call) => {
                let run = self.run()?;
                caps::at_most(call.0.len(), limits::PINGS_PER_CALL, "routes")?;
                // In a VRF the answer would come from the wrong table.
                let ask = |(source, peer): &(Source, IpAddr)| {
                    host::netlink::routing(source, *peer)
                        .ok()
                        .filter(|_| run.vrf_of(source).is_none())
                };
                call.answer(Ok(call.0.iter().map(ask).collect()))
            }
            AddedRequest::ListRdma(call) => call.answer(
                host::sysfs::rdma_tables(
                    agent.settings.sysfs.clone(),
                    self.run()?.inventory.rdma_ports.clone(),
                )
                .await,
            ),
            AddedRequest::OpenRdma(call) => {
                call.answer(rdma::open(agent, &*self.run()?, call.clone()).await)
            }
            AddedRequest::SendDatagrams(call) => {
                call.answer(rdma::send(agent, &*self.run()?, call.clone()).await)
            }
            AddedRequest::CountDatagrams(call) => {
                call.answer(rdma::count(&*self.run()?, call.clone()).await)
            }
            AddedRequest::MakeLinks(call) => {
                call.answer(rdma::make_links(agent, &*self.run()?, call.clone()).await)
            }
            AddedRequest::ConnectLinks(call) => {
                call.answer(rdma::connect(&*self.run()?, call.clone()).await)
            }
            AddedRequest::WriteLinks(call) => {
                call.answer(rdma::write(agent, &*self.run()?, call.clone()).await)
            }
            AddedRequest::FillLink(call) => {
                call.answer(rdma::fill(agent, &*self.run()?, call.clone()).await)
            }
            AddedRequest::ListFlows(call) => {
                let run = self.run()?;
                call.answer(Ok(run.flows.ports(run.vrf_of(&call.0), call.0.address.is_ipv6())))
            }
            AddedRequest::FillTcp(call) => {
                call.answer(fill::run(agent, &*self.run()?, &call).await)
            }
            _ => return Err(Refusal::Unsupported),
        })
    }

    fn run(&self) -> Result<Rc<Run>, Refusal> {
        self.run
            .borrow()
            .clone()
            .ok_or_else(|| Refusal::Failed("no run has begun on this connection".into()))
    }

    fn greeting(&self) -> Greeting {
        let agent = self.agent;
        Greeting {
            name: agent.name.clone(),
            hostname: crate::hostname(),
            version: env!("CARGO_PKG_VERSION").into(),
            instance: agent.instance,
            calls: [Request::NUMBERS, AddedRequest::NUMBERS].concat(),
            probe_port: agent.ports.probe,
            raw_sockets: agent.arp.is_some(),
            arp_per_second: agent.settings.arp_per_second,
            broadcasts_per_second: agent.settings.broadcasts_per_second,
        }
    }

    async fn begin(&self, call: &Begin) -> Result<Begun, Refusal> {
        // Starting the same run afresh would close the port that its peers have been told to try.
        self.run.borrow_mut().take_if(|run| run.token != call.token);
        may_lead(&self.leader, &call.nodes)?;
        let run = match self.agent.runs.get(call.token) {
            Some(run) => run,
            None => self.start_run(call).await?,
        };
        // One coordinator may reach an agent twice: under two names, or by two ways.
        if run.leader.serial != self.leader.serial {
            return Err(Refusal::Forbidden("the token is another run's".into()));
        }
        let clock = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let listener_port = run.listener.get().map(|(port, _)| *port);
        let begun = Begun {
            inventory: run.inventory.clone(),
            clock_ms: clock.as_millis() as u64,
            listener_port,
        };
        self.run.replace(Some(run));
        Ok(begun)
    }

    async fn start_run(&self, call: &Begin) -> Result<Rc<Run>, Refusal> {
        let Agent { runs, settings, responder, .. } = self.agent;
        let admit = || if runs.has_room_for(&self.leader) { Ok(()) } else { Err(Refusal::Busy) };
        admit()?;
        let mut host = host::inventory::take(&settings.sysfs).await?;
        host.description.last_hour = self.agent.mishaps.sum_up(&host);
        host.description.cables = self.agent.cables.of(&host.inventory.interfaces);
        // Other calls were served meanwhile.
        if let Some(run) = runs.get(call.token) {
            return Ok(run);
        }
        admit()?;
        let flows = runs.flows();
        let run = runs.insert(Run {
            token: call.token,
            leader: self.leader.clone(),
            inventory: host.inventory,
            description: host.description,
            landmarks: host.gateways.into_iter().chain([self.peer]).collect(),
            cache: host
                .neighbours
                .into_iter()
                .map(|entry| ((entry.interface, entry.address), entry))
                .collect(),
            cluster_networks: settings.cluster_networks.clone(),
            earlier_overruns: (responder.overruns(), flows.overruns()),
            flows,
            ledger: Default::default(),
            echoed: Default::default(),
            arrivals: Default::default(),
            listener: Default::default(),
            crowded: Default::default(),
            rdma: Default::default(),
        });
        let vrfs: Vec<_> = run.vrfs().collect();
        responder.serve_vrfs(&vrfs);
        if let Some(listener) = responder::tcp::listen_like_srun(call.listen_ports, &vrfs, runs) {
            run.listener.get_or_init(|| listener);
        }
        Ok(run)
    }
}

/// A node may lead only a run that includes itself. A shared certificate names no node to look for.
fn may_lead(leader: &Holder, nodes: &str) -> Result<(), Refusal> {
    if leader.role == Role::Node
        && !hostlist::expand(nodes).is_ok_and(|nodes| nodes.contains(&leader.name))
    {
        return Err(Refusal::Forbidden(format!(
            "{} may lead only a run that includes itself",
            leader.name
        )));
    }
    Ok(())
}

fn distinct(ids: &[u32]) -> impl Iterator<Item = u32> {
    ids.iter().copied().collect::<std::collections::BTreeSet<_>>().into_iter()
}
