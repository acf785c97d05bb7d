//! A reliable connection to one peer, and the scratch buffer that the peer may write to.

use std::io;
use std::rc::Rc;

use netcheck_proto::calls::{LinkTarget, RdmaPeer, RemoteBuffer, Written};

use crate::net::sys::verbs::{Completion, Port, QueuePair};

/// The size of a write and the writes in flight when a link is filled: those of `ib_write_bw`.
pub const BULK_BYTES: usize = 1 << 16;
const BULK_DEPTH: usize = 128;
/// Two packets of the largest MTU, so that a full-size packet is sent whatever the path's MTU.
const PATTERN_BYTES: usize = 8192;

pub struct Link {
    pub end: usize,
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

    /// A read waits for the write before it, so it brings back what was written.
    pub fn write_and_read_back(&mut self) {
        self.pattern = std::iter::repeat_with(|| fastrand::u8(..)).take(PATTERN_BYTES).collect();
        self.pair.store(0, &self.pattern);
        self.post(|pair, far| pair.write(0, PATTERN_BYTES, far));
        self.post(|pair, far| pair.read(PATTERN_BYTES, PATTERN_BYTES, far));
    }

    pub fn outcome(&self) -> Written {
        self.failure.unwrap_or_else(|| match self.in_flight {
            1.. => Written::Lost,
            0 if self.pair.load(PATTERN_BYTES, PATTERN_BYTES) == self.pattern => Written::Intact,
            0 => Written::Corrupt,
        })
    }

    pub fn top_up(&mut self) {
        while self.in_flight < BULK_DEPTH && self.failure.is_none() {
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
        let failure = if done.went_unanswered() { Written::Lost } else { Written::Void };
        self.failure = self.failure.or((!done.succeeded()).then_some(failure));
    }
}
