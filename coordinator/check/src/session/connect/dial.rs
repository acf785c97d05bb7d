//! Dials every host, and enrols the agents that answer.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::{FutureExt, StreamExt};
use netcheck_core::model::{Contact, HostId, Record, Resolution};
use netcheck_proto::calls::{Begin, Refusal};
use tokio::time::{Instant, timeout_at};

use super::handshake::{self, Handshake, NameMatch};
use super::state::{Dialler, Event, QUIET};
use crate::fleet::{CallError, Fleet};
use crate::job::Job;
use crate::session::agents::Agents;
use crate::session::pace::{Pace, SLOT_UNDER_LOAD};

/// Concurrent handshakes. 256 at once took 21 s for lost packets;
/// 32 at a time, a third of a second.
pub const HANDSHAKES: usize = 32;
/// A sound node answers sooner than this, even under load.
const SILENCE: Duration = Duration::from_millis(500);
/// How long a controller that the user did not name is waited for, once the nodes are there.
const CONTROLLER_WAIT: Duration = Duration::from_millis(50);

/// Fills in each host's resolution, contact and inventory, by `until` at the latest.
///
/// If only the search for silent hosts is left, `meanwhile` gets the agents so far. Its result is
/// returned unless more turn up.
pub async fn connect<F: Fleet, T>(
    fleet: &F,
    job: &Job,
    begin: &Begin,
    record: &mut Record,
    [started, until, end]: [Instant; 3],
    meanwhile: Option<impl AsyncFnOnce(Record, Agents) -> T>,
) -> (Agents, Option<T>) {
    let handshakes = Pace::new(HANDSHAKES, SLOT_UNDER_LOAD);
    let wanted = record.hosts.iter_enumerated().filter(|(_, host)| host.contact == Contact::Silent);
    let missing: BTreeSet<HostId> = wanted.map(|(id, _)| id).collect();
    let lookup = |host: &HostId| {
        let host = *host;
        fleet
            .resolve(&job.hosts[host].dial)
            .map(move |found| Event::Resolved(host, found))
            .boxed_local()
    };
    let mut call = Dialler {
        events: missing.iter().map(lookup).collect(),
        by_name: job.hosts.iter().map(|host| host.name.as_str()).zip((0..).map(HostId)).collect(),
        links: vec![None; record.hosts.len()].into(),
        instances: HashMap::new(),
        unresolved: missing.clone(),
        missing,
        aliases: Vec::new(),
        search: Default::default(),
        last_news: Instant::now(),
        slowest: Duration::ZERO,
        started,
        handshakes: &handshakes,
        fleet,
        job,
        begin,
        record,
    };
    let agents = |call: &Dialler<'_, F>| {
        Agents::new(
            call.links.clone(),
            job.reply_timeout() + call.slowest.min(2 * job.reply_timeout()),
            started,
            end,
        )
    };
    let is_over = call.wait(until, meanwhile.is_some()).await;
    let Some(meanwhile) = meanwhile.filter(|_| !is_over) else {
        call.finish();
        return (agents(&call), None);
    };
    let reached =
        |call: &Dialler<'_, F>| call.record.hosts.iter().filter(|it| it.was_checked()).count();
    let (before, work) = (reached(&call), Box::pin(meanwhile(call.record.clone(), agents(&call))));
    let searching = Box::pin(async {
        call.wait(until, false).await;
        call.finish();
        reached(&call) == before
    });
    let done = match select(work, searching).await {
        Either::Left((done, searching)) => searching.await.then_some(done),
        Either::Right((true, work)) => Some(work.await),
        Either::Right((false, _)) => None,
    };
    (agents(&call), done)
}

impl<'a, F: Fleet> Dialler<'a, F> {
    fn finish(&mut self) {
        if self.missing.iter().any(|host| self.job.hosts[*host].in_job) {
            self.fleet.on_silence();
        }
        for (host, handshake) in std::mem::take(&mut self.aliases) {
            if self.missing.remove(&host) {
                self.record.hosts[host].answered_by = None;
                self.enrol(host, handshake);
            }
        }
    }

    /// Returns false if it `may_pause`, and the search has had no sign of life for a while.
    async fn wait(&mut self, until: Instant, may_pause: bool) -> bool {
        let mut has_told = false;
        while !(self.missing.is_empty() && self.unresolved.is_empty()) {
            let (next_search, give_up) = self.schedule(until);
            let alarm = if has_told { until + SILENCE } else { self.last_news + SILENCE };
            let is_hopeless = may_pause
                && self.unresolved.is_empty()
                && self.search.extended.is_none()
                && self.search.closed.is_empty();
            let pause = self
                .search
                .began
                .filter(|_| is_hopeless)
                .map(|began| began.max(self.last_news) + 2 * QUIET);
            let next = async {
                match self.events.next().await {
                    Some(event) => event,
                    None => std::future::pending().await,
                }
            };
            match timeout_at(
                next_search.min(give_up).min(alarm).min(pause.unwrap_or(give_up)),
                next,
            )
            .await
            {
                Ok(event) => self.handle(event),
                Err(_) if pause.is_some_and(|it| Instant::now() >= it) => return false,
                Err(_) if Instant::now() >= alarm => {
                    self.fleet.on_silence();
                    has_told = true;
                }
                // Schedule again: more queued dials may have started meanwhile.
                Err(_) => match self.schedule(until) {
                    (_, give_up) if Instant::now() >= give_up => return true,
                    (next_search, _) if Instant::now() >= next_search => self.send_out_searchers(),
                    _ => {}
                },
            }
        }
        true
    }

