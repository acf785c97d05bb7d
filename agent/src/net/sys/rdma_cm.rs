//! Safe handles over librdmacm. An iWARP queue pair can be connected in no other manner.

use std::ffi::c_int;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::os::unix::thread::JoinHandleExt;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Once};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use netcheck_proto::calls::Obstacle;
use socket2::SockAddr;
use tokio::sync::Semaphore;

use super::abi::*;
use super::verbs::obstacle;

const BACKLOG: c_int = 32;
/// Connections that are being made at once, over all runs. The unit allows 64 threads.
const DIALLERS: usize = 24;
const RESOLVING_MS: c_int = 1000;
/// Ignored by default, so that a stray one harms nothing.
const INTERRUPT: c_int = libc::SIGURG;

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// One end of a connection, or a listener. Dropping it closes that.
pub struct Id(Opaque, &'static ConnectionManager);

// SAFETY: librdmacm's ids belong to no thread.
unsafe impl Send for Id {}

impl Id {
    /// Without a channel, each call on the id waits for its outcome.
    fn new(library: &'static ConnectionManager, channel: *mut EventChannel) -> io::Result<Self> {
        let mut id = null_mut();
        // SAFETY: the channel is null or alive.
        checked(unsafe { (library.create_id)(channel, &mut id, null_mut(), RDMA_PS_TCP) })?;
        Ok(Self(id, library))
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the id is alive, and each of its events was acknowledged as it was read.
        unsafe { (self.1.destroy_id)(self.0) };
    }
}

fn parameters(queue_pair: u32, greeting: &[u8]) -> ConnParam {
    ConnParam {
        private_data: greeting.as_ptr(),
        private_data_len: greeting.len() as u8,
        responder_resources: 1,
        initiator_depth: 1,
        qp_num: queue_pair,
        ..Default::default()
    }
}

struct Events(NonNull<EventChannel>, &'static ConnectionManager);

impl Drop for Events {
    fn drop(&mut self) {
        // SAFETY: every id of the channel keeps it alive, and is dropped first.
        unsafe { (self.1.destroy_event_channel)(self.0.as_ptr()) }
    }
}

pub struct Listener {
    id: Id,
    events: Rc<Events>,
    pub address: IpAddr,
}

/// A peer's request for a connection. Dropping it refuses or ends the connection.
pub struct Request {
    id: Id,
    _events: Rc<Events>,
    pub greeting: Vec<u8>,
}

impl Listener {
    pub fn open(address: IpAddr) -> Result<Self, Obstacle> {
        let library = connection_manager().ok_or(Obstacle::NoConnectionManager)?;
        // SAFETY: it takes nothing.
        let channel = NonNull::new(unsafe { (library.create_event_channel)() });
        let events = Rc::new(Events(channel.ok_or(Obstacle::NoConnectionManager)?, library));
        let listen = || {
            let listener = Self { id: Id::new(library, events.0.as_ptr())?, events, address };
            rustix::io::ioctl_fionbio(listener.events(), true)?;
            let own = SockAddr::from(SocketAddr::new(address, 0));
            // SAFETY: the id is alive, and the address is only read.
            unsafe {
                checked((library.bind_addr)(listener.id.0, own.as_ptr().cast()))?;
                checked((library.listen)(listener.id.0, BACKLOG))?;
            }
            Ok(listener)
        };
        listen().map_err(obstacle)
    }

    pub fn port(&self) -> u16 {
        // SAFETY: the id is alive.
        u16::from_be(unsafe { (self.id.1.get_src_port)(self.id.0) })
    }

    /// Readable once there may be a request.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw(self.events.0.as_ref().fd) }
    }

    pub fn requests(&self) -> Vec<Request> {
        let (library, mut event, mut all) = (self.id.1, null_mut(), Vec::new());
        // SAFETY: an event and its private data live until it is acknowledged. A request's id is
        // new, and ours to destroy.
        unsafe {
            while (library.get_cm_event)(self.events.0.as_ptr(), &mut event) == 0 {
                let CmEvent { id, conn, event: kind, .. } = *event;
                if kind == RDMA_CM_EVENT_CONNECT_REQUEST {
                    let bytes =
                        (0..conn.private_data_len).map(|at| *conn.private_data.add(at.into()));
                    let (id, _events) = (Id(id, library), self.events.clone());
                    all.push(Request { id, _events, greeting: bytes.collect() });
                }
                (library.ack_cm_event)(event);
            }
        }
        all
    }

    /// Connects a queue pair from this listener's address, and calls `on_end` when that is decided.
    pub fn dial(
        &self,
        peer: SocketAddr,
        queue_pair: u32,
        greeting: Vec<u8>,
        on_end: impl FnOnce(Option<Id>) + Send + 'static,
    ) -> io::Result<Dialling> {
        static TURNS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Semaphore::new(DIALLERS).into());
        let turn = TURNS.clone().try_acquire_owned().map_err(io::Error::other)?;
        let id = Id::new(self.id.1, null_mut())?;
        let [own, peer] = [SocketAddr::new(self.address, 0), peer].map(SockAddr::from);
        // SAFETY: the id is alive, and the addresses and the greeting are only read.
        let connect = move |Id(id, library): &Id| unsafe {
            checked((library.resolve_addr)(
                *id,
                own.as_ptr().cast(),
                peer.as_ptr().cast(),
                RESOLVING_MS,
            ))?;
            checked((library.resolve_route)(*id, RESOLVING_MS))?;
            checked((library.connect)(*id, &mut parameters(queue_pair, &greeting)))
        };
        let work = move || {
            on_end(connect(&id).ok().map(|()| id));
            drop(turn);
        };
        Ok(Dialling(thread::Builder::new().name("iwarp".into()).spawn(work)?))
    }
}

impl Request {
    pub fn accept(&self, queue_pair: u32) -> io::Result<()> {
        // SAFETY: the id is alive, and the parameters are only read.
        checked(unsafe { (self.id.1.accept)(self.id.0, &mut parameters(queue_pair, &[])) })
    }
}

/// A connection that is being made. Soft-iWARP waits for TCP inside the call, for minutes if the
/// peer is silent, and holds the queue pair meanwhile. So it has a thread, which a signal interrupts.
pub struct Dialling(JoinHandle<()>);

impl Dialling {
    /// Asks the thread to stop, and says whether it has. Once TCP has connected, the kernel holds
    /// it until the peer replies or the driver gives up: ten seconds on soft-iWARP.
    pub fn give_up(&self) -> bool {
        extern "C" fn nothing(_: c_int) {}
        static HANDLER: Once = Once::new();
        // SAFETY: the handler does nothing. Without SA_RESTART the interrupted call fails.
        HANDLER.call_once(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = nothing as extern "C" fn(c_int) as usize;
            libc::sigaction(INTERRUPT, &action, null_mut());
        });
        let has_stopped = self.0.is_finished();
        if !has_stopped {
            // SAFETY: the thread is neither joined nor detached, so its id is valid.
            unsafe { libc::pthread_kill(self.0.as_pthread_t(), INTERRUPT) };
        }
        has_stopped
    }
}

impl Drop for Dialling {
    fn drop(&mut self) {
        while !self.give_up() {
            thread::sleep(Duration::from_millis(2));
        }
    }
}
