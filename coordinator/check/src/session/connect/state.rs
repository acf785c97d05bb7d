//! What is known while the agents are being reached.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use netcheck_core::model::{ByHost, HostId, Record, Resolution};
use netcheck_proto::calls::{Begin, PingResult, Sighting};
use tokio::time::Instant;

use super::handshake::{self, Handshake};
use crate::fleet::{CallError, Fleet};
use crate::job::Job;
use crate::session::pace::Pace;

/// Peers start searching for missing hosts once no new agent has answered for this long.
/// That is enough to resend one lost handshake packet.
pub const QUIET: Duration = Duration::from_millis(100);
/// Time for the witnesses to report back.
const MARGIN: Duration = Duration::from_millis(150);
const ROUNDS: u32 = 3;

pub enum Event<L> {
    Resolved(HostId, Resolution),
    Met(HostId, Option<HostId>, Box<Result<Handshake<L>, CallError>>),
    Pinged(HostId, Vec<HostId>, Vec<PingResult>),
    Located(HostId, Vec<HostId>, Vec<Sighting>),
    /// Broadcasts work on the link of these hosts.
    Sought(Vec<HostId>),
}

pub struct Dialler<'a, F: Fleet> {
    pub fleet: &'a F,
    pub job: &'a Job,
    pub begin: &'a Begin,
    pub handshakes: &'a Pace,
    pub record: &'a mut Record,
    pub by_name: HashMap<&'a str, HostId>,
    pub events: FuturesUnordered<LocalBoxFuture<'a, Event<F::Link>>>,
    pub links: ByHost<Option<F::Link>>,
    pub instances: HashMap<u64, HostId>,
    /// Hosts that have neither answered nor refused, and names that are still being looked up.
    pub missing: BTreeSet<HostId>,
    pub unresolved: BTreeSet<HostId>,
    /// Agents that answered under a doubtful name, to be accepted if nobody else owns it.
    pub aliases: Vec<(HostId, Handshake<F::Link>)>,
    pub search: Search,
    pub last_news: Instant,
    pub slowest: Duration,
    /// When the check began.
    pub started: Instant,
}

#[derive(Default)]
pub struct Search {
    pub began: Option<Instant>,
    pub rounds: u32,
    /// A later time to give up, set when a missing host turns out to be alive or slow.
    pub extended: Option<Instant>,
    pub witnesses: HashMap<HostId, HashSet<HostId>>,
    pub paths: HashMap<HostId, Vec<(SocketAddr, HostId)>>,
    pub tunnels: HashMap<HostId, usize>,
    pub arp_loads: HashMap<HostId, usize>,
    /// Hosts that refused the ping because no agent listens there.
    pub closed: HashSet<HostId>,
}

impl Search {
    /// When to search next, and when to give up. `quiet` is [`QUIET`] after the last answer.
    /// The missing hosts `are_gone` once every witness has reported that nothing answers.
    pub fn schedule(
        &self,
        quiet: Instant,
        timeout: Duration,
        are_gone: bool,
        never: Instant,
    ) -> (Instant, Instant) {
        let Some(began) = self.began else { return (quiet, never) };
        let next =
            if self.rounds < ROUNDS { began + timeout * self.rounds / ROUNDS } else { never };
        let reported = if are_gone { began } else { began + timeout + MARGIN };
        let give_up = reported.max(quiet + timeout / 4);
        (next, give_up.max(self.extended.unwrap_or(give_up)))
    }

    pub fn extend(&mut self, until: Instant) {
        self.extended = self.extended.max(Some(until));
    }
}

impl<F: Fleet> Dialler<'_, F> {
    pub fn dial(&mut self, host: HostId, address: SocketAddr, via: Option<HostId>) {
        let relay = via.and_then(|peer| Some((peer, self.links[peer].clone()?)));
        let (fleet, begin, handshakes) = (self.fleet, self.begin, self.handshakes);
        let handshake = handshakes.run(move || handshake::meet(fleet, begin, address, relay));
        self.events.push(
            handshake.map(move |outcome| Event::Met(host, via, Box::new(outcome))).boxed_local(),
        );
    }
}
