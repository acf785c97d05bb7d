//! Connects the coordinator to simulated agents in memory. Control traffic suffers the faults too.

use std::future::pending;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use netcheck_coordinator::fleet::{CallError, Fleet, Link};
use netcheck_coordinator::record::Resolution;
use netcheck_proto::identity::{Holder, Role};
use tokio::time::sleep;

use super::agent::Agents;
use super::faults::What;
use super::world::Way;

/// QUIC's first timeouts for a lost packet, before and after it knows the round trip.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(300);
const CALL_TIMEOUT: Duration = Duration::from_millis(30);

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
    /// The last hop, which starts at the relay if there is one.
    ways: [Way; 2],
    flow: u64,
    via: Option<SimLink>,
}

impl SimFleet {
    pub fn new(agents: Agents) -> Self {
        Self { agents: Rc::new(agents), holder: holder(Role::Operator, "operator".into()) }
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
            Resolution::Address(world.cluster.address(host, 0).into())
        })
    }

    async fn dial(&self, address: SocketAddr, via: Option<&SimLink>) -> Result<SimLink, CallError> {
        let world = &self.agents.world;
        let from = via.map_or(world.cluster.head(), |relay| relay.0.host);
        let target = world.cluster.owner(address.ip()).filter(|(host, _)| world.runs_agent(*host));
        let Some((host, net)) = target else { return pending().await };
        let flow = self.agents.rng(host).u64(..);
        let ways = world
            .round_trip(net, from, host)
            .filter(|ways| ways.iter().all(|way| way.is_alive(flow)));
        let Some(ways) = ways else { return pending().await };
        let holder = holder(Role::Node, world.cluster.name(host));
        let connection =
            Connection { agents: self.agents.clone(), host, holder, ways, flow, via: via.cloned() };
        sleep(connection.round_trip(HANDSHAKE_TIMEOUT)).await;
        Ok(SimLink(Rc::new(connection)))
    }
}

impl Link for SimLink {
    fn holder(&self) -> &Holder {
        &self.0.holder
    }

    async fn exchange(&self, request: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let (reply, took) = self.0.agents.answer(self.0.host, &request);
        sleep(took + self.0.round_trip(CALL_TIMEOUT)).await;
        Ok(reply)
    }
}

impl Connection {
    /// After each timeout QUIC sends two packets, and doubles the next.
    fn round_trip(&self, timeout: Duration) -> Duration {
        let mut rng = self.agents.rng(self.host);
        let mut took =
            self.via.as_ref().map_or(Duration::ZERO, |relay| relay.0.round_trip(timeout));
        for way in &self.ways {
            let mut arrives = |timeouts: &u32| {
                (0..=(*timeouts).min(1)).any(|_| way.carries(self.flow, 0, &mut rng))
            };
            let timeouts = (0..10).find(&mut arrives).unwrap_or(10);
            took += Duration::from_micros(way.delay_us.into()) + timeout * ((1 << timeouts) - 1);
        }
        took
    }
}

fn holder(role: Role, name: String) -> Holder {
    let expires = SystemTime::now() + Duration::from_secs(365 * 86_400);
    Holder { role, name, serial: "1".into(), expires }
}
