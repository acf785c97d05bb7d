//! RDMA probes. A verbs call can block for seconds in a driver, so each run makes its calls on a
//! thread of its own. The thread ends with the run, and frees its queue pairs and memory.

mod datagrams;
mod link;
mod ports;

use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use netcheck_proto::calls::{
    ConnectLinks, CountDatagrams, DatagramCount, FillLink, MakeLinks, Obstacle, OpenRdma, Opened,
    PortTables, Refusal, RemoteBuffer, SendDatagrams, Throughput, WriteLinks, Written,
};
use netcheck_proto::limits::{PROBES_PER_CALL, RDMA_ENDS, RDMA_LINKS};
use ports::{Ports, Signals};
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::oneshot;

use super::fill;
use crate::agent::Agent;
use crate::caps;
use crate::probes::guards::{check_target, failed};
use crate::run::Run;

/// LIDs from this one up are multicast groups.
const UNICAST_LIDS: u16 = 0xc000;
/// Queue pairs 0 and 1 are reserved for managing the fabric.
const FIRST_QUEUE_PAIR: u32 = 2;

type Work = Box<dyn FnOnce(&mut Ports) + Send>;

pub struct Worker {
    queue: mpsc::Sender<Work>,
    signals: Arc<Signals>,
}

impl Worker {
    fn start(agent: &Agent, run: &Run) -> Result<Self, Refusal> {
        let turn = agent.caps.claim_rdma(run.is_prolog_grade())?;
        let bell = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC)
            .map_err(|error| failed(error.into()))?;
        let signals = Arc::new(Signals { bell, has_ended: false.into() });
        let ((queue, work), shared, token) = (mpsc::channel::<Work>(), signals.clone(), run.token);
        let serve = move || {
            let (_turn, mut ports) = (turn, Ports::new(shared, token));
            while !ports.has_ended() {
                match work.try_recv() {
                    Ok(work) => work(&mut ports),
                    Err(_) => drop(ports.serve(Instant::now() + Duration::from_secs(1))),
                }
            }
        };
        std::thread::Builder::new().name("rdma".into()).spawn(serve).map_err(failed)?;
        Ok(Self { queue, signals })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.signals.has_ended.store(true, Ordering::Relaxed);
        self.signals.ring();
    }
}

async fn on_ports<T: Send + 'static>(
    run: &Run,
    work: impl FnOnce(&mut Ports) -> T + Send + 'static,
) -> Result<T, Refusal> {
    let closed = || Refusal::Failed("no RDMA port is open".into());
    let (worker, (answer, answered)) =
        (run.state::<Worker>().ok_or_else(closed)?, oneshot::channel());
    let unless_given_up = move |ports: &mut Ports| {
        if !answer.is_closed() {
            let _ = answer.send(work(ports));
        }
    };
    worker.queue.send(Box::new(unless_given_up)).map_err(|_| closed())?;
    worker.signals.ring();
    answered.await.map_err(|_| closed())
}

/// Refuses a peer that the run may not target. RoCE goes wherever IP does, so a GID is checked as
/// an IP address. A LID cannot leave its fabric, so any unicast LID is allowed.
fn check_peer(run: &Run, gid: Ipv6Addr, lid: u16, queue_pair: u32) -> Result<(), Refusal> {
    if lid >= UNICAST_LIDS || queue_pair < FIRST_QUEUE_PAIR {
        return Err(Refusal::Forbidden("that is no agent's RDMA address".into()));
    }
    if gid.is_unspecified() || lid != 0 {
        Ok(())
    } else {
        check_target(run, IpAddr::V6(gid).to_canonical())
    }
}

pub async fn open(
    agent: &Agent,
    run: &Run,
    call: OpenRdma,
) -> Result<Vec<Result<Opened, Obstacle>>, Refusal> {
    caps::at_most(call.ends.len(), RDMA_ENDS, "RDMA ports")?;
    if run.state::<Worker>().is_none() {
        run.keep(Worker::start(agent, run)?);
    }
    on_ports(run, move |ports| ports.open(&call)).await
}

pub async fn send(
    agent: &Agent,
    run: &Run,
    call: SendDatagrams,
) -> Result<Vec<DatagramCount>, Refusal> {
    let probes = call.batches.iter().map(|batch| usize::from(batch.count).max(1)).sum();
    caps::at_most(probes, PROBES_PER_CALL, "datagrams")?;
    call.batches
        .iter()
        .try_for_each(|it| check_peer(run, it.peer.gid, it.peer.lid, it.peer.queue_pair))?;
    agent.caps.take_probes(probes, run.is_prolog_grade()).await;
    on_ports(run, move |ports| ports.send(&call.batches, caps::wait(call.wait_ms))).await
}

pub async fn count(run: &Run, call: CountDatagrams) -> Result<Vec<DatagramCount>, Refusal> {
    caps::at_most(call.0.len(), PROBES_PER_CALL, "batches")?;
    on_ports(run, move |ports| ports.count(&call.0)).await
}

pub async fn make_links(
    agent: &Agent,
    run: &Run,
    call: MakeLinks,
) -> Result<Vec<Option<RemoteBuffer>>, Refusal> {
    caps::at_most(call.0.len(), RDMA_LINKS, "RDMA connections")?;
    agent.caps.connects.take(call.0.len()).await;
    on_ports(run, move |ports| ports.make_links(&call.0)).await
}

pub async fn connect(run: &Run, call: ConnectLinks) -> Result<Vec<bool>, Refusal> {
    caps::at_most(call.0.len(), RDMA_LINKS, "RDMA connections")?;
    call.0.iter().try_for_each(|it| match it.dial {
        Some(_) => check_target(run, it.gid.to_canonical()),
        None => check_peer(run, it.gid, it.lid, it.scratch.queue_pair),
    })?;
    on_ports(run, move |ports| ports.connect(&call.0)).await
}

pub async fn write(agent: &Agent, run: &Run, call: WriteLinks) -> Result<Vec<Written>, Refusal> {
    caps::at_most(call.links.len(), RDMA_LINKS, "RDMA connections")?;
    // A write and its read are as large as a dozen full-size probes.
    agent.caps.take_probes(12 * call.links.len(), run.is_prolog_grade()).await;
    on_ports(run, move |ports| ports.write(&call.links, caps::wait(call.wait_ms))).await
}

pub async fn fill(agent: &Agent, run: &Run, call: FillLink) -> Result<Option<Throughput>, Refusal> {
    let (_turn, length) = fill::admit(agent, run, call.millis)?;
    on_ports(run, move |ports| ports.fill(call.link, length)).await
}

pub async fn list(agent: &Agent, run: &Run) -> Result<Vec<PortTables>, Refusal> {
    crate::host::sysfs::rdma_tables(agent.settings.sysfs.clone(), run.inventory.rdma_ports.clone())
        .await
}
