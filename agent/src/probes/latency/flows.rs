//! The source ports that probes leave from. Each hashes onto its own ECMP or LAG path.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU32;
use std::rc::Rc;

use crate::Task;
use crate::net::stamped::{Datagram, Stamped, now_ns};
use crate::packet::{Header, Kind};
use crate::run::Runs;

type Vrf = Option<NonZeroU32>;

pub struct Flows {
    runs: Rc<Runs>,
    /// By VRF, address family and number, each opened when first used.
    open: RefCell<BTreeMap<(Vrf, bool, usize), Flow>>,
}

struct Flow {
    socket: Rc<Stamped>,
    _reader: Task,
}

impl Flows {
    pub fn new(runs: Rc<Runs>) -> Self {
        Self { runs, open: RefCell::default() }
    }

    pub fn socket(&self, vrf: Vrf, ipv6: bool, number: usize) -> io::Result<Rc<Stamped>> {
        if let Some(flow) = self.open.borrow().get(&(vrf, ipv6, number)) {
            return Ok(flow.socket.clone());
        }
        let socket = Rc::new(Stamped::bind(vrf, ipv6, 0, true)?);
        let (reading, runs) = (socket.clone(), self.runs.clone());
        let _reader =
            Task::spawn(async move { reading.receive(|datagram| record(&runs, &datagram)).await });
        self.open
            .borrow_mut()
            .insert((vrf, ipv6, number), Flow { socket: socket.clone(), _reader });
        Ok(socket)
    }

    /// By number; 0 for a flow that has not been used.
    pub fn ports(&self, vrf: Vrf, ipv6: bool) -> Vec<u16> {
        let port = |number| self.open.borrow().get(&(vrf, ipv6, number))?.socket.local_port();
        (0..usize::from(netcheck_proto::limits::FLOWS))
            .map(|number| port(number).unwrap_or(0))
            .collect()
    }

    /// Records every echo that is waiting.
    pub fn catch_up(&self) {
        for flow in self.open.borrow().values() {
            flow.socket.drain(|datagram| record(&self.runs, &datagram));
        }
    }

    pub fn overruns(&self) -> u32 {
        self.open.borrow().values().map(|flow| flow.socket.drops()).fold(0, u32::wrapping_add)
    }
}

fn record(runs: &Runs, datagram: &Datagram) {
    if let Some(echo) = Header::decode(datagram.bytes).filter(|header| header.kind == Kind::Echo)
        && let Some(run) = runs.get(echo.token)
    {
        run.ledger.borrow_mut().echoed(&echo, datagram.received_ns, now_ns());
        run.echoed.notify_waiters();
    }
}
