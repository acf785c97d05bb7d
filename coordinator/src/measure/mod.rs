//! Carries out a check: calls the agents as the plans say, and writes down what they report.

mod broadcasts;
mod crew;
mod messages;
mod names;
mod pace;
mod probing;
mod roll_call;

use std::time::{Duration, SystemTime};

use crew::Crew;
use netcheck_proto::calls::{Begin, EndRun, TakeInventory};
use netcheck_proto::hostlist;
use netcheck_proto::identity::Role;
use probing::Prober;
use tokio::time::Instant;

use crate::diagnose::{Case, Causes};
use crate::fleet::{Fleet, Link};
use crate::job::{Job, Pairs, Probe};
use crate::plan::{self, Round, sweep};
use crate::record::{Host, Record, Testimony};
use crate::{networks, words};

/// Each round narrows a fault down; an MTU search, the longest, takes about seven.
const RETEST_ROUNDS: usize = 12;
/// The share of the deadline that reaching the agents may take.
const ROLL_CALL_SHARE: f64 = 0.6;

/// Who watches a check, and whether its connections outlast it.
pub struct Attendance<'a> {
    /// Told what the check is doing now.
    pub progress: &'a dyn Fn(&str),
    /// EndRun the run explicitly, because the fleet keeps its connections open.
    pub keeps_connections: bool,
}

impl Default for Attendance<'_> {
    fn default() -> Self {
        Self { progress: &|_| {}, keeps_connections: false }
    }
}

/// Checks the job. It returns in time to report by the deadline, which is counted from `started`.
pub async fn check<F: Fleet>(
    fleet: &F,
    job: &Job,
    started: Instant,
    attendance: &Attendance<'_>,
) -> Record {
    let mut record = Record {
        started: SystemTime::now(),
        coordinator: netcheck_agent::hostname(),
        ..job.record()
    };
    // Diagnosing and writing the report takes its time too.
    let reserve = Duration::from_millis(200)
        + Duration::from_millis(2 * job.hosts.len().min(256) as u64)
        + Duration::from_micros(200) * job.hosts.len() as u32;
    let end = started + job.deadline - reserve.min(job.deadline / 4);
    let begin = begin(fleet, job);

    (attendance.progress)(&format!("reaching {}", words::count(job.hosts.len(), "agent")));
    let mut crew = roll_call::run(
        fleet,
        job,
        &begin,
        &mut record,
        started + job.deadline.mul_f64(ROLL_CALL_SHARE),
        end,
    )
    .await;
    record.networks = networks::find(&record, &job.naming);
    note_missing_privileges(&mut record);
    note_unheard_launches(job, &mut record);
    for expiry in crate::review::agents::expiries(&record, fleet.holder(), record.started) {
        record.note(format!("{}. {}.", expiry.summary, expiry.advice));
    }
    note_unknown_ties(&mut record);
    note_missing_controller(job, &mut record);

    (attendance.progress)(&format!("probing {}", words::count(record.networks.len(), "network")));
    let mut prober = Prober::default();
    probe_pairs(&mut crew, &mut prober, job, &mut record, attendance).await;
    note_crowded_agents(&mut record);

    // The probes that follow change nothing that is known of the pairs, so that is worked out once.
    let pairs = record.clone();
    let case = Case::new(&pairs);
    let causes = Causes::find(&case);
    if job.runs(Probe::MessageTimeout) {
        (attendance.progress)("rehearsing Slurm's messages");
        messages::run(&mut crew, &mut record, &case, &causes).await;
    }
    let mut broadcaster =
        broadcasts::Broadcaster { crew: &mut crew, prober: &mut prober, record: &mut record, job };
    if job.runs(Probe::ArpBurst) {
        (attendance.progress)("rehearsing a job's ARP burst");
        broadcaster.bursts(&case, &causes).await;
    }
    if job.runs(Probe::Storm) {
        broadcaster.storm(attendance.progress).await;
    }

    if job.looks_up_names {
        names::run(&mut crew, &mut record, job.patience()).await;
    }
    read_rdma_counters(&mut crew, &mut record).await;

    // Relays close along with everything else, so an agent behind one would not hear that the run is over.
    let is_relayed = |host: &Host| host.agent.as_ref().is_some_and(|agent| agent.via.is_some());
    let closings: Vec<_> = (0..record.hosts.len())
        .filter(|host| attendance.keeps_connections || is_relayed(&record.hosts[*host]))
        .map(|host| (host, EndRun))
        .collect();
    crew.tell(&record, &closings).await;
    record.elapsed_ms = started.elapsed().as_millis() as u64;
    record
}

