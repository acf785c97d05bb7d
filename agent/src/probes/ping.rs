//! Finds out whether a silent host still answers: by its agent, a closed port, ping or ARP.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use netcheck_proto::calls::{Ping, PingResult, PingTarget, Refusal};
use netcheck_proto::limits;
use socket2::{Protocol, Type};
use tokio::net::{TcpSocket, UdpSocket};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::net::{self, arp};
use crate::packet::{self, Header, Kind};
use crate::run::Run;
use crate::{Agent, caps, host};

const REPEAT: Duration = Duration::from_millis(250);
const REPEATS: usize = 8;
/// Once the host has answered, how much longer its agent gets, beyond a few round trips.
const AGENT_GRACE: Duration = Duration::from_millis(300);

/// One host, and what has been heard from it.
struct Attempt<'a> {
    host: &'a PingTarget,
    started: Instant,
    heard: RefCell<PingResult>,
}

pub async fn run(agent: &Agent, run: &Run, call: &Ping) -> Result<Vec<PingResult>, Refusal> {
    caps::at_most(call.doors.len(), limits::PINGS_PER_CALL, "hosts")?;
    let _sockets = agent.caps.connections.acquire_many(call.doors.len() as u32).await;
    agent.caps.connects.take(call.doors.len()).await;
    let started = Instant::now();
    let attempts: Vec<_> = call.doors.iter().map(|host| Attempt::new(run, host, started)).collect();
    let allowed: Vec<_> =
        attempts.iter().filter(|attempt| run.may_target(attempt.host.target)).collect();
    let wait = caps::wait(call.wait_ms);
    tokio::select! {
        _ = join_all(allowed.iter().map(|attempt| timeout_at(started + wait, attempt.try_all(agent, wait)))) => {}
        () = ask_by_arp(agent, run, &allowed) => {}
    }
    credit_kernel_resolutions(&allowed);
    Ok(attempts.iter().map(|attempt| attempt.heard.take()).collect())
}

impl<'a> Attempt<'a> {
    fn new(run: &Run, host: &'a PingTarget, started: Instant) -> Self {
        let mut interfaces = run.inventory.interfaces.iter();
        let link = interfaces.find(|it| it.addresses.iter().any(|own| own.contains(&host.target)));
        // The kernel asks for an address only if it has none in its cache.
        let link_asked = link.map(|it| !run.cache.contains_key(&(it.index, host.target)));
        Self { host, started, heard: PingResult { link_asked, ..Default::default() }.into() }
    }

    fn answered(&self) {
        let mut heard = self.heard.borrow_mut();
        heard.tried = true;
        heard.answered_us.get_or_insert(net::micros(self.started.elapsed()));
    }

    async fn try_all(&self, agent: &Agent, wait: Duration) {
        let Ok(socket) = self.connect(Type::DGRAM, None, self.host.probe_port) else { return };
        agent.caps.resolutions.take(1).await;
        // An attempt that was kept waiting for its turn leaves the host too little time to answer.
        self.heard.borrow_mut().tried |= self.started.elapsed() <= wait / 2;
        let kernel = async {
            tokio::select! {
                Ok(()) = self.ping() => {}
                Ok(()) = self.try_closed_port() => {}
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
        let socket = net::socket_for(self.host.target, kind, protocol, self.host.source.as_ref())?;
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

    /// Nothing listens for TCP on the control port's number, so a live host resets it and logs nothing.
    async fn try_closed_port(&self) -> io::Result<()> {
        let socket =
            net::socket_for(self.host.target, Type::STREAM, None, self.host.source.as_ref())?;
        let target = SocketAddr::new(self.host.target, self.host.control_port);
        match TcpSocket::from_std_stream(socket.into()).connect(target).await {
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

/// A host whose firewall drops everything still answers ARP, and must not be called down. Never returns.
async fn ask_by_arp(agent: &Agent, run: &Run, attempts: &[&Attempt<'_>]) {
    let attempts: Vec<_> =
        attempts.iter().filter(|attempt| attempt.host.source.is_none()).collect();
    if let Some(sender) = agent.arp.as_ref().filter(|_| !attempts.is_empty())
        && let Ok(listener) = arp::Listener::open()
    {
        for attempt in &attempts {
            let IpAddr::V4(target) = attempt.host.target else { continue };
            // With a cold cache the kernel asks, and its answer is heard here just the same.
            let cached = run
                .inventory
                .interfaces
                .iter()
                .find(|it| run.cache.contains_key(&(it.index, target.into())));
            let speaker = cached.and_then(|interface| {
                let own =
                    interface.addresses.iter().find(|own| own.contains(&attempt.host.target))?;
                arp::Speaker::new(interface, own.addr())
            });
            let now = std::time::Instant::now();
            if let Some(speaker) = speaker.filter(|_| {
                agent.caps.arp.try_take(1, now) && agent.caps.broadcasts.try_take(1, now)
            }) && sender.ask(&speaker, target, arp::EVERYONE).is_ok()
            {
                attempt.heard.borrow_mut().link_asked = Some(true);
            }
        }
        while let Ok(reply) = listener.next().await {
            attempts
                .iter()
                .filter(|attempt| attempt.host.target == reply.address)
                .for_each(|attempt| attempt.answered());
        }
    }
    std::future::pending().await
}

/// Where raw ARP cannot listen, an entry that the kernel has just confirmed says the same.
fn credit_kernel_resolutions(attempts: &[&Attempt<'_>]) {
    let silent = attempts.iter().filter(|attempt| {
        attempt.host.source.is_none() && attempt.heard.borrow().answered_us.is_none()
    });
    let silent: Vec<_> = silent.collect();
    if silent.is_empty() {
        return;
    }
    for (entry, confirmed) in host::netlink::neighbours().unwrap_or_default() {
        for attempt in silent.iter().filter(|attempt| attempt.host.target == entry.address) {
            let elapsed = attempt.started.elapsed();
            if let Some(age) = confirmed.filter(|age| *age <= elapsed + Duration::from_millis(20)) {
                let mut heard = attempt.heard.borrow_mut();
                heard.tried = true;
                heard.answered_us = Some(net::micros(elapsed.saturating_sub(age)));
            }
        }
    }
}
