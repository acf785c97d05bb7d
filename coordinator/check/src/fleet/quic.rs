//! Real agents, over QUIC.

use netcheck_proto::inventory::Inventory;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use netcheck_core::model::Resolution;
use netcheck_proto::calls::{Call, Refusal, Relay};
use netcheck_proto::identity::{AGENT_NAME, Holder, Identity};
use netcheck_proto::transport;
use quinn::{Connection, ConnectionError, Endpoint, RecvStream, SendStream};
use tokio::sync::{Notify, Semaphore, oneshot};

use super::{CallError, Fleet, Link, broken};

/// Concurrent lookups. One that takes longer than `LOOKUP_SLOT` gives up its slot.
const LOOKUPS: usize = 4;
const LOOKUP_SLOT: Duration = Duration::from_millis(10);

/// How long a watch caches an address before it asks the resolver again.
const ADDRESS_LIFE: Duration = Duration::from_secs(60);

/// Replies arrive together, and a stock socket buffer holds under 200 packets. A reply lost under
/// load is resent only seconds later, so the agents are spread over several sockets.
const AGENTS_PER_SOCKET: usize = 16;
const SOCKETS: usize = 16;

/// How long a tunnel outlives its connection, so that the agent hears of the
/// close and ends the run.
const TUNNEL_LINGER: Duration = Duration::from_millis(100);

pub struct QuicFleet {
    endpoints: Vec<Endpoint>,
    dials: Cell<usize>,
    identity: Rc<Identity>,
    lookups: Semaphore,
    silence: Notify,
    kept: RefCell<HashMap<SocketAddr, QuicLink>>,
    resolved: RefCell<HashMap<String, (IpAddr, Instant)>>,
}

#[derive(Clone)]
pub struct QuicLink(Rc<Established>);

struct Established {
    connection: Connection,
    holder: Holder,
    last_inventory: Cell<Option<Inventory>>,
    /// The tunnel, and the link that it runs over.
    _tunnel: Option<(Tunnel, QuicLink)>,
}

/// Keeps a relay's pump going until it is dropped.
type Tunnel = oneshot::Sender<()>;

impl QuicFleet {
    /// A fleet sized for up to `agents` connections at once.
    pub fn new(identity: impl Into<Rc<Identity>>, agents: usize) -> Result<Self> {
        let identity = identity.into();
        let config = transport::client_config(&identity, agents)?;
        let open = |_| {
            let mut endpoint = transport::endpoint(0, None).context("cannot open a UDP socket")?;
            endpoint.set_default_client_config(config.clone());
            Ok(endpoint)
        };
        let sockets = agents.div_ceil(AGENTS_PER_SOCKET).clamp(1, SOCKETS);
        Ok(Self {
            endpoints: (0..sockets).map(open).collect::<Result<_>>()?,
            dials: Cell::new(0),
            identity,
            lookups: Semaphore::new(LOOKUPS),
            silence: Notify::new(),
            kept: RefCell::default(),
            resolved: RefCell::default(),
        })
    }

    /// Completes once a check has met a silent node.
    pub async fn silence(&self) {
        self.silence.notified().await;
    }

    /// Tells every agent that its run is over. Waiting for QUIC to go idle would take seconds.
    pub async fn close(&self) {
        self.endpoints.iter().for_each(|endpoint| endpoint.close(0u32.into(), b""));
        let connections: usize = self.endpoints.iter().map(Endpoint::open_connections).sum();
        // Yield from a spawned task, so that connections on any thread get to send their close.
        let turns = tokio::spawn(async move {
            for _ in 0..2 + connections / 8 {
                tokio::task::yield_now().await;
            }
        });
        let _ = turns.await;
    }

    async fn connect(&self, address: SocketAddr) -> Result<(Connection, Holder), CallError> {
        let turn = self.dials.replace(self.dials.get() + 1) % self.endpoints.len();
        let connecting =
            self.endpoints[turn].connect(address, AGENT_NAME).map_err(|_| CallError::Silent)?;
        let connection = connecting.await.map_err(explain)?;
        let holder = transport::peer(&connection)
            .ok_or_else(|| broken("its certificate has no netcheck role"))?;
        if self.identity.denies(&holder) {
            connection.close(transport::DENIED, b"the certificate is denied");
            return Err(CallError::Rejected(format!(
                "its certificate (serial {}) is on the denied list",
                holder.serial
            )));
        }
        match transport::other_version(&connection).await.map_err(explain)? {
            Some(version) => Err(CallError::OtherVersion(version)),
            None => Ok((connection, holder)),
        }
    }
}

impl Fleet for QuicFleet {
    type Link = QuicLink;

    fn holder(&self) -> &Holder {
        &self.identity.holder
    }

    async fn resolve(&self, host: &str) -> Resolution {
        if let Ok(address) = host.parse() {
            return Resolution::Address(address);
        }
        if let Some((address, _)) =
            self.resolved.borrow().get(host).filter(|(_, since)| since.elapsed() < ADDRESS_LIFE)
        {
            return Resolution::Address(*address);
        }
        let (slot, name) = (self.lookups.acquire().await, host.to_owned());
        let mut lookup = tokio::task::spawn_blocking(move || look_up(&name));
        let quick = tokio::time::timeout(LOOKUP_SLOT, &mut lookup).await;
        drop(slot);
        let found = match quick {
            Ok(found) => found,
            Err(_) => lookup.await,
        };
        if let Ok(Resolution::Address(address)) = found {
            self.resolved.borrow_mut().insert(host.into(), (address, Instant::now()));
        }
        found.unwrap_or_default()
    }

