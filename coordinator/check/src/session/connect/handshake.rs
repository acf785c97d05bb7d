//! First contact with one agent: who it is, and whether it is the node that was meant.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use netcheck_core::model::{Agent, Host, HostId};
use netcheck_proto::calls::{Begin, Hello};
use netcheck_proto::identity::Role;
use netcheck_proto::inventory::{Interface, Inventory};
use tokio::time::Instant;

use crate::fleet::{CallError, Fleet, Link};
use crate::session::agents::micros;

/// Far beyond any real host's inventory, yet too small for a lying agent to overload the check.
const INVENTORY_ITEMS: usize = 50_000;
const NAME_BYTES: usize = 255;
const KEPT_WAIT: Duration = Duration::from_millis(300);

pub struct Handshake<L> {
    pub link: L,
    pub address: SocketAddr,
    pub agent: Agent,
    pub took: Duration,
}

/// A restarted agent silently ignores a kept connection, so a new one is tried in parallel.
pub async fn meet<F: Fleet>(
    fleet: &F,
    begin: &Begin,
    address: SocketAddr,
    via: Option<(HostId, F::Link)>,
) -> Result<Handshake<F::Link>, CallError> {
    if via.is_some() || !fleet.has_kept(address) {
        return greet(fleet, begin, address, via).await;
    }
    let anew = async {
        tokio::time::sleep(KEPT_WAIT).await;
        Box::pin(greet(fleet, begin, address, None)).await
    };
    tokio::select! {
     biased;
     Ok(met) = greet(fleet, begin, address, None) => Ok(met),
     met = anew => met,
    }
}

async fn greet<F: Fleet>(
    fleet: &F,
    begin: &Begin,
    address: SocketAddr,
    via: Option<(HostId, F::Link)>,
) -> Result<Handshake<F::Link>, CallError> {
    let (started, is_kept) = (Instant::now(), fleet.has_kept(address));
    let link = fleet.dial(address, via.as_ref().map(|(_, link)| link)).await?;
    let asked = SystemTime::now();
    let memory = link.last_inventory().filter(|_| is_kept);
    let known = memory.and_then(Cell::take);
    let begin = Begin { known_digest: known.as_ref().map(Inventory::digest), ..begin.clone() };
    let (greeting, begun) = tokio::join!(link.call(&Hello), link.call(&begin));
    let (mut greeting, mut begun) = (greeting?, begun?);
    if let Some(known) = known.filter(|_| begun.is_abridged) {
        begun.inventory = begun.inventory.with_lists_of(known);
    }
    memory.inspect(|it| it.set(Some(begun.inventory.clone())));
    let clock_offset_ms =
        clock_offset_ms(begun.clock_ms, asked, asked.elapsed().unwrap_or_default());
    if link.holder().role == Role::Node {
        greeting.name.clone_from(&link.holder().name);
    }
    let names = [&greeting.name, &greeting.hostname, &greeting.version];
    if !is_plausible(&begun.inventory) || names.iter().any(|name| name.len() > NAME_BYTES) {
        return Err(CallError::Broken("it describes a host that cannot exist".into()));
    }
    let agent = Agent {
        greeting,
        inventory: begun.inventory,
        address: address.ip(),
        via: via.map(|(host, _)| host),
        identity_expires: link.holder().expires,
        clock_offset_ms,
        listener_port: begun.listener_port,
        job_ports: begun.job_ports,
        slowest_call_us: micros(started.elapsed()),
        rdma_after: Vec::new(),
        later: None,
        clock_read_ms: None,
        lost_ms: None,
    };
    Ok(Handshake { link, address, agent, took: started.elapsed() })
}

/// How far a clock is ahead of ours, if it was read in a call that began at `asked`.
pub fn clock_offset_ms(clock_ms: u64, asked: SystemTime, took: Duration) -> i64 {
    let midway = (asked + took / 2).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    clock_ms.min(1 << 50) as i64 - midway.as_millis() as i64
}

pub fn is_plausible(inventory: &Inventory) -> bool {
    let Inventory { interfaces, rdma_ports: ports, product, last_hour, cables, .. } = inventory;
    let weight = |it: &Interface| {
        32 * (it.addresses.len() + 1)
            + it.routes.len()
            + it.uplinks.len()
            + it.errors.len()
            + it.static_neighbours.len()
    };
    let adapters =
        interfaces.iter().map(|it| &it.adapter).chain(ports.iter().map(|it| &it.adapter));
    let counters =
        interfaces.iter().flat_map(|it| &it.errors).chain(ports.iter().flat_map(|it| &it.errors));
    let mut names = adapters
        .flat_map(|it| [&it.slot, &it.model, &it.firmware])
        .chain(product)
        .chain(interfaces.iter().map(|it| &it.name))
        .chain(ports.iter().flat_map(|it| [&it.device, &it.guid, &it.state, &it.physical_state]))
        .chain(counters.map(|(name, _)| name))
        .chain(cables.iter().flat_map(|it| [&it.interface, &it.chassis, &it.switch, &it.port]))
        .chain(last_hour.iter().flat_map(|it| it.counter.iter().chain([&it.port])));
    interfaces.iter().map(weight).sum::<usize>() <= INVENTORY_ITEMS
        && ports.len() <= 256
        && last_hour.len() + cables.len() + inventory.burst_senders.len() <= 512
        && interfaces.iter().all(|it| it.mac.0.len() <= 32)
        && ports.iter().all(|it| it.errors.len() <= 64)
        && names.all(|name| name.len() <= NAME_BYTES)
}

#[derive(Debug, PartialEq)]
pub enum NameMatch {
    /// The agent is the node that was dialled, or nothing suggests otherwise.
    Same,
    /// The agent is another node of the job, of which this name may be an alias.
    Doubtful,
    /// The agent is a sibling of the node: n7 where n5 was meant.
    Other,
}

/// Compares the agent that answered with the host that was dialled.
/// `other` is the job's node of the agent's name.
pub fn name_match<L: Link>(
    host: &Host,
    handshake: &Handshake<L>,
    other: Option<&Host>,
) -> NameMatch {
    let greeting = &handshake.agent.greeting;
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    // If the certificate names the node, the host name that the agent claims is ignored.
    let is_proven = handshake.link.holder().role == Role::Node;
    let claimed = [&greeting.name, if is_proven { &greeting.name } else { &greeting.hostname }]
        .map(|name| short(name));
    let meant =
        [Some(&host.name), host.hostname.as_ref()].into_iter().flatten().map(|name| short(name));
    // "n1-ib" is n1 on another network.
    let extends = |name: &str, own: &str| {
        name.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '_']))
    };
    let shape = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let shares_address = other.is_some_and(|other| other.dial == host.dial);
    if meant.clone().any(|name| claimed.iter().any(|own| extends(&name, own)))
        || shares_address
        || host.name.parse::<std::net::IpAddr>().is_ok()
    {
        NameMatch::Same
    } else if shape(&short(&host.name)) == shape(&claimed[0]) && host.hostname.is_none() {
        NameMatch::Other
    } else if other.is_some() {
        NameMatch::Doubtful
    } else {
        NameMatch::Same
    }
}
