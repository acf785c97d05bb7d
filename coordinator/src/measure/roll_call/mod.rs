//! Reaches every agent: directly if possible, otherwise by asking the others to find it and relay.

mod meeting;
mod search;

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use meeting::{Likeness, Meeting};
use netcheck_proto::calls::{Begin, PingResult, Refusal, Sighting};

use tokio::time::{Instant, timeout_at};

use super::crew::Crew;
use super::pace::{Pace, SLOT_UNDER_LOAD};
use crate::fleet::{CallError, Fleet};
use crate::job::Job;
use crate::record::{Contact, HostId, Record, Resolution};

/// Handshakes at once. With all at once, 256 took 21 s for lost packets; with 32, a third of a second.
pub const HANDSHAKES: usize = 32;
/// Peers start looking for the missing once nobody new has answered for this long.
const QUIET: Duration = Duration::from_millis(150);
/// How long a controller that the user did not name is waited for, once the nodes are there.
const CONTROLLER_WAIT: Duration = Duration::from_millis(50);

enum Event<L> {
    Resolved(HostId, Resolution),
    Met(HostId, Option<HostId>, Box<Result<Meeting<L>, CallError>>),
    PingResult(HostId, Vec<HostId>, Vec<PingResult>),
    Located(HostId, Vec<HostId>, Vec<Sighting>),
}

struct RollCall<'a, F: Fleet> {
    fleet: &'a F,
    job: &'a Job,
    begin: &'a Begin,
    handshakes: &'a Pace,
    record: &'a mut Record,
    by_name: HashMap<&'a str, HostId>,
    events: FuturesUnordered<LocalBoxFuture<'a, Event<F::Link>>>,
    links: Vec<Option<F::Link>>,
    instances: HashMap<u64, HostId>,
    /// Hosts that have neither answered nor refused, and names that are still being looked up.
    missing: BTreeSet<HostId>,
    unresolved: BTreeSet<HostId>,
    /// Agents that answered under a doubtful name, to be accepted if nobody else owns it.
    aliases: Vec<(HostId, Meeting<F::Link>)>,
    search: search::Search,
    last_news: Instant,
    slowest: Duration,
}

/// Fills in each host's resolution, contact and inventory, by `until` at the latest.
pub async fn run<F: Fleet>(
    fleet: &F,
    job: &Job,
    begin: &Begin,
    record: &mut Record,
    until: Instant,
    end: Instant,
) -> Crew<F::Link> {
    let handshakes = Pace::new(HANDSHAKES, SLOT_UNDER_LOAD);
    let wanted =
        record.hosts.iter().enumerate().filter(|(_, host)| host.contact == Contact::Silent);
    let missing: BTreeSet<HostId> = wanted.map(|(id, _)| id).collect();
    let lookup = |host: &HostId| {
        let host = *host;
        fleet
            .resolve(&job.hosts[host].dial)
            .map(move |found| Event::Resolved(host, found))
            .boxed_local()
    };
    let mut call = RollCall {
        events: missing.iter().map(lookup).collect(),
        by_name: job.hosts.iter().map(|host| host.name.as_str()).zip(0..).collect(),
        links: vec![None; record.hosts.len()],
        instances: HashMap::new(),
        unresolved: missing.clone(),
        missing,
        aliases: Vec::new(),
        search: Default::default(),
        last_news: Instant::now(),
        slowest: Duration::ZERO,
        handshakes: &handshakes,
        fleet,
        job,
        begin,
        record,
    };
    call.wait(until).await;
    for (host, meeting) in std::mem::take(&mut call.aliases) {
        if call.missing.remove(&host) {
            call.record.hosts[host].answered_by = None;
            call.enrol(host, meeting);
        }
    }
    Crew { links: call.links, grace: job.patience() + call.slowest.min(2 * job.patience()), end }
}

impl<'a, F: Fleet> RollCall<'a, F> {
    async fn wait(&mut self, until: Instant) {
        while !(self.missing.is_empty() && self.unresolved.is_empty()) {
            let (next_search, give_up) = self.schedule(until);
            let next = async {
                match self.events.next().await {
                    Some(event) => event,
                    None => std::future::pending().await,
                }
            };
            match timeout_at(next_search.min(give_up), next).await {
                Ok(event) => self.handle(event),
                // More dials may have had their turn meanwhile.
                Err(_) => match self.schedule(until) {
                    (_, give_up) if Instant::now() >= give_up => return,
                    (next_search, _) if Instant::now() >= next_search => self.send_out_searchers(),
                    _ => {}
                },
            }
        }
    }