    async fn dial(
        &self,
        address: SocketAddr,
        via: Option<&QuicLink>,
    ) -> Result<QuicLink, CallError> {
        // A relayed dial must not take the kept link that a direct dial has just made.
        if via.is_none()
            && let Some(link) = self.kept.borrow_mut().remove(&address)
            && link.0.connection.close_reason().is_none()
        {
            return Ok(link);
        }
        let (address, tunnel) = match via {
            None => (address, None),
            Some(peer) => {
                let (entrance, tunnel) = peer.tunnel(address).await?;
                (entrance, Some((tunnel, peer.clone())))
            }
        };
        let (connection, holder) = self.connect(address).await?;
        Ok(QuicLink(Rc::new(Established {
            connection,
            holder,
            last_inventory: Cell::new(None),
            _tunnel: tunnel,
        })))
    }

    fn has_kept(&self, address: SocketAddr) -> bool {
        self.kept.borrow().contains_key(&address)
    }

    fn on_silence(&self) {
        self.silence.notify_one();
    }

    fn keep(&self, address: SocketAddr, link: &QuicLink) {
        self.kept.borrow_mut().insert(address, link.clone());
    }
}

/// Slurm prefers IPv4, so netcheck does.
fn look_up(host: &str) -> Resolution {
    let addresses = (host, 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip());
    addresses.min_by_key(IpAddr::is_ipv6).map_or(Resolution::NotFound, Resolution::Address)
}

impl QuicLink {
    async fn open(
        &self,
        request: &[u8],
        last: bool,
    ) -> Result<(Vec<u8>, SendStream, RecvStream), CallError> {
        let connection = &self.0.connection;
        let (mut send, mut receive) = connection.open_bi().await.map_err(explain)?;
        let reply = async {
            transport::write_frame(&mut send, request).await?;
            if last {
                // Sent with the request, the end of the stream costs no packet of its own.
                send.finish()?;
            }
            transport::read_frame(&mut receive).await
        };
        // An agent that rejects our certificate says so only after the handshake
        // has seemed to succeed.
        let reply = reply
            .await
            .map_err(|error| connection.close_reason().map_or_else(|| broken(error), explain))?;
        Ok((reply, send, receive))
    }

    /// Opens a loopback port whose datagrams this agent relays to `control`.
    async fn tunnel(&self, control: SocketAddr) -> Result<(SocketAddr, Tunnel), CallError> {
        let (reply, send, receive) =
            self.open(&Relay { control }.encode().map_err(broken)?, false).await?;
        // A failure of the relay says nothing about the agent behind it.
        Relay::decode_reply(&reply).map_err(broken)?.map_err(|_| CallError::Silent)?;
        let socket = tokio::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(|_| CallError::Silent)?;
        let entrance = socket.local_addr().map_err(broken)?;
        let (tunnel, dropped) = oneshot::channel();
        let lingered = async {
            let _ = dropped.await;
            tokio::time::sleep(TUNNEL_LINGER).await;
        };
        tokio::spawn(async {
            tokio::select! {
                _ = transport::pump(socket, send, receive, async |_| ()) => {}
                _ = lingered => {}
            }
        });
        Ok((entrance, tunnel))
    }
}

impl Link for QuicLink {
    fn holder(&self) -> &Holder {
        &self.0.holder
    }

    fn last_inventory(&self) -> Option<&Cell<Option<Inventory>>> {
        Some(&self.0.last_inventory)
    }

    async fn exchange(&self, request: Vec<u8>) -> Result<Vec<u8>, CallError> {
        Ok(self.open(&request, true).await?.0)
    }
}

fn explain(error: ConnectionError) -> CallError {
    // TLS alerts travel as QUIC errors 0x100 and up.
    let alert = |code: quinn::TransportErrorCode| u64::from(code).checked_sub(0x100);
    const CERTIFICATE_EXPIRED: u64 = 45;
    const NO_APPLICATION_PROTOCOL: u64 = 120;
    let rejected = |why: &str| CallError::Rejected(why.into());
    match &error {
        ConnectionError::TimedOut => CallError::Silent,
        ConnectionError::ApplicationClosed(close) if close.error_code == transport::BUSY => {
            Refusal::Busy.into()
        }
        ConnectionError::ApplicationClosed(close) if close.error_code == transport::DENIED => {
            rejected("it has this identity on its denied list")
        }
        ConnectionError::ApplicationClosed(_) => broken("the agent was stopped"),
        ConnectionError::ConnectionClosed(close) => match alert(close.error_code) {
            Some(NO_APPLICATION_PROTOCOL) => rejected("it speaks no protocol of netcheck"),
            Some(CERTIFICATE_EXPIRED) => rejected("by its clock this identity has expired"),
            Some(_) => rejected("it does not trust this identity's authority"),
            None => broken(error),
        },
        ConnectionError::TransportError(local) => match alert(local.code) {
            Some(CERTIFICATE_EXPIRED) => rejected("its certificate has expired"),
            Some(_) => {
                rejected("its certificate is not from an authority that this identity trusts")
            }
            None => broken(error),
        },
        _ => broken(error),
    }
}