/// Reaches the agents and does no more.
pub async fn muster<F: Fleet>(fleet: &F, job: &Job, started: Instant) -> Record {
    let (mut record, end) = (job.record(), started + job.deadline);
    roll_call::run(fleet, job, &begin(fleet, job), &mut record, end, end).await;
    record
}

fn begin(fleet: &impl Fleet, job: &Job) -> Begin {
    Begin {
        token: token(),
        nodes: declared_nodes(fleet, job),
        listen_ports: job.policy.slurm.srun_ports,
    }
}

async fn probe_pairs<L: Link>(
    crew: &mut Crew<L>,
    prober: &mut Prober,
    job: &Job,
    record: &mut Record,
    attendance: &Attendance<'_>,
) {
    let peer_limit = sweep::peer_limit(record);
    let orders = sweep::first(&Case::new(record), job.pairs, peer_limit);
    prober.run(crew, job, record, Round { orders, knocks: Vec::new() }).await;
    if record.networks.iter().any(|network| !sweep::covers_all(network, job.pairs, peer_limit)) {
        match job.pairs {
            Pairs::All => sweep_in_waves(crew, prober, job, record).await,
            Pairs::Auto if job.nodes().count() <= sweep::ALL_PAIRS_NODES => {
                record.note("Pairs were sampled, to spare the neighbour tables and ARP caps; `--pairs all` probes the rest in waves.".into());
            }
            _ => {}
        }
    }
    for number in 0..RETEST_ROUNDS {
        let round = plan::retests(&Case::new(record), number, job.patience());
        if round.is_empty() {
            return;
        }
        if round.orders.iter().any(|order| order.wait >= crew.time_left())
            || crew.time_left().is_zero()
        {
            return record.left_undone(
                "The deadline left no time to retest every suspect; raise `--deadline`.".into(),
            );
        }
        (attendance.progress)(&format!(
            "retesting {}",
            words::count(round.orders.len(), "suspect pair")
        ));
        prober.run(crew, job, record, round).await;
    }
}

/// Works through all pairs, never taking more than half of the room that the neighbour tables have at the time.
async fn sweep_in_waves<L: Link>(
    crew: &mut Crew<L>,
    prober: &mut Prober,
    job: &Job,
    record: &mut Record,
) {
    const PAUSE: Duration = Duration::from_secs(1);
    let last = record.networks.iter().map(|network| network.ends.len() / 2).max().unwrap_or(0);
    let mut next = 1;
    while next <= last {
        // The rest of the check needs its time too.
        if crew.time_left() < PAUSE + 3 * job.patience() {
            return record.left_undone("The deadline came before all pairs were probed: neighbour entries take a minute to expire.".into());
        }
        let calls: Vec<_> = record.agents().map(|(host, _)| (host, TakeInventory)).collect();
        let mut now = Record {
            networks: record.networks.clone(),
            ..Record::new(record.hosts.clone(), Default::default())
        };
        for answer in crew.ask(record, "the inventory", &calls, Duration::ZERO).await {
            if let Some(agent) = &mut now.hosts[answer.host].agent {
                agent.inventory = answer.reply;
            }
        }
        // Each offset gives a node two more peers.
        let width = sweep::peer_limit(&now).min(sweep::ALL_PAIRS_NODES) / 2;
        let orders = sweep::wave(&Case::new(record), next..next + width);
        prober.run(crew, job, record, Round { orders, knocks: Vec::new() }).await;
        next += width;
        if next <= last {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

async fn read_rdma_counters<L: Link>(crew: &mut Crew<L>, record: &mut Record) {
    let has_ports = record
        .agents()
        .filter(|(_, agent)| agent.inventory.rdma_ports.iter().any(|port| port.is_active()));
    let calls: Vec<_> = has_ports.map(|(host, _)| (host, TakeInventory)).collect();
    if !calls.is_empty() {
        record.note("RDMA ports were read from sysfs; the RDMA data path was not tested.".into());
    }
    for answer in crew.ask(record, "the reading of RDMA counters", &calls, Duration::ZERO).await {
        if let Some(agent) = &mut record.hosts[answer.host].agent {
            agent.rdma_after = answer.reply.rdma_ports;
            agent.rdma_after.truncate(agent.inventory.rdma_ports.len());
        }
    }
}

/// Responders answer whoever knows it, so it comes from the keys that the standard library draws from the system.
fn token() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), SystemTime::now())
}

