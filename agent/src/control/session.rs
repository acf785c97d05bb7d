//! One coordinator's connection. When it ends, so does all work done for it.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use netcheck_proto::calls::{Begin, Begun, Call, Greeting, Refusal, Request};
use netcheck_proto::identity::{Holder, Role};
use netcheck_proto::{hostlist, transport};
use quinn::{Connection, RecvStream, SendStream};
use tokio::sync::oneshot;

use crate::agent::Agent;
use crate::probes::{self, relay};
use crate::run::Run;
use crate::{host, responder};

struct Session<'a> {
    agent: &'a Agent,
    leader: Holder,
    /// Where the connection comes from.
    peer: IpAddr,
    run: RefCell<Option<Rc<Run>>>,
    /// The run that was asked for last. One that was slow to start must not take its place.
    wanted: Cell<Option<u64>>,
    /// The run of the standing mesh, which goes on during later checks.
    mesh: RefCell<Option<Rc<Run>>>,
}

/// Calls start in the order in which they were made. A lost packet reorders their arrival, and a
/// late call would then end the wrong run, or find its own gone.
struct Turn {
    previous: oneshot::Receiver<()>,
    /// The next call waits until this is dropped.
    own: oneshot::Sender<()>,
}

pub async fn serve(agent: &Agent, connection: Connection, leader: Holder) {
    let peer = connection.remote_address().ip().to_canonical();
    let (run, wanted, mesh) = Default::default();
    let session = Session { agent, leader, peer, run, wanted, mesh };
    let mut calls = FuturesUnordered::new();
    let (_, mut last) = oneshot::channel();
    loop {
        tokio::select! {
            stream = connection.accept_bi() => match stream {
                Ok((send, receive)) => {
                    let (own, next) = oneshot::channel();
                    let turn = Turn { previous: std::mem::replace(&mut last, next), own };
                    calls.push(session.take_call(turn, send, receive));
                }
                Err(_) => return,
            },
            Some(_) = calls.next() => {}
        }
    }
}

impl Session<'_> {
    async fn take_call(
        &self,
        turn: Turn,
        mut send: SendStream,
        mut receive: RecvStream,
    ) -> std::io::Result<()> {
        let frame = transport::read_frame(&mut receive).await;
        let _ = turn.previous.await;
        drop(turn.own);
        let reply = match Request::decode(&frame?) {
            Ok(Request::Relay(call)) => {
                let socket = async { relay::open(self.agent, &*self.run()?, &call).await }.await;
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
                reply = Box::pin(self.perform(request)) => reply.unwrap_or_else(Refusal::encode),
                _ = send.stopped() => return Ok(()),
            },
        };
        transport::write_frame(&mut send, &reply).await
    }

    async fn perform(&self, request: Result<Request, Refusal>) -> Result<Vec<u8>, Refusal> {
        let agent = self.agent;
        let request = match request? {
            Request::Hello(call) => return Ok(call.answer(Ok(self.greeting()))),
            Request::Begin(call) => return Ok(call.answer(self.begin(&call).await)),
            Request::EndRun(call) => {
                self.wanted.take();
                self.run.take();
                return Ok(call.answer(Ok(())));
            }
            Request::TakeInventory(call) => {
                return Ok(call.answer(agent.read_host().await.map(|it| it.inventory)));
            }
            Request::Resolve(call) => {
                return Ok(call.answer(host::names::resolve(&agent.caps, &call).await));
            }
            within_a_run => within_a_run,
        };
        let run = match &request {
            Request::Follow(call) => self.mesh_run(call.token)?,
            _ => self.run()?,
        };
        probes::perform(agent, &run, request, self.peer).await
    }

    fn mesh_run(&self, token: u64) -> Result<Rc<Run>, Refusal> {
        if let Some(run) = self.run.borrow_mut().take_if(|run| run.token == token) {
            self.mesh.replace(Some(run));
        }
        let run = self.mesh.borrow().clone().filter(|run| run.token == token);
        run.ok_or_else(|| Refusal::Failed("that run has ended".into()))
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
            hostname: crate::host::names::hostname(),
            version: env!("CARGO_PKG_VERSION").into(),
            instance: agent.instance,

            probe_port: agent.ports.probe,
            raw_sockets: agent.frames.is_some(),
            arp_per_second: agent.settings.arp_per_second,
            broadcasts_per_second: agent.settings.broadcasts_per_second,
            uptime_ms: Some(
                1000 * rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec as u64,
            ),
            running_ms: Some(agent.started.elapsed().as_millis() as u64),
        }
    }

    async fn begin(&self, call: &Begin) -> Result<Begun, Refusal> {
        // A repeated `Begin` keeps its run: a fresh one would close the port that peers have
        // been told to try.
        self.run.borrow_mut().take_if(|run| run.token != call.token);
        self.wanted.set(Some(call.token));
        may_lead(&self.leader, &call.nodes)?;
        let run = match self.agent.runs.get(call.token) {
            Some(run) => run,
            None => self.start_run(call).await?,
        };
        if self.wanted.get() != Some(call.token) {
            return Err(Refusal::Failed("that run has ended".into()));
        }
        // One coordinator may reach an agent twice, under two names or over two paths, and so join
        // its own run. No other certificate may.
        if run.leader.serial != self.leader.serial {
            return Err(Refusal::Forbidden("the token is another run's".into()));
        }
        let clock = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (listener_port, job_ports) =
            run.listeners.get().map(|it| (it.srun, it.job)).unwrap_or_default();
        let (inventory, is_abridged) = call.abridge(run.inventory.clone());
        let begun = Begun {
            inventory,
            is_abridged,
            clock_ms: clock.as_millis() as u64,
            listener_port,
            job_ports,
        };
        self.run.replace(Some(run));
        Ok(begun)
    }

    async fn start_run(&self, call: &Begin) -> Result<Rc<Run>, Refusal> {
        let Agent { runs, settings, responder, .. } = self.agent;
        let admit = || if runs.has_room_for(&self.leader) { Ok(()) } else { Err(Refusal::Busy) };
        admit()?;
        let host = self.agent.read_host().await?;
        // Other calls were served while the host was read, and may have started this run.
        if let Some(run) = runs.get(call.token) {
            return Ok(run);
        }
        admit()?;
        let flows = runs.flows();
        let run = runs.insert(Run {
            token: call.token,
            leader: self.leader.clone(),
            inventory: host.inventory,

            other_hosts: host.gateways.into_iter().chain([self.peer]).collect(),
            cache: host
                .neighbours
                .into_iter()
                .map(|entry| ((entry.interface, entry.address), entry))
                .collect(),
            cluster_networks: settings.cluster_networks.clone(),
            earlier_overruns: (responder.overruns(), flows.overruns()),
            flows,
            frames: self.agent.frames.clone(),
            next_hops: Default::default(),
            switch_ports: self.agent.switch_ports.clone(),
            booked: Default::default(),
            ledger: Default::default(),
            echoed: Default::default(),
            arrivals: Default::default(),
            listeners: Default::default(),
            crowded: Default::default(),
            probe_state: Default::default(),
        });
        run.book_dial(self.peer);
        let vrfs: Vec<_> = run.vrfs().collect();
        responder.serve_vrfs(&vrfs);
        run.listeners
            .get_or_init(|| responder::tcp::listen_like_a_job(call.listen_ports, &vrfs, runs));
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
