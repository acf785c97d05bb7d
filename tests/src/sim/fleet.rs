//! Connects the coordinator to simulated agents in memory. Control traffic suffers the faults too.

use std::cell::Cell;
use std::future::pending;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use netcheck_check::fleet::{CallError, Fleet, Link};
use netcheck_core::model::Resolution;
use netcheck_proto::identity::{Holder, Role};

use super::agent::Agents;
use super::faults::What;
use super::timing::{MILLISECOND, Moment, SECOND};
use super::traffic::{Leg, Packet, Path};

/// QUIC's first timeouts for a lost packet, before and after it knows the round trip.
const HANDSHAKE_TIMEOUT: Moment = 300 * MILLISECOND;
const CALL_TIMEOUT: Moment = 30 * MILLISECOND;
/// A connection that is stalled for this long is over.
const IDLE_TIMEOUT: Moment = 6 * SECOND;

pub struct SimFleet {
    agents: Rc<Agents>,
    holder: Holder,
}

#[derive(Clone)]
pub struct SimLink(Rc<Connection>);

struct Connection {
    agents: Rc<Agents>,
    host: usize,
    holder: Holder,
    /// The hops from the coordinator through any relay to the agent, each with its flow.
    hops: Vec<(Path, u64)>,
    has_timed_out: Cell<bool>,
}

impl SimFleet {
    pub fn new(agents: Rc<Agents>) -> Self {
        Self { agents, holder: holder(Role::Operator, "operator".into()) }
    }
}

impl Fleet for SimFleet {
    type Link = SimLink;

    fn holder(&self) -> &Holder {
        &self.holder
    }

    async fn resolve(&self, name: &str) -> Resolution {
        let world = &self.agents.world;
        let host =
            world.cluster.host_named(name).filter(|host| !world.suffers(*host, What::NameUnknown));
        host.map_or(Resolution::NotFound, |host| {
            Resolution::Address(world.cluster.address(host, 0))
        })
    }

    async fn dial(&self, address: SocketAddr, via: Option<&SimLink>) -> Result<SimLink, CallError> {
        let (agents, world, now) = (self.agents.clone(), &self.agents.world, self.agents.now());
        let from = via.map_or(world.cluster.head(), |relay| relay.0.host);
        let path = world.path(from, None, address.ip(), now);
        let Some(path) = path.filter(|path| world.runs_agent(path.hosts[1])) else {
            return pending().await;
        };
        let host = path.hosts[1];
        let mut hops = via.map_or(Vec::new(), |relay| relay.0.hops.clone());
        hops.push((path, agents.rng(host).u64(..)));
        let holder = holder(Role::Node, world.cluster.name(host));
        let connection = Connection { agents, host, holder, hops, has_timed_out: false.into() };
        let answered = connection
            .deliver(Leg::There, now, HANDSHAKE_TIMEOUT)
            .and_then(|arrived| connection.deliver(Leg::Back, arrived, HANDSHAKE_TIMEOUT));
        let Some(answered) = answered else { return pending().await };
        self.agents.sleep_until(answered).await;
        Ok(SimLink(Rc::new(connection)))
    }
}

impl Link for SimLink {
    fn holder(&self) -> &Holder {
        &self.0.holder
    }

    async fn exchange(&self, request: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let (connection, agents) = (&self.0, &self.0.agents);
        if connection.has_timed_out.get() {
            return Err(CallError::Silent);
        }
        let now = agents.now();
        let arrived = connection.deliver_or_time_out(Leg::There, now).await?;
        // The clock ticks in milliseconds, so a sleep for less would make every call slower.
        if arrived - now >= MILLISECOND {
            agents.sleep_until(arrived).await;
        }
        let (reply, done) = agents.answer(connection.host, &request, arrived);
        agents.sleep_until(connection.deliver_or_time_out(Leg::Back, done).await?).await;
        Ok(reply)
    }
}

impl Connection {
    async fn deliver_or_time_out(&self, leg: Leg, sent: Moment) -> Result<Moment, CallError> {
        if let Some(arrived) = self.deliver(leg, sent, CALL_TIMEOUT) {
            return Ok(arrived);
        }
        self.agents.sleep_until(sent + IDLE_TIMEOUT).await;
        self.has_timed_out.set(true);
        Err(CallError::Silent)
    }

    /// When a message arrives. After each timeout QUIC sends two packets, and doubles the timeout.
    fn deliver(&self, leg: Leg, sent: Moment, timeout: Moment) -> Option<Moment> {
        let mut rng = self.agents.rng(self.host);
        let delays = (0..).map(|timeouts| timeout * ((1 << timeouts) - 1));
        let delays = delays.take_while(|delay| *delay < IDLE_TIMEOUT);
        let mut packets = delays.flat_map(|delay| [delay; 2]).skip(1);
        packets.find_map(|delay| self.forward(leg, sent + delay, &mut rng))
    }

    /// When one packet has passed every hop.
    fn forward(&self, leg: Leg, sent: Moment, rng: &mut Rng) -> Option<Moment> {
        let pass = |now, (path, flow): &(Path, u64)| {
            self.agents.traffic.send(path, leg, Packet::repeated(*flow), now, rng)
        };
        match leg {
            Leg::There => self.hops.iter().try_fold(sent, pass),
            Leg::Back => self.hops.iter().try_rfold(sent, pass),
        }
    }
}

fn holder(role: Role, name: String) -> Holder {
    let expires = SystemTime::now() + Duration::from_secs(365 * 86_400);
    Holder { role, name, serial: "1".into(), expires }
}
