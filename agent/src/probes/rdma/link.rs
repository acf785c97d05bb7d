//! A reliable connection to one peer, and the scratch buffer that the peer may write to.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::mpsc;

use netcheck_proto::calls::{LinkTarget, RdmaPeer, RemoteBuffer, Written};

use crate::net::sys::rdma_cm::{Dialling, Id, Listener, Request};
use crate::net::sys::verbs::{Completion, Port, QueuePair};

/// The size of a write and the writes in flight when a link is filled: those of `ib_write_bw`.
pub const BULK_BYTES: usize = 1 << 16;
const BULK_DEPTH: usize = 128;
/// Two packets of the largest MTU, so that a full-size packet is sent whatever the path's MTU.
const PATTERN_BYTES: usize = 8192;

/// An iWARP link's connection.
enum Connection {
    Dialling { thread: Dialling, outcome: mpsc::Receiver<Option<Id>> },
    Dialled { _id: Id },
    Accepted { _request: Request },
}

pub struct Link {
    pub end: usize,
    /// It must end before its queue pair does.
    connection: Option<Connection>,
    pair: QueuePair,
    far: Option<RemoteBuffer>,
    pattern: Vec<u8>,
    pub in_flight: usize,
    pub completed: u64,
    pub failure: Option<Written>,
}

impl Link {
    pub fn new(port: &Rc<Port>, end: usize) -> io::Result<Self> {
        let pair = QueuePair::reliable(port, BULK_BYTES, BULK_DEPTH)?;
        Ok(Self {
            end,
            connection: None,
            pair,
            far: None,
            pattern: Vec::new(),
            in_flight: 0,
            completed: 0,
            failure: None,
        })
    }

    pub fn scratch(&self) -> RemoteBuffer {
        self.pair.scratch()
    }

    pub fn connect(&mut self, target: &LinkTarget) -> bool {
        let peer =
            RdmaPeer { gid: target.gid, lid: target.lid, queue_pair: target.scratch.queue_pair };
        self.far = self.pair.connect(peer, target.mtu).ok().map(|()| target.scratch);
        self.far.is_some()
    }

    /// Starts to connect over iWARP. A failure shows as a lost write. `wake` is called on any outcome.
    pub fn dial(
        &mut self,
        from: &Listener,
        target: &LinkTarget,
        token: u64,
        wake: impl FnOnce() + Send + 'static,
    ) -> bool {
        let Some(port) = target.dial else { return false };
        let (report, outcome) = mpsc::channel();
        let on_end = move |id| {
            let _ = report.send(id);
            wake();
        };
        let (peer, greeting) = (
            SocketAddr::new(target.gid.to_canonical(), port),
            greeting(token, target.scratch.queue_pair),
        );
        let dialling = from.dial(peer, self.scratch().queue_pair, greeting, on_end).ok();
        self.connection = dialling.map(|thread| Connection::Dialling { thread, outcome });
        self.far = self.connection.as_ref().map(|_| target.scratch);
        self.far.is_some()
    }

    pub fn is_meant_by(&self, request: &Request, token: u64) -> bool {
        self.connection.is_none()
            && request.greeting.starts_with(&greeting(token, self.scratch().queue_pair))
    }

    pub fn accept(&mut self, request: Request) {
        self.connection = request
            .accept(self.scratch().queue_pair)
            .ok()
            .map(|()| Connection::Accepted { _request: request });
    }

    /// Takes the outcome of dialling, and makes the write that has waited for it. Says whether there was one.
    pub fn finish_dialling(&mut self) -> bool {
        let Some(Connection::Dialling { outcome, .. }) = &self.connection else { return false };
        let Ok(id) = outcome.try_recv() else { return false };
        self.connection = id.map(|_id| Connection::Dialled { _id });
        if self.connection.is_none() {
            self.failure = Some(Written::Lost);
        } else if !self.pattern.is_empty() {
            self.write_and_read_back();
        }
        true
    }

    /// Stops any dialling, and says whether the link can be dropped without a wait.
    pub fn give_up(&self) -> bool {
        match &self.connection {
            Some(Connection::Dialling { thread, .. }) => thread.give_up(),
            _ => true,
        }
    }

    fn is_dialling(&self) -> bool {
        matches!(self.connection, Some(Connection::Dialling { .. }))
    }

    pub fn is_busy(&self) -> bool {
        self.failure.is_none() && (self.in_flight > 0 || self.is_dialling())
    }

    /// A read waits for the write before it, so it brings back what was written.
    pub fn write_and_read_back(&mut self) {
        self.pattern = std::iter::repeat_with(|| fastrand::u8(..)).take(PATTERN_BYTES).collect();
        if self.is_dialling() || self.failure.is_some() {
            return;
        }
        self.pair.store(0, &self.pattern);
        self.post(|pair, far| pair.write(0, PATTERN_BYTES, far));
        self.post(|pair, far| pair.read(PATTERN_BYTES, PATTERN_BYTES, far));
    }

    pub fn outcome(&self) -> Written {
        self.failure.unwrap_or_else(|| match () {
            () if self.is_busy() => Written::Lost,
            () if self.pair.load(PATTERN_BYTES, PATTERN_BYTES) == self.pattern => Written::Intact,
            () => Written::Corrupt,
        })
    }

    pub fn top_up(&mut self) {
        while self.in_flight < BULK_DEPTH && self.failure.is_none() && !self.is_dialling() {
            self.post(|pair, far| pair.write(0, BULK_BYTES, far));
        }
    }

    fn post(&mut self, work: impl FnOnce(&QueuePair, RemoteBuffer) -> io::Result<()>) {
        match self.far.map(|far| work(&self.pair, far)) {
            Some(Ok(())) => self.in_flight += 1,
            _ => self.failure = self.failure.or(Some(Written::Void)),
        }
    }

    pub fn on_completion(&mut self, done: Completion) {
        self.in_flight = self.in_flight.saturating_sub(1);
        self.completed += u64::from(done.succeeded());
        // iWARP has no retries to run out of: TCP gives up, and the work is flushed.
        let failure = if done.went_unanswered() || self.connection.is_some() {
            Written::Lost
        } else {
            Written::Void
        };
        self.failure = self.failure.or((!done.succeeded()).then_some(failure));
    }
}

/// What an iWARP request must carry: its run, and the queue pair that it is for.
fn greeting(token: u64, queue_pair: u32) -> Vec<u8> {
    [&token.to_be_bytes()[..], &queue_pair.to_be_bytes()].concat()
}
