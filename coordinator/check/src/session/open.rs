//! One check, from the first handshake to the end of the agents' runs.

use std::time::{Duration, SystemTime};

use netcheck_core::model::{Host, HostId, Record};
use netcheck_core::{networks, words};
use netcheck_proto::calls::{Begin, Call, EndRun};
use netcheck_proto::hostlist;
use netcheck_proto::identity::Role;
use tokio::time::Instant;

use super::agents::{Agents, Answer};
use super::batches::Batches;
use super::connect::connect;
use super::notes;
use super::order::Round;
use crate::fleet::Fleet;
use crate::job::Job;
use crate::session::order::Order;
use crate::session::{Need, Neighbours};

/// The share of the deadline that reaching the agents may take.
const CONNECT_SHARE: f64 = 0.6;
/// Work that may be thrown away numbers its batches from here, clear of any that follow.
const EARLY_IDS: u32 = 1 << 31;

pub struct Session<'a> {
    pub job: &'a Job,
    pub record: Record,
    pub agents: Agents,
    pub batches: Batches,
    pub neighbours: Neighbours,
    pub(super) bookings: super::arp::Bookings,
    pub(super) resolutions: super::resolution::Resolutions,
    /// The call that began the agents' runs.
    pub begin: Begin,
    /// Called with a description of each step as it starts.
    pub progress: &'a dyn Fn(&str),
}

impl<'a> Session<'a> {
    /// Reaches the agents and finds their networks. The deadline is counted from `started`.
    ///
    /// While a silent host is searched for, `meanwhile` works with the others. Returns whether that
    /// work stands: it is thrown away if another agent turns up.
    pub async fn open<F: Fleet>(
        fleet: &'a F,
        job: &'a Job,
        started: Instant,
        progress: &'a dyn Fn(&str),
        meanwhile: impl AsyncFnOnce(&mut Self),
    ) -> (Self, bool) {
        let mut record = Record {
            started: SystemTime::now(),
            coordinator: netcheck_agent::hostname(),
            timed: true,
            ..job.record()
        };
        // Reserve time for diagnosing and writing the report.
        let reserve = Duration::from_millis(200)
            + Duration::from_millis(2 * job.hosts.len().min(256) as u64)
            + Duration::from_micros(200) * job.hosts.len() as u32;
        let end = started + job.deadline - reserve.min(job.deadline / 4);
        let (begin, until) = (begin(fleet, job), started + job.deadline.mul_f64(CONNECT_SHARE));
        let start = |mut record: Record, mut agents: Agents| {
            record.connected_ms = agents.stamp();
            networks::survey(&mut record, &job.naming);
            networks::infiniband::place(&mut record, &job.infiniband);
            record.switches.extend(networks::leaves::heard(&record));
            let (batches, neighbours, bookings, resolutions) = Default::default();
            Self {
                job,
                record,
                agents,
                batches,
                neighbours,
                bookings,
                resolutions,
                begin: begin.clone(),
                progress,
            }
        };
        let early = async |record, agents| {
            let mut session = start(record, agents);
            session.batches.ids(EARLY_IDS);
            meanwhile(&mut session).await;
            session
        };
        progress(&format!("reaching {}", words::count(job.hosts.len(), "agent")));
        let (agents, early) = connect(
            fleet,
            job,
            &begin,
            &mut record,
            [started, until, end],
            job.is_light().then_some(early),
        )
        .await;
        let has_begun = early.is_some();
        let mut session = match early {
            Some(mut session) => {
                for (known, sought) in session
                    .record
                    .hosts
                    .iter_mut()
                    .zip(record.hosts)
                    .filter(|(it, _)| it.agent.is_none())
                {
                    *known = Host { queries: known.queries, ..sought };
                }
                session
            }
            None => start(record, agents),
        };
        notes::at_start(job, &mut session.record);
        (session, has_begun)
    }

