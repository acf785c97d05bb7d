//! The far end of the TCP probes: checks and acknowledges a message, or takes in a
//! bandwidth stream.

use std::collections::VecDeque;
use std::io;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Duration;

use netcheck_proto::calls::JobPorts;
use netcheck_proto::{limits, transport};
use rustix::net::{RecvFlags, recv};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::packet::{Header, Kind, PATTERN};
use crate::run::Runs;
use crate::task::Task;

/// Clients held at once. The oldest makes way for a new one, so idle clients shut nobody out.
pub const PROBE_PORT_CLIENTS: usize = 256;
const RUN_PORT_CLIENTS: usize = 32;
/// Open MPI's ranks take these in order.
const LOW_PORTS: std::ops::Range<u16> = 1024..1536;
/// A client sends its header as soon as it has connected.
const HEADER_WAIT: Duration = Duration::from_secs(10);

pub fn listen(vrf: Option<NonZeroU32>, port: u16) -> io::Result<TcpListener> {
    let socket = transport::bind_in(vrf, socket2::Type::STREAM, port)?;
    socket.listen(4096)?;
    TcpListener::from_std(socket.into())
}

/// A run's listeners, which close with it.
pub struct Listeners {
    pub srun: Option<u16>,
    pub job: JobPorts,
    tasks: std::cell::Cell<Vec<Task>>,
}

impl Listeners {
    pub fn close(&self) {
        self.tasks.take();
    }
}

/// Listens where srun would, on a free port of `range` or on an ephemeral one, and where MPI would.
pub fn listen_like_a_job(
    range: Option<(u16, u16)>,
    vrfs: &[NonZeroU32],
    runs: &Rc<Runs>,
) -> Listeners {
    let mut tasks = Vec::new();
    let mut open = |ports: &mut dyn Iterator<Item = u16>| {
        let listener = ports.filter_map(|port| listen(None, port).ok()).next()?;
        let port = listener.local_addr().ok()?.port();
        // With tcp_l3mdev_accept set, binding in a VRF fails, and the first listener serves all VRFs.
        let others = vrfs.iter().filter_map(|vrf| listen(Some(*vrf), port).ok());
        tasks.extend(
            [listener]
                .into_iter()
                .chain(others)
                .map(|it| Task::spawn(serve(it, runs.clone(), RUN_PORT_CLIENTS))),
        );
        Some(port)
    };
    let (low, high) = range.unwrap_or((0, 0));
    let srun = open(&mut (0..32).map(|_| fastrand::u16(low..=high.max(low))));
    let mut low_ports = LOW_PORTS;
    let job =
        JobPorts { low: open(&mut low_ports), ephemeral: open(&mut range.map(|_| 0).into_iter()) };
    Listeners { srun, job, tasks: tasks.into() }
}

pub async fn serve(listener: TcpListener, runs: Rc<Runs>, most_clients: usize) {
    let mut clients = VecDeque::<Task>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: give some back rather than spin.
            clients.pop_front();
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        if runs.is_idle() {
            continue;
        }
        clients.retain(|client| !client.0.is_finished());
        if clients.len() >= most_clients {
            clients.pop_front();
        }
        let runs = runs.clone();
        clients.push_back(Task::spawn(async move {
            // The client records any failure.
            let _ = timeout(limits::WAIT, acknowledge(stream, &runs)).await;
        }));
        // Let the client be served before another can displace it.
        tokio::task::yield_now().await;
    }
}

async fn acknowledge(mut stream: TcpStream, runs: &Runs) -> io::Result<()> {
    let mut start = [0; Header::BYTES];
    timeout(HEADER_WAIT, stream.read_exact(&mut start)).await??;
    let header = Header::decode(&start).ok_or(io::ErrorKind::InvalidData)?;
    match (header.kind, runs.get(header.token).map(|run| run.is_prolog_grade())) {
        (Kind::Message, Some(_)) if header.id <= limits::MESSAGE_BYTES => {}
        (Kind::Bulk, Some(false)) => return discard(stream.into_std()?),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    }
    let (mut left, mut piece, mut is_intact) = (header.id as usize, vec![0; PATTERN.len()], true);
    while left > 0 {
        let length = left.min(PATTERN.len());
        stream.read_exact(&mut piece[..length]).await?;
        is_intact &= piece[..length] == PATTERN[..length];
        left -= length;
    }
    stream.write_all(&Header { number: (!is_intact).into(), ..header }.encode()).await
}

/// Reads a bandwidth stream on a thread of its own, for no longer than one may last.
fn discard(stream: std::net::TcpStream) -> io::Result<()> {
    static STREAMS: Semaphore = Semaphore::const_new(2 * limits::FILL_STREAMS as usize);
    let turn = STREAMS.try_acquire().map_err(io::Error::other)?;
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(limits::FILL))?;
    let read = move || {
        let (_turn, started, mut buffer) = (turn, std::time::Instant::now(), vec![0u8; 1 << 18]);
        // With TRUNC the kernel drops the bytes without copying them.
        while started.elapsed() < 2 * limits::FILL
            && matches!(
                recv(&stream, &mut buffer[..], RecvFlags::TRUNC),
                Ok((_, 1..)) | Err(rustix::io::Errno::INTR)
            )
        {}
    };
    std::thread::Builder::new().spawn(read).map(drop)
}
