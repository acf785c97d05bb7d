//! The source ports that probes leave from. Each hashes onto its own ECMP or LAG path.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU32;
use std::rc::Rc;

use crate::net::stamped::{Datagram, Stamped};
use crate::task::Task;

type Vrf = Option<NonZeroU32>;

pub struct Flows {
    on_datagram: Rc<dyn Fn(&Datagram)>,
    /// By VRF, address family and number, each opened when first used.
    open: RefCell<BTreeMap<(Vrf, bool, usize), Flow>>,
}

struct Flow {
    socket: Rc<Stamped>,
    _reader: Task,
}

impl Flows {
    pub fn new(on_datagram: impl Fn(&Datagram) + 'static) -> Self {
        Self { on_datagram: Rc::new(on_datagram), open: RefCell::default() }
    }

    pub fn socket(&self, vrf: Vrf, ipv6: bool, number: usize) -> io::Result<Rc<Stamped>> {
        if let Some(flow) = self.open.borrow().get(&(vrf, ipv6, number)) {
            return Ok(flow.socket.clone());
        }
        let socket = Rc::new(Stamped::bind(vrf, ipv6, 0, true)?);
        let (reading, on_datagram) = (socket.clone(), self.on_datagram.clone());
        let _reader =
            Task::spawn(async move { reading.receive(|datagram| on_datagram(&datagram)).await });
        self.open
            .borrow_mut()
            .insert((vrf, ipv6, number), Flow { socket: socket.clone(), _reader });
        Ok(socket)
    }

    /// Each flow's source port, in order of flow number. It is 0 for a flow not yet used.
    pub fn ports(&self, vrf: Vrf, ipv6: bool) -> Vec<u16> {
        let port = |number| Some(self.open.borrow().get(&(vrf, ipv6, number))?.socket.port);
        (0..usize::from(netcheck_proto::limits::FLOWS))
            .map(|number| port(number).unwrap_or(0))
            .collect()
    }

    /// Records every echo that is waiting.
    pub fn catch_up(&self) {
        for flow in self.open.borrow().values() {
            flow.socket.drain(|datagram| (self.on_datagram)(&datagram));
        }
    }

    pub fn overruns(&self) -> u32 {
        self.open.borrow().values().map(|flow| flow.socket.drops()).fold(0, u32::wrapping_add)
    }
}
