//! Finds out whether a silent host still answers: by its agent, a closed port, ping or ARP.

mod link;

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::future::join_all;
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{Ping, PingResult, PingTarget, Refusal, Source};
use netcheck_proto::limits;
use socket2::{Protocol, Type};
use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::ports::half_open;
use crate::agent::Agent;
use crate::packet::{self, Header, Kind};
use crate::run::Run;
use crate::{caps, net};

const REPEAT: Duration = Duration::from_millis(250);
const REPEATS: usize = 8;
/// Once the host has answered, how much longer its agent gets, beyond a few round trips.
const AGENT_GRACE: Duration = Duration::from_millis(300);

/// One host, and what has been heard from it.
struct Attempt<'a> {
    host: &'a PingTarget,
    source: Option<(Source, Option<NonZeroU32>)>,
    started: Instant,
    heard: RefCell<PingResult>,
    /// An ARP reply came for the host's address, though perhaps from a proxy.
    arp_answered: Cell<bool>,
    is_on_ethernet: bool,
    /// The agent's caps let this attempt begin at once.
    was_prompt: Cell<bool>,
}

pub async fn run(agent: &Agent, run: &Run, call: &Ping) -> Result<Vec<PingResult>, Refusal> {
    caps::at_most(call.targets.len(), limits::PINGS_PER_CALL, "hosts")?;
    let _sockets = agent.caps.connections.acquire_many(call.targets.len() as u32).await;
    agent.caps.connects.take(call.targets.len()).await;
    let started = Instant::now();
    let attempts: Vec<_> =
        call.targets.iter().map(|host| Attempt::new(run, host, started)).collect();
    let allowed: Vec<_> =
        attempts.iter().filter(|attempt| run.may_target(attempt.host.target)).collect();
    let (wait, slurmd_port) = (caps::wait(call.wait_ms), call.slurmd_port);
    let listener = link::listen(agent, &allowed);
    // A live host on the same link, however slow, has answered ARP within `ARP_WAIT`.
    let all_are_gone = async {
        sleep(Ping::ARP_WAIT).await;
        slurmd_port.is_some()
            && listener.is_some()
            && allowed.iter().all(|it| it.has_ignored_arp() || it.is_settled())
    };
    tokio::select! {
        true = all_are_gone => {}
        _ = join_all(allowed.iter().map(
            |attempt| timeout_at(started + wait, attempt.try_all(run, wait, slurmd_port))
        )) => {}
        () = link::ask_by_arp(agent, run, listener.as_ref(), &allowed) => {}
    }
    link::credit_kernel_resolutions(run, &allowed);
    Ok(attempts.iter().map(|attempt| attempt.heard.take()).collect())
}

impl<'a> Attempt<'a> {
    fn new(run: &Run, host: &'a PingTarget, started: Instant) -> Self {
        let mut interfaces = run.inventory.interfaces.iter();
        let link = interfaces.find(|it| it.addresses.iter().any(|own| own.contains(&host.target)));
        // The kernel asks for an address only if it has none in its cache.
        let link_asked = link.map(|it| !run.cache.contains_key(&(it.index, host.target)));
        Self {
            host,
            source: host.source.map(|source| (source, run.vrf_of(&source))),
            started,
            heard: PingResult { link_asked, ..Default::default() }.into(),
            arp_answered: Cell::new(false),
            is_on_ethernet: link.is_some_and(|it| it.mac.ethernet().is_some()),
            was_prompt: Cell::new(false),
        }
    }

    fn is_settled(&self) -> bool {
        self.heard.borrow().agent || self.heard.borrow().closed
    }

    fn has_ignored_arp(&self) -> bool {
        let heard = self.heard.borrow();
        self.was_prompt.get()
            && self.host.target.is_ipv4()
            && self.is_on_ethernet
            && heard.link_asked == Some(true)
            && heard.answered_us.is_none()
            && !self.arp_answered.get()
    }

    fn answered(&self) {
        let mut heard = self.heard.borrow_mut();
        heard.tried = true;
        heard.answered_us.get_or_insert(net::micros(self.started.elapsed()));
    }

