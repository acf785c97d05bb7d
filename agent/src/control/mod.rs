//! The control port: who may connect, and what their calls do.

mod session;
mod trust;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use netcheck_proto::identity::{Holder, Role};
use netcheck_proto::transport;
use quinn::{Connection, Endpoint, Incoming};
pub use trust::Trust;

use crate::agent::Agent;
use crate::caps::Bucket;
use crate::error::StartError;

/// Past this many unfinished handshakes a client must prove its address first.
const HANDSHAKES_BEFORE_RETRY: usize = 16;
/// Past this many unfinished handshakes the oldest is dropped, so that half-open connections
/// shut nobody out.
const HANDSHAKES: usize = 64;
const CONNECTIONS: usize = 128;
const PROLOG_CONNECTIONS: usize = 96;
/// How often an open connection's certificate is checked against the denied list.
const DENIAL_CHECK: Duration = Duration::from_secs(2);

pub struct Listener {
    endpoint: Endpoint,
    trust: Rc<RefCell<Trust>>,
}

/// What admitting a connection needs, once its handshake is done.
struct Admission {
    agent: Rc<Agent>,
    trust: Rc<RefCell<Trust>>,
    connections: Cell<usize>,
    complaints: Bucket,
}

impl Listener {
    pub fn bind(port: u16, trust: Trust) -> Result<Self, StartError> {
        let endpoint = transport::endpoint(port, Some((*trust.server).clone()))
            .map_err(StartError::listening("UDP", port, "control_port"))?;
        Ok(Self { endpoint, trust: Rc::new(trust.into()) })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.endpoint.local_addr()?.port())
    }

    pub fn name(&self) -> String {
        let holder = &self.trust.borrow().identity.holder;
        match holder.role {
            Role::Node => holder.name.clone(),
            _ => crate::host::names::hostname().split('.').next().unwrap_or_default().to_owned(),
        }
    }

    pub async fn accept(&self, agent: Rc<Agent>) {
        let admission = Rc::new(Admission {
            agent,
            trust: self.trust.clone(),
            connections: Cell::new(0),
            complaints: Bucket::new(1, 10),
        });
        let mut handshakes = std::collections::VecDeque::<crate::task::Task>::new();
        while let Some(incoming) = self.endpoint.accept().await {
            handshakes.retain(|handshake| !handshake.0.is_finished());
            if handshakes.len() >= HANDSHAKES_BEFORE_RETRY && !incoming.remote_address_validated() {
                let _ = incoming.retry();
                continue;
            }
            if handshakes.len() >= HANDSHAKES {
                handshakes.pop_front();
            }
            self.trust.borrow_mut().refresh();
            handshakes.push_back(crate::task::Task::spawn(
                admission.clone().admit(incoming, self.trust.borrow().clone()),
            ));
        }
    }

    /// Tells coordinators that the agent is going, without waiting long for them to hear it.
    pub async fn close(&self) {
        self.endpoint.close(0u32.into(), b"the agent is stopping");
        let _ = tokio::time::timeout(Duration::from_millis(20), self.endpoint.wait_idle()).await;
    }
}

impl Admission {
    async fn admit(self: Rc<Self>, incoming: Incoming, trust: Trust) {
        let from = incoming.remote_address().ip().to_canonical();
        let handshake = async { incoming.accept_with(trust.server.clone())?.await };
        let connection = match handshake.await {
            Ok(connection) => connection,
            Err(error) => return self.complain(format_args!("no handshake with {from}: {error}")),
        };
        let Some(leader) =
            transport::peer(&connection).filter(|leader| !trust.identity.denies(leader))
        else {
            return self.refuse(&connection);
        };
        if transport::answer_version_query(&connection) {
            return self.complain(format_args!("the netcheck on {from} is of another version"));
        }
        let limit = if leader.role == Role::Operator { CONNECTIONS } else { PROLOG_CONNECTIONS };
        if self.connections.get() >= limit {
            return connection.close(transport::BUSY, b"too many connections");
        }
        self.connections.update(|count| count + 1);
        tokio::task::spawn_local(async move {
            tokio::select! {
                () = session::serve(&self.agent, connection.clone(), leader.clone()) => {}
                () = self.until_denied(&leader) => self.refuse(&connection),
            }
            self.connections.update(|count| count - 1);
        });
    }

    async fn until_denied(&self, leader: &Holder) {
        while !self.trust.borrow().identity.denies(leader) {
            tokio::time::sleep(DENIAL_CHECK).await;
            self.trust.borrow_mut().refresh();
        }
    }

    fn refuse(&self, connection: &Connection) {
        connection.close(transport::DENIED, b"the certificate is denied");
        let from = connection.remote_address().ip().to_canonical();
        self.complain(format_args!("refused a denied certificate from {from}"));
    }

    /// Logs a warning, at a limited rate: unauthenticated peers must not be able to fill the log.
    fn complain(&self, message: std::fmt::Arguments) {
        if self.complaints.try_take(1, Instant::now()) {
            tracing::warn!("{}", message.to_string().escape_debug());
        }
    }
}
