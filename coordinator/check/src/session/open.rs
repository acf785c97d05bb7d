//! One check, from the first handshake to the end of the agents' runs.

use std::time::{Duration, SystemTime};

use netcheck_core::model::{Host, HostId, NetId, Record};
use netcheck_core::{networks, words};
use netcheck_proto::calls::{Begin, Call, EndRun};
use netcheck_proto::hostlist;
use netcheck_proto::identity::Role;
use tokio::time::Instant;

use super::agents::{Agents, Answer};
use super::batches::Batches;
use super::connect::connect;
use super::introduce::introduce;
use super::notes;
use super::order::Round;
use crate::fleet::Fleet;
use crate::job::Job;

/// The share of the deadline that reaching the agents may take.
const CONNECT_SHARE: f64 = 0.6;

pub struct Session<'a> {
    pub job: &'a Job,
    pub record: Record,
    pub agents: Agents<'a>,
    pub batches: Batches,
    /// The call that began the agents' runs.
    pub begin: Begin,
    /// Called with a description of each step as it starts.
    pub progress: &'a dyn Fn(&str),
}

impl<'a> Session<'a> {
    /// Reaches the agents and finds their networks. The deadline is counted from `started`.
    pub async fn open<F: Fleet>(
        fleet: &'a F,
        job: &'a Job,
        started: Instant,
        progress: &'a dyn Fn(&str),
    ) -> Self {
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
        progress(&format!("reaching {}", words::count(job.hosts.len(), "agent")));
        let mut agents = connect(fleet, job, &begin, &mut record, [started, until, end]).await;
        record.connected_ms = agents.stamp();
        networks::survey(&mut record, &job.naming);
        record.switches.extend(networks::leaves::heard(&record));
        notes::at_start(job, &mut record);
        Self { job, record, agents, batches: Batches::default(), begin, progress }
    }

    /// Runs end with their connections, unless the fleet `keeps_connections`.
    pub async fn close(mut self, keeps_connections: bool) -> Record {
        notes::at_end(&mut self.record);
        // End relayed runs explicitly: their relays close too, so they would not see the close.
        let is_relayed = |host: &Host| host.agent.as_ref().is_some_and(|agent| agent.via.is_some());
        let closings: Vec<_> = self
            .record
            .hosts
            .keys()
            .filter(|host| keeps_connections || is_relayed(&self.record.hosts[*host]))
            .map(|host| (host, EndRun))
            .collect();
        self.agents.tell(&closings).await;
        Record { elapsed_ms: self.agents.moment(0).elapsed().as_millis() as u64, ..self.record }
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
        self.batches.run(&mut self.agents, self.job, &mut self.record, round.into()).await;
    }

    pub async fn introduce(&mut self, pairs: impl Iterator<Item = (NetId, HostId, HostId)>) {
        introduce(&mut self.agents, &mut self.record, pairs).await;
    }
}

/// Reaches the agents and finds their networks, and sends no probe.
pub async fn reach_agents<F: Fleet>(fleet: &F, job: &Job, started: Instant) -> Record {
    let (mut record, end) = (job.record(), started + job.deadline);
    connect(fleet, job, &begin(fleet, job), &mut record, [started, end, end]).await;
    networks::survey(&mut record, &job.naming);
    notes::note_stalled_sysfs(&mut record);
    record
}

fn begin(fleet: &impl Fleet, job: &Job) -> Begin {
    Begin {
        token: token(),
        nodes: declared_nodes(fleet, job),
        listen_ports: job.policy.slurm.srun_ports,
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