    /// When to send peers out to search, and when to give up on the missing.
    fn schedule(&self, never: Instant) -> (Instant, Instant) {
        let is_required = |host: &HostId| self.job.needs(*host);
        let is_settled = |host: &HostId| self.search.closed.contains(host) || !is_required(host);
        // Count from the last dial, which may have been queued behind many dead hosts.
        let (last_news, timeout) =
            (self.last_news.max(self.handshakes.all_started()), self.job.reply_timeout());
        let (next_search, give_up) =
            if !self.missing.iter().chain(&self.unresolved).any(is_required) {
                (never, last_news + CONTROLLER_WAIT)
            } else if self.unresolved.is_empty() && self.missing.iter().all(is_settled) {
                // Wait briefly: the search would show at once if another
                // network leads to the agent.
                (never, last_news + 2 * QUIET)
            } else if self.instances.is_empty() {
                (never, last_news + 2 * timeout)
            } else {
                let are_gone = self.unresolved.is_empty()
                    && self.missing.iter().all(|host| is_settled(host) || self.is_gone(*host));
                self.search.schedule(last_news + QUIET, timeout, are_gone, never)
            };
        // If the agents that answered were slow, the rest may be too.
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
                self.on_handshake(host, via, *outcome)
            }
            Event::Met(..) => {}
            Event::Sought(hosts) => {
                hosts.into_iter().for_each(|host| self.record.hosts[host].was_sought = true)
            }
            Event::Pinged(witness, hosts, results) => self.on_pings(witness, &hosts, &results),
            Event::Located(searcher, hosts, sightings) => {
                for sighting in sightings {
                    if let Some(host) = hosts.get(usize::from(sighting.name)) {
                        self.dial_through(*host, sighting.control, searcher);
                    }
                }
            }
        }
    }

    fn on_handshake(
        &mut self,
        host: HostId,
        via: Option<HostId>,
        outcome: Result<Handshake<F::Link>, CallError>,
    ) {
        let contact = match outcome {
            Ok(handshake) => {
                let other = self
                    .by_name
                    .get(handshake.agent.greeting.name.as_str())
                    .map(|other| &self.job.hosts[*other]);
                let name_match = handshake::name_match(&self.job.hosts[host], &handshake, other);
                if name_match == NameMatch::Same {
                    self.missing.remove(&host);
                    self.enrol(host, handshake);
                } else if name_match == NameMatch::Other
                    && via.is_none()
                    && handshake.agent.greeting.hostname.split('.').next()
                        == Some(&self.job.hosts[host].name)
                {
                    self.missing.remove(&host);
                    let why = format!(
                        "it was given the certificate of {}, and needs its own in \
                         /etc/netcheck/node",
                        handshake.agent.greeting.name
                    );
                    self.record.hosts[host].contact = Contact::Refused(why);
                } else if via.is_none() {
                    self.record.hosts[host].answered_by =
                        Some(handshake.agent.greeting.name.clone());
                    self.aliases
                        .extend((name_match == NameMatch::Doubtful).then_some((host, handshake)));
                }
                return;
            }
            Err(CallError::Silent) => return,
            // It may be the relay that broke.
            Err(CallError::Broken(_)) if via.is_some() => return,
            Err(CallError::Refused(Refusal::Busy)) => Contact::Busy,
            Err(CallError::OtherVersion(version)) => Contact::OtherVersion {
                agent: version,
                coordinator: env!("CARGO_PKG_VERSION").into(),
            },
            Err(error) => Contact::Refused(error.to_string()),
        };
        self.missing.remove(&host);
        self.record.hosts[host].contact = contact;
    }

    fn enrol(&mut self, host: HostId, handshake: Handshake<F::Link>) {
        self.last_news = Instant::now();
        self.slowest = self.slowest.max(handshake.took);
        let mut keeper = host;
        if let Some(first) = self.instances.get(&handshake.agent.greeting.instance).copied()
            && self.record.hosts[first]
                .agent
                .as_ref()
                .is_some_and(|it| it.greeting.name == handshake.agent.greeting.name)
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
            self.instances.insert(handshake.agent.greeting.instance, host);
            // Keep no relayed link: the next check must try the direct path again.
            if handshake.agent.via.is_none() {
                self.fleet.keep(handshake.address, &handshake.link);
            }
            self.record.hosts[host].contact = Contact::Reached;
            (self.links[host], self.record.hosts[host].agent) =
                (Some(handshake.link), Some(handshake.agent));
        }
    }
}