    /// Runs end with their connections.
    pub async fn close(self) -> Record {
        // End relayed runs explicitly: their relays close too, so they would not see the close.
        let is_relayed = |host: &Host| host.agent.as_ref().is_some_and(|agent| agent.via.is_some());
        let closings: Vec<_> = self
            .record
            .hosts
            .keys()
            .filter(|host| is_relayed(&self.record.hosts[*host]))
            .map(|host| (host, EndRun))
            .collect();
        self.agents.tell(&closings).await;
        self.finish().0
    }

    pub(crate) fn finish(mut self) -> (Record, Agents, Neighbours) {
        notes::at_end(&mut self.record);
        self.record
            .hosts
            .iter_mut()
            .filter(|it| it.agent.is_some())
            .for_each(|it| it.last_cables.clear());
        (
            Record {
                elapsed_ms: self.agents.moment(0).elapsed().as_millis() as u64,
                ..self.record
            },
            self.agents,
            self.neighbours,
        )
    }

    /// See [`Agents::ask`].
    pub async fn ask<C: Call>(
        &mut self,
        what: &str,
        calls: &[(HostId, C)],
        expected: Duration,
    ) -> Vec<Answer<C>> {
        self.agents.ask(&mut self.record, what, calls, expected).await
    }

    pub async fn ask_one<C: Call>(
        &mut self,
        what: &str,
        host: HostId,
        call: C,
        expected: Duration,
    ) -> Option<C::Reply> {
        Some(self.ask(what, &[(host, call)], expected).await.pop()?.reply)
    }

    /// Sends batches of UDP probes, and records what became of them.
    pub async fn send(&mut self, round: impl Into<Round>) {
        let (mut round, hop) = (round.into(), |it: &Order| (it.net, it.from, it.to));
        self.read_entries(round.orders.iter().flat_map(|it| [hop(it), (it.net, it.to, it.from)]))
            .await;
        let by_kernel = |session: &Self, it: &Order| {
            session.neighbours.direct(&session.record, hop(it)).is_none()
        };
        // The full-size probes go first, as their pairs cross every port and uplink.
        let mut unbooked: Vec<&Order> = round
            .orders
            .iter()
            .filter(|it| by_kernel(self, it) && !self.is_booked(hop(it)))
            .collect();
        unbooked.sort_by_key(|it| it.size == 0);
        if !unbooked.is_empty() {
            self.book_paths(
                &unbooked.into_iter().map(|it| (hop(it), Need::Must)).collect::<Vec<_>>(),
            )
            .await;
            let wanted = round.orders.len();
            round.orders.retain(|it| !by_kernel(self, it) || self.is_booked(hop(it)));
            if round.orders.len() < wanted {
                self.record.note(
                    "Some pairs were left out: their probes need ARP, and its budget let no more \
                     through by the deadline."
                        .into(),
                );
            }
        }
        self.batches
            .run(&mut self.agents, self.job, &mut self.record, &self.neighbours, round)
            .await;
    }
}

/// Reaches the agents and finds their networks, and sends no probe.
pub async fn reach_agents<F: Fleet>(fleet: &F, job: &Job, started: Instant) -> Record {
    let (mut record, end) = (job.record(), started + job.deadline);
    let no_work = Some(async |_, _| ()).filter(|_| false);
    connect(fleet, job, &begin(fleet, job), &mut record, [started, end, end], no_work).await;
    networks::survey(&mut record, &job.naming);
    networks::infiniband::place(&mut record, &job.infiniband);
    notes::note_stalled_sysfs(&mut record);
    record
}

fn begin(fleet: &impl Fleet, job: &Job) -> Begin {
    Begin {
        token: token(),
        nodes: declared_nodes(fleet, job),
        listen_ports: job.policy.slurm.srun_ports,
        known_digest: None,
    }
}

/// The run's secret. Responders answer anyone who knows it, so it comes from the standard
/// library's random hash keys.
fn token() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), SystemTime::now())
}

/// A node identity must show the agents that the run includes it, under whatever
/// name Slurm has for it.
fn declared_nodes(fleet: &impl Fleet, job: &Job) -> String {
    if fleet.holder().role != Role::Node {
        return String::new();
    }
    hostlist::fold(
        job.nodes().flat_map(|host| [Some(&host.name), host.hostname.as_ref()]).flatten(),
    )
}
