//! The agents that take part in a check, and calls to many of them at once.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use netcheck_core::model::{ByHost, Contact, HostId, Record};
use netcheck_core::words;
use netcheck_proto::calls::{Call, Hello, ListRdma, OpenRdma, Probe, Refusal};
use netcheck_proto::identity::Holder;
use tokio::time::{Instant, timeout_at};

use super::pace::{Pace, SLOT, SLOT_UNDER_LOAD};
use crate::fleet::{CallError, Link};

/// The most calls in flight at once: more replies would overflow the coordinator's sockets.
const FAN_OUT: usize = 64;

pub struct Agents {
    pub links: ByHost<Option<AnyLink>>,
    /// The links of agents that stopped answering, in case they come back.
    stalled: BTreeMap<HostId, AnyLink>,
    /// How long an answer may be overdue.
    grace: Duration,
    /// When the check began, and when measuring must stop.
    started: Instant,
    pub end: Instant,
    last_stamp_ms: u32,
}

/// A link of any fleet, so that no probe is generic.
#[derive(Clone)]
pub struct AnyLink(Rc<dyn BoxedLink>);

trait BoxedLink {
    fn holder(&self) -> &Holder;
    fn exchange(&self, request: Vec<u8>) -> LocalBoxFuture<'_, Result<Vec<u8>, CallError>>;
}

impl<L: Link> BoxedLink for L {
    fn holder(&self) -> &Holder {
        Link::holder(self)
    }

    fn exchange(&self, request: Vec<u8>) -> LocalBoxFuture<'_, Result<Vec<u8>, CallError>> {
        Link::exchange(self, request).boxed_local()
    }
}

impl Link for AnyLink {
    fn holder(&self) -> &Holder {
        BoxedLink::holder(&*self.0)
    }

    fn exchange(&self, request: Vec<u8>) -> impl Future<Output = Result<Vec<u8>, CallError>> {
        BoxedLink::exchange(&*self.0, request)
    }
}

pub struct Answer<C: Call> {
    /// The call's index among those that were made.
    pub place: usize,
    pub host: HostId,
    pub reply: C::Reply,
    pub took: Duration,
}

impl Agents {
    pub fn new(
        links: ByHost<Option<impl Link + 'static>>,
        grace: Duration,
        started: Instant,
        end: Instant,
    ) -> Self {
        let links = links.into_iter().map(|link| Some(AnyLink(Rc::new(link?)))).collect();
        Self { links, stalled: BTreeMap::new(), grace, started, end, last_stamp_ms: 0 }
    }

    /// Milliseconds since the check began. Stamps never repeat, so they order the measurements.
    pub fn stamp(&mut self) -> u32 {
        self.last_stamp_ms = millis(self.started.elapsed()).max(self.last_stamp_ms + 1);
        self.last_stamp_ms
    }

    pub fn moment(&self, at_ms: u32) -> Instant {
        self.started + Duration::from_millis(at_ms.into())
    }

    pub fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    /// Makes the calls, which should take up to `expected`, and returns the answers
    /// in the calls' order.
    ///
    /// An agent that fails or falls silent leaves the check.
    /// A refusal is noted as `what` left undone.
    pub async fn ask<C: Call>(
        &mut self,
        record: &mut Record,
        what: &str,
        calls: &[(HostId, C)],
        expected: Duration,
    ) -> Vec<Answer<C>> {
        let mut answers = Vec::with_capacity(calls.len());
        let mut refusals = Vec::<(Refusal, BTreeSet<HostId>)>::new();
        for (place, outcome) in self.gather(calls, expected).await {
            let host = calls[place].0;
            match outcome {
                Some((Ok(reply), took)) => answers.push(Answer { place, host, reply, took }),
                Some((Err(CallError::Refused(refusal)), _)) => {
                    match refusals.iter_mut().find(|(known, _)| *known == refusal) {
                        Some((_, hosts)) => drop(hosts.insert(host)),
                        None => refusals.push((refusal, [host].into())),
                    }
                }
                Some((Err(error), _)) => self.dismiss(record, host, error.to_string()),
                None if self.time_left().is_zero() => {
                    record.left_undone(format!("The deadline came during {what}."))
                }
                None => {
                    self.stalled.extend(self.links[host].clone().map(|link| (host, link)));
                    self.dismiss(record, host, "no answer".into());
                }
            }
        }
        for (refusal, hosts) in refusals.into_iter().take(8) {
            let note = format!(
                "{} did not take part in {what}: {refusal}.",
                words::nodes(hosts.iter().map(|host| record.name(*host)))
            );
            // A site's own cap does not fail the check, unless it stops the essential UDP probes.
            match refusal {
                Refusal::OverCap(_) if C::NUMBER != Probe::NUMBER => record.note(note),
                // RDMA that cannot be opened is reported as unchecked.
                _ if [ListRdma::NUMBER, OpenRdma::NUMBER].contains(&C::NUMBER) => record.note(note),
                _ => record.left_undone(note),
            }
        }
        answers
    }