    async fn try_all(&self, run: &Run, wait: Duration, slurmd_port: Option<u16>) {
        let Ok(socket) = self.connect(Type::DGRAM, None, self.host.probe_port) else { return };
        while !run.await_budget(self.host.target, ArpCost::Search).await {}
        self.was_prompt.set(self.started.elapsed() < REPEAT / 5);
        // An attempt that the caps held up for over half of `wait` does not count as tried: the
        // host had too little time to answer.
        self.heard.borrow_mut().tried |= self.started.elapsed() <= wait / 2;
        let slurmd = async {
            sleep(REPEAT.min(wait / 4)).await;
            Some(self.try_port(slurmd_port?).await)
        };
        let kernel = async {
            tokio::select! {
                Ok(()) = self.ping() => {}
                // Nothing listens for TCP on the control port's number, so a live host resets it.
                Ok(()) = self.try_port(self.host.control_port) => {}
                Some(Ok(())) = slurmd => {}
                else => std::future::pending().await,
            }
            self.answered();
            if self.host.source.is_none() {
                sleep(AGENT_GRACE + 3 * self.started.elapsed()).await;
            }
        };
        tokio::select! {
            () = self.ask_agent(&socket) => self.answered(),
            () = kernel => {}
        }
    }

    fn connect(&self, kind: Type, protocol: Option<Protocol>, port: u16) -> io::Result<UdpSocket> {
        let socket = net::socket_for(self.host.target, kind, protocol, self.source)?;
        socket.connect(&SocketAddr::new(self.host.target, port).into())?;
        UdpSocket::from_std(socket.into())
    }

    async fn ask_agent(&self, socket: &UdpSocket) {
        let is_answer =
            |bytes: &[u8]| Header::decode(bytes).is_some_and(|header| header.kind == Kind::HereIs);
        match repeat_until_answered(socket, &packet::where_is(0, &[]), is_answer).await {
            Ok(()) => self.heard.borrow_mut().agent = true,
            Err(_) => self.heard.borrow_mut().closed = true,
        }
    }

    /// Uses a raw socket, or else the unprivileged kind that `ping_group_range` may allow.
    async fn ping(&self) -> io::Result<()> {
        let (protocol, request, reply): (_, &[u8], u8) = match self.host.target {
            IpAddr::V4(_) => (Protocol::ICMPV4, &[8, 0, 0xf7, 0xff, 0, 0, 0, 0], 0),
            // The kernel fills in this checksum.
            IpAddr::V6(_) => (Protocol::ICMPV6, &[128, 0, 0, 0, 0, 0, 0, 0], 129),
        };
        let socket = self
            .connect(Type::RAW, Some(protocol), 0)
            .or_else(|_| self.connect(Type::DGRAM, Some(protocol), 0))?;
        // A raw IPv4 socket leaves the IP header on.
        let is_reply = |bytes: &[u8]| {
            bytes.len() >= request.len() && bytes[bytes.len() - request.len()] == reply
        };
        repeat_until_answered(&socket, request, is_reply).await
    }

    async fn try_port(&self, port: u16) -> io::Result<()> {
        match half_open(SocketAddr::new(self.host.target, port), self.source).await {
            Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => Err(error),
            _ => Ok(()),
        }
    }
}

/// Returns on an answer, or fails on "port unreachable". In silence it never returns.
async fn repeat_until_answered(
    socket: &UdpSocket,
    question: &[u8],
    is_answer: impl Fn(&[u8]) -> bool,
) -> io::Result<()> {
    let listen = async {
        let mut bytes = [0; 128];
        loop {
            match socket.recv(&mut bytes).await {
                Ok(length) if is_answer(&bytes[..length]) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    return Err(error);
                }
                _ => {}
            }
        }
    };
    tokio::pin!(listen);
    for _ in 0..REPEATS {
        let _ = socket.send(question).await;
        if let Ok(outcome) = timeout(REPEAT, &mut listen).await {
            return outcome;
        }
    }
    listen.await
}
