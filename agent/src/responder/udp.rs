//! Echoes probes, counts broadcasts, and answers "where is NAME".

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::time::Instant;

use netcheck_proto::calls::Source;

use super::tcp;
use crate::caps::Bucket;
use crate::net::frames::Frame;
use crate::net::stamped::{Datagram, Stamped, now_ns};
use crate::packet::{self, Header, Kind};
use crate::run::{Run, Runs};
use crate::task::Task;

pub struct Responder {
    pub port: u16,
    control_port: u16,
    names: Vec<String>,
    /// Listeners by VRF, since a socket hears only its own. `None` is the default VRF, whose
    /// sockets are never closed.
    listeners: RefCell<BTreeMap<Option<NonZeroU32>, Listener>>,
    runs: Rc<Runs>,
    frames: Option<Rc<crate::net::frames::Sender>>,
    /// Anyone may send a "where is" query, so the answers are rate-limited.
    queries: Bucket,
    /// Echoes that this host had no buffer to send. They must not count as network loss.
    unsent: Cell<u32>,
}

struct Listener {
    sockets: Vec<Rc<Stamped>>,
    tasks: Vec<Task>,
}

impl Responder {
    pub fn start(
        port: u16,
        control_port: u16,
        name: &str,
        runs: &Rc<Runs>,
        frames: Option<Rc<crate::net::frames::Sender>>,
    ) -> io::Result<Rc<Self>> {
        let mut sockets = vec![Stamped::bind(None, false, port, false)?];
        match Stamped::bind(None, true, port, false) {
            Ok(socket) => sockets.push(socket),
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {}
            Err(error) => return Err(error),
        }
        let names = vec![name.to_owned(), crate::host::names::hostname()];
        let queries = Bucket::new(100, 100);
        let responder = Rc::new(Self {
            port,
            control_port,
            names,
            listeners: RefCell::default(),
            runs: runs.clone(),
            frames,
            queries,
            unsent: Cell::new(0),
        });
        let listener = responder.listen(sockets);
        responder.listeners.borrow_mut().insert(None, listener);
        Ok(responder)
    }

    /// Listens in these VRFs as well as the default one, and stops listening in any others. In a
    /// VRF where that fails, peers find the probe port closed.
    pub fn serve_vrfs(self: &Rc<Self>, vrfs: &[NonZeroU32]) {
        let mut listeners = self.listeners.borrow_mut();
        listeners.retain(|vrf, _| vrf.is_none_or(|vrf| vrfs.contains(&vrf)));
        let usual = listeners[&None].sockets.clone();
        for vrf in vrfs.iter().copied() {
            listeners.entry(Some(vrf)).or_insert_with(|| {
                let mut listener =
                    self.listen(usual.iter().filter_map(|it| it.twin_in(vrf).ok()).collect());
                let serve = |socket| {
                    Task::spawn(tcp::serve(socket, self.runs.clone(), tcp::PROBE_PORT_CLIENTS))
                };
                listener.tasks.extend(tcp::listen(Some(vrf), self.port).map(serve));
                listener
            });
        }
    }

    fn listen(self: &Rc<Self>, sockets: Vec<Stamped>) -> Listener {
        let sockets: Vec<_> = sockets.into_iter().map(Rc::new).collect();
        let read = |socket: &Rc<Stamped>| {
            let (responder, socket) = (self.clone(), socket.clone());
            Task::spawn(async move {
                socket.receive(|datagram| responder.handle(&socket, &datagram)).await
            })
        };
        Listener { tasks: sockets.iter().map(read).collect(), sockets }
    }

    /// Handles all that is waiting, so that counts taken next are complete.
    pub fn catch_up(&self) {
        for socket in self.listeners.borrow().values().flat_map(|it| &it.sockets) {
            socket.drain(|datagram| self.handle(socket, &datagram));
        }
    }

    pub fn overruns(&self) -> u32 {
        let listeners = self.listeners.borrow();
        listeners
            .values()
            .flat_map(|it| &it.sockets)
            .map(|it| it.drops())
            .fold(self.unsent.get(), u32::wrapping_add)
    }

    fn handle(&self, socket: &Stamped, datagram: &Datagram) {
        let Some(header) = Header::decode(datagram.bytes) else { return };
        match (header.kind, self.runs.get(header.token)) {
            (Kind::Probe, Some(run)) => {
                run.switch_ports.on_packet(datagram.from.ip());
                run.arrivals.borrow_mut().record(header.id, None);
                let sent =
                    echo(&run, socket, Header { crowded: run.crowded.get(), ..header }, datagram);
                if let Some(libc::EAGAIN | libc::ENOBUFS | libc::ENOMEM) =
                    sent.err().and_then(|error| error.raw_os_error())
                {
                    self.unsent.update(|count| count.wrapping_add(1));
                }
            }
            (Kind::Numbered, Some(run)) => {
                run.switch_ports.on_burst_frame(datagram.from.ip(), header.number);
                run.arrivals.borrow_mut().record(header.id, Some(header.number))
            }
            (Kind::Echo, _) => crate::run::record_echo(&self.runs, datagram),
            (Kind::WhereIs, _) => self.say_where(socket, header, datagram),
            _ => {}
        }
    }

    fn say_where(&self, socket: &Stamped, query: Header, datagram: &Datagram) {
        let Some(which) = packet::sought(datagram.bytes, &self.names) else { return };
        if self.queries.try_take(1, Instant::now()) {
            let answer = Header::new(Kind::HereIs, query.token, self.control_port.into(), which);
            // The asker tries again if this is lost.
            let (local, bytes) = (datagram.local, answer.encode());
            let _ = match self
                .frames
                .as_ref()
                .zip(query.reply_to)
                .filter(|_| datagram.from.is_ipv4())
            {
                Some((sender, (mac, _))) => sender.send_udp(&Frame {
                    interface: local.interface,
                    mac,
                    from: (local.address, self.port).into(),
                    to: datagram.from,
                    bytes: &bytes,
                    length: 0,
                }),
                None => socket.send(&local, datagram.from, &bytes, 0),
            };
        }
    }
}

fn echo(run: &Run, socket: &Stamped, probe: Header, datagram: &Datagram) -> io::Result<()> {
    let source = Source { pinned: probe.pinned, ..datagram.local };
    let to = probe.reply_to.map_or(datagram.from, |(_, port)| (datagram.from.ip(), port).into());
    let direct = probe.reply_to.and_then(|(mac, _)| run.direct(&source, to, mac));
    let dwell_us =
        (now_ns().saturating_sub(datagram.received_ns) / 1000).try_into().unwrap_or(u32::MAX);
    let echo = Header {
        kind: Kind::Echo,
        dwell_us,
        arrived_on: source.interface,
        reply_to: None,
        ..probe
    }
    .encode();
    let send = |length| match direct {
        // The flow's port, as the source, spreads the echoes over parallel links too.
        Some((sender, hop)) => {
            sender.send_udp(&hop.frame(&source, datagram.from.port(), to, &echo, length)?)
        }
        None => socket.send(&source, to, &echo, length),
    };
    match send(datagram.length) {
        // The kernel knows that the return path has a smaller MTU. That is no black hole, so
        // send a small echo.
        Err(error) if error.raw_os_error() == Some(libc::EMSGSIZE) => send(0),
        sent => sent,
    }
}