    /// Makes calls and ignores their failures.
    pub async fn tell<C: Call>(&self, calls: &[(HostId, C)]) {
        self.gather(calls, Duration::ZERO).await;
    }

    /// Takes back those of `hosts` that fell silent and now answer on the same connection.
    /// Each gets one try.
    pub async fn readmit(&mut self, record: &mut Record, hosts: impl Iterator<Item = HostId>) {
        let links: Vec<_> = hosts.filter_map(|host| self.stalled.remove_entry(&host)).collect();
        let until = (Instant::now() + self.grace / 2).min(self.end);
        let answers =
            async |link: &AnyLink| matches!(timeout_at(until, link.call(&Hello)).await, Ok(Ok(_)));
        let answered =
            futures_util::future::join_all(links.iter().map(|(_, link)| answers(link))).await;
        for ((host, link), _) in links.into_iter().zip(answered).filter(|(_, answered)| *answered) {
            (self.links[host], record.hosts[host].contact) = (Some(link), Contact::Reached);
        }
    }

    pub fn dismiss(&mut self, record: &mut Record, host: HostId, why: String) {
        if self.links[host].take().is_some() {
            record.hosts[host].contact = Contact::Lost(why);
            if let Some(agent) = &mut record.hosts[host].agent {
                agent.lost_ms = Some(self.stamp());
            }
        }
    }

    /// Each call's outcome and duration, or `None` where it was given up on.
    async fn gather<C: Call>(
        &self,
        calls: &[(HostId, C)],
        expected: Duration,
    ) -> Vec<(usize, Option<Timed<C>>)> {
        // Only calls that should be instant show load by being slow.
        let pace = Pace::new(FAN_OUT, if expected.is_zero() { SLOT_UNDER_LOAD } else { SLOT });
        let mut outcomes = Vec::new();
        let mut pending = FuturesUnordered::new();
        for (place, (host, call)) in calls.iter().enumerate() {
            let Some(link) = &self.links[*host] else {
                continue;
            };
            let slot = outcomes.len();
            outcomes.push((place, None));

            pending.push(pace.run(move || async move {
                let started = Instant::now();
                let outcome = link.call(call).await;
                (slot, outcome, started.elapsed())
            }));
        }
        let mut last_answer = Instant::now();
        loop {
            // If most agents are silent the cause is shared, such as load, so wait longer.
            let grace =
                if 2 * pending.len() > outcomes.len().max(2) { 3 * self.grace } else { self.grace };
            let give_up =
                || ((pace.all_started() + expected).max(last_answer) + grace).min(self.end);
            match timeout_at(give_up(), pending.next()).await {
                Ok(Some((slot, outcome, took))) => {
                    (outcomes[slot].1, last_answer) = (Some((outcome, took)), Instant::now())
                }
                Err(_) if Instant::now() < give_up() => {}
                Ok(None) | Err(_) => return outcomes,
            }
        }
    }
}

type Timed<C> = (Result<<C as Call>::Reply, CallError>, Duration);

pub fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

pub fn micros(duration: Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}