    /// When to send peers out to search, and when to give up on the missing.
    fn schedule(&self, never: Instant) -> (Instant, Instant) {
        let is_required =
            |host: &HostId| self.job.hosts[*host].in_job || self.job.controller_required;
        let is_settled = |host: &HostId| self.search.closed.contains(host) || !is_required(host);
        // A host that was dialled only just now, behind many dead ones, has had no chance yet.
        let (last_news, patience) =
            (self.last_news.max(self.handshakes.all_started()), self.job.patience());
        let (next_search, give_up) =
            if !self.missing.iter().chain(&self.unresolved).any(is_required) {
                (never, last_news + CONTROLLER_WAIT)
            } else if self.unresolved.is_empty() && self.missing.iter().all(is_settled) {
                (never, last_news + QUIET + patience / 5)
            } else if self.instances.is_empty() {
                (never, last_news + 2 * patience)
            } else {
                self.search.schedule(last_news + QUIET, patience, never)
            };
        // Where those that answered were slow to, so may the rest be.
        (next_search, give_up.max(self.last_news + 3 * self.slowest).min(never))
    }

    fn handle(&mut self, event: Event<F::Link>) {
        match event {
            Event::Resolved(host, resolution) => {
                self.unresolved.remove(&host);
                self.record.hosts[host].resolution = resolution;
                if let Resolution::Address(address) = resolution {
                    self.dial(host, SocketAddr::new(address, self.job.control_port_of(host)), None);
                }
            }
            Event::Met(host, via, outcome) if self.missing.contains(&host) => {
                self.on_meeting(host, via, *outcome)
            }
            Event::Met(..) => {}
            Event::PingResult(witness, hosts, results) => self.on_knocks(witness, &hosts, &results),
            Event::Located(searcher, hosts, sightings) => {
                for sighting in sightings {
                    if let Some(host) = hosts.get(usize::from(sighting.name)) {
                        self.dial_through(*host, sighting.control, searcher);
                    }
                }
            }
        }
    }

    fn dial(&mut self, host: HostId, address: SocketAddr, via: Option<HostId>) {
        let relay = via.and_then(|peer| Some((peer, self.links[peer].clone()?)));
        let (fleet, begin, handshakes) = (self.fleet, self.begin, self.handshakes);
        let meeting = handshakes.run(move || meeting::meet(fleet, begin, address, relay));
        self.events.push(
            meeting.map(move |outcome| Event::Met(host, via, Box::new(outcome))).boxed_local(),
        );
    }

    fn on_meeting(
        &mut self,
        host: HostId,
        via: Option<HostId>,
        outcome: Result<Meeting<F::Link>, CallError>,
    ) {
        let contact = match outcome {
            Ok(meeting) => {
                let other = self
                    .by_name
                    .get(meeting.agent.greeting.name.as_str())
                    .map(|other| &self.job.hosts[*other]);
                let likeness = meeting::likeness(&self.job.hosts[host], &meeting, other);
                if likeness == Likeness::Same {
                    self.missing.remove(&host);
                    self.enrol(host, meeting);
                } else if via.is_none() {
                    self.record.hosts[host].answered_by = Some(meeting.agent.greeting.name.clone());
                    self.aliases
                        .extend((likeness == Likeness::Doubtful).then_some((host, meeting)));
                }
                return;
            }
            Err(CallError::Silent) => return,
            // It may be the relay that broke.
            Err(CallError::Broken(_)) if via.is_some() => return,
            Err(CallError::Refused(Refusal::Busy)) => Contact::Busy,
            Err(error) => Contact::Refused(error.to_string()),
        };
        self.missing.remove(&host);
        self.record.hosts[host].contact = contact;
    }

    fn enrol(&mut self, host: HostId, meeting: Meeting<F::Link>) {
        self.last_news = Instant::now();
        self.slowest = self.slowest.max(meeting.took);
        let mut keeper = host;
        if let Some(first) = self.instances.get(&meeting.agent.greeting.instance).copied()
            && self.record.hosts[first]
                .agent
                .as_ref()
                .is_some_and(|it| it.greeting.name == meeting.agent.greeting.name)
        {
            // The earlier name stands for the host, whichever answered first.
            keeper = first.min(host);
            let alias = first.max(host);
            (self.links[alias], self.record.hosts[alias].agent) = (None, None);
            self.record.hosts[alias].contact = Contact::SameHost(keeper);
            for other in self
                .record
                .hosts
                .iter_mut()
                .filter(|other| other.contact == Contact::SameHost(alias))
            {
                other.contact = Contact::SameHost(keeper);
            }
            if self.record.controller == Some(alias) {
                self.record.controller = Some(keeper);
            }
        }
        if keeper == host {
            self.instances.insert(meeting.agent.greeting.instance, host);
            // A way round is not worth keeping: the next check must try the direct one again.
            if meeting.agent.via.is_none() {
                self.fleet.keep(meeting.address, &meeting.link);
            }
            self.record.hosts[host].contact = Contact::Reached;
            (self.links[host], self.record.hosts[host].agent) =
                (Some(meeting.link), Some(meeting.agent));
        }
    }
}