/// A node identity must show the agents that the run includes it, under whatever name Slurm has for it.
fn declared_nodes(fleet: &impl Fleet, job: &Job) -> String {
    if fleet.holder().role != Role::Node {
        return String::new();
    }
    hostlist::fold(
        job.nodes().flat_map(|host| [Some(&host.name), host.hostname.as_ref()]).flatten(),
    )
}

fn note_missing_privileges(record: &mut Record) {
    let lacking: Vec<_> = record
        .agents()
        .filter(|(_, agent)| !agent.greeting.raw_sockets)
        .map(|(host, _)| record.name(host))
        .collect();
    if !lacking.is_empty() {
        let note = format!(
            "Without CAP_NET_RAW, {} sent no ARP frames: duplicate addresses may go unseen, and UDP broadcasts stand in for the ARP burst.",
            words::nodes(lacking)
        );
        record.note(note);
    }
}

fn note_crowded_agents(record: &mut Record) {
    let crowded = record.crowded();
    if !crowded.is_empty() {
        let note = format!(
            "{} answered late while serving several checks at once, so that delay was not judged.",
            words::nodes(crowded.into_iter().map(|host| record.name(host)))
        );
        record.note(note);
    }
}

/// The usual advice, to start the agent, does not fit one that was just seen to start.
fn note_unheard_launches(job: &Job, record: &mut Record) {
    let is_silent = |id: &usize| record.hosts[*id].is_unknown();
    let silent: Vec<_> = job.control_ports.keys().copied().filter(is_silent).collect();
    for &host in &silent {
        // Having launched an agent, it is its own witness that it is up.
        record.hosts[host].testimony.push(Testimony {
            witness: host,
            host_answered: true,
            agent_answered: false,
            link_asked: None,
        });
    }
    if !silent.is_empty() {
        let note = format!(
            "The launch on {} worked, so suspect a firewall: this run used ports {} and {}, and each run draws its own from Slurm's SrunPortRange, else from 20000-32000.",
            words::nodes(silent.into_iter().map(|host| record.name(host))),
            job.control_port,
            job.probe_port
        );
        record.note(note);
    }
}

fn note_missing_controller(job: &Job, record: &mut Record) {
    let missing = record
        .controller
        .filter(|host| !record.is_present(*host) && job.runs(Probe::MessageTimeout));
    if let Some(name) =
        missing.filter(|_| !record.networks.is_empty()).map(|host| record.name(host))
    {
        record.note(format!(
            "No agent answered on the controller {name}, so a node stood in for it."
        ));
    }
}

fn note_unknown_ties(record: &mut Record) {
    let ties: std::collections::BTreeSet<_> =
        record.switches.iter().filter_map(|switch| switch.network.clone()).collect();
    for tie in ties {
        if !record.networks.is_empty()
            && !record.networks.iter().any(|it| it.id == tie || it.interface == tie)
        {
            record
                .note(format!("A topology is tied to {tie}, which is no network of these nodes."));
        }
    }
}
