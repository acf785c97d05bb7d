//! What a check concluded, as every format shows it.

use std::collections::HashSet;
use std::time::SystemTime;

use netcheck_check::probes::diagnose;
use netcheck_core::model::{
    Cabling, Environment, Host, HostId, Kind, NetId, Record, Severity, Verdict,
};
use netcheck_core::policy::asymmetry::{Asymmetry, Health};
use netcheck_core::policy::verdict::{Outcome, conclude};
use netcheck_core::words;
use serde::Serialize;

use super::finding::Finding;
use super::networks::{self, NetworkSummary};
use super::schema::SCHEMA;
use super::wording;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub verdict: Verdict,
    /// The one sentence to read.
    pub summary: String,
    #[serde(with = "humantime_serde")]
    pub started: SystemTime,
    pub elapsed_ms: u64,
    /// The Slurm job that was checked, if any, and the nodes, folded.
    pub job: Option<String>,
    pub hostlist: String,
    pub nodes_total: usize,
    pub nodes_checked: usize,
    pub networks: Vec<NetworkSummary>,
    pub findings: Vec<Finding>,
    pub drain: Vec<String>,
    /// The fewest nodes to leave out, so that the rest do not fail.
    #[serde(default)]
    pub avoid: Vec<String>,
    /// The variables that jobs on these nodes need.
    #[serde(default)]
    pub environment: Environment,
    /// Borrowed witnesses that fail too.
    #[serde(skip)]
    pub failing_witnesses: Vec<String>,
    pub asymmetry: Vec<Asymmetry>,
    pub slurm_network: SlurmNetwork,
    pub notes: Vec<String>,
    pub unreachable_pairs: Vec<UnreachablePair>,
    /// Written apart from the rest, without indentation.
    #[serde(skip)]
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnreachablePair {
    pub from: String,
    pub to: String,
    pub network: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SlurmNetwork {
    pub current: Option<String>,
    pub best: Option<String>,
}

impl Report {
    pub fn new(record: Record) -> Self {
        let diagnosis = diagnose(&record);
        let (evidence, outcome) = (&diagnosis.evidence, conclude(&diagnosis));
        let health = Health::new(evidence, outcome.rulings.iter().map(|ruling| &ruling.cause));
        let cabling = Cabling::of(&record);
        let findings = outcome
            .rulings
            .iter()
            .map(|ruling| wording::finding(evidence, &outcome, &health, &cabling, ruling));
        let drained = outcome
            .rulings
            .iter()
            .filter(|it| it.drain.is_ok())
            .flat_map(|it| it.cause.hosts.clone());
        let pair = |(net, from, to): &(NetId, _, _)| UnreachablePair {
            from: record.name(*from).into(),
            to: record.name(*to).into(),
            network: record.networks[*net].id.clone(),
        };
        let id = |net: Option<NetId>| net.map(|net| record.networks[net].id.clone());
        let mut report = Self {
            schema: SCHEMA,
            verdict: outcome.verdict,
            summary: String::new(),
            started: record.started,
            elapsed_ms: record.elapsed_ms,
            job: record.slurm_job.clone(),
            hostlist: netcheck_proto::hostlist::fold(
                record.own_nodes().map(|(_, host)| &host.name),
            ),
            nodes_total: record.own_nodes().count(),
            nodes_checked: record.own_nodes().filter(|(_, it)| it.was_checked()).count(),
            unreachable_pairs: outcome.unreachable.iter().map(pair).collect(),
            slurm_network: SlurmNetwork {
                current: id(evidence.slurm_net),
                best: id(outcome.best_for_slurm),
            },
            findings: findings.collect(),
            drain: record.node_names(
                &drained.filter(|host| !record.hosts[*host].is_foreign).collect::<Vec<_>>(),
            ),
            avoid: record.node_names(&outcome.avoid),
            environment: outcome.rulings.iter().flat_map(|it| it.cause.fault.cure()).collect(),
            failing_witnesses: record.node_names(&outcome.failing_witnesses),
            asymmetry: health.asymmetry(),
            notes: notes(&record, &outcome),
            networks: networks::summarise(evidence, &outcome.pairs_probed),
            record,
        };
        report.summary = report.headline();
        if report.verdict == Verdict::Pass && !report.record.rdma.unchecked.is_empty() {
            report.summary += &format!(
                "; RDMA went unchecked on {}",
                words::nodes(report.record.node_names(&report.record.rdma.unchecked))
            );
        }
        report
    }

    /// The finding that the verdict rests on.
    pub fn leading_finding(&self) -> Option<&Finding> {
        self.findings.first().filter(|finding| {
            finding.severity > Severity::Info && self.verdict != Verdict::Incomplete
        })
    }

    /// Whether this check looked for a fault that another found, so that its
    /// absence means it is gone.
    pub fn could_show(&self, finding: &Finding) -> bool {
        let record = &self.record;
        let was_probed =
            finding.cause.as_ref().is_none_or(|cause| cause.fault.could_show_in(record));
        // A finding about absent agents changes as they come and go;
        // any other needs its nodes there.
        let counts = |host: &Host| {
            matches!(finding.kind, Kind::AgentDown | Kind::NodeDown) || host.was_checked()
        };
        let seen: HashSet<&String> =
            record.nodes().filter(|(_, host)| counts(host)).map(|(_, host)| &host.name).collect();
        was_probed
            && self.verdict != Verdict::Incomplete
            && (finding.nodes.is_empty() || finding.nodes.iter().any(|node| seen.contains(node)))
    }

    /// The checked nodes that a job can run on.
    pub fn usable(&self) -> Vec<&String> {
        let avoid: HashSet<&String> = self.avoid.iter().collect();
        // A failure that no choice of nodes avoids leaves none.
        let is_everywhere = self.verdict == Verdict::Fail && avoid.is_empty();
        self.record
            .own_nodes()
            .map(|(_, host)| &host.name)
            .filter(|name| !is_everywhere && !avoid.contains(name))
            .collect()
    }

    pub fn label_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.networks.iter().find(|network| network.id == id).map_or(id, |network| &network.label)
    }

    fn headline(&self) -> String {
        if let (Some(why), Some(finding)) = (&self.record.unconfirmed, self.findings.first()) {
            return format!("{} (not confirmed: {why})", finding.summary);
        }
        if let Some(finding) = self.leading_finding() {
            return match self.findings.iter().filter(|it| it.severity > Severity::Info).count() {
                1 => finding.summary.clone(),
                faults => format!("{} (the worst of {faults} faults)", finding.summary),
            };
        }
        let mut silenced = self
            .findings
            .iter()
            .filter(|it| it.cause.as_ref().is_some_and(|cause| cause.severity > it.severity));
        if let Some(first) = silenced.next().filter(|_| self.verdict == Verdict::Pass) {
            return match silenced.count() {
                0 => format!("The only fault is a known one: {}", first.summary),
                more => format!(
                    "The only faults are {} known ones; the worst: {}",
                    more + 1,
                    first.summary
                ),
            };
        }
        let all = self.record.agents().count();
        let label = |it: &NetworkSummary| {
            if it.nodes < all {
                format!("{} (only {} have it)", it.label, it.nodes)
            } else {
                it.label.clone()
            }
        };
        let networks = words::list(self.networks.iter().map(label));
        let is_shared = self.networks.iter().any(|it| it.nodes == all);
        let is_sample =
            self.networks.iter().any(|network| network.pairs_probed < network.pairs_total);
        match (self.verdict, self.nodes_checked, self.nodes_total) {
            (Verdict::Incomplete, 0, _) => "No agent took part, so nothing was measured".into(),
            (Verdict::Incomplete, checked, total) if checked < total => {
                format!(
                    "Only {checked} of {} could be checked, too few to judge the network",
                    words::count(total, "node")
                )
            }
            (Verdict::Incomplete, ..) => {
                "No fault was found, but the check could not be finished".into()
            }
            _ if self.record.agents().count() < 2 => {
                "This one host reports nothing wrong with itself; it has no peer to probe".into()
            }
            _ if self.record.hosts.iter().any(|host| host.borrowed) => format!(
                "No fault in {} on {networks}, against its borrowed witnesses",
                self.record.name(HostId(0))
            ),
            (_, checked, total) if checked < total => {
                format!("No fault among the {checked} nodes that were checked, on {networks}")
            }
            (_, _, total) if is_sample => format!(
                "No fault among {}, in a sample of their pairs on {networks}",
                words::count(total, "node")
            ),
            (_, _, total) if !is_shared => format!(
                "No fault among {}, though no one network joins them all: {networks}",
                words::count(total, "node")
            ),
            (_, _, 2) => format!("Both nodes reach each other on {networks}"),
            (_, _, total) => {
                format!("All {} reach each other on {networks}", words::count(total, "node"))
            }
        }
    }
}

fn notes(record: &Record, outcome: &Outcome) -> Vec<String> {
    let mut notes = record.notes.clone();
    if outcome.pairs_undecided > 0 {
        notes.push(format!(
            "{} could not be shown either to work or to fail.",
            words::count(outcome.pairs_undecided, "pair")
        ));
    }
    let refusing: Vec<_> = record
        .samples
        .iter()
        .filter(|it| it.halt == Some(netcheck_proto::calls::Halt::Forbidden))
        .map(|it| it.from)
        .collect();
    if !refusing.is_empty() {
        notes.push(format!(
            "Under a node's identity, {} may probe only their own subnets and routes, and their \
             peers are outside those: list the cluster's subnets as `cluster_networks` under \
             [agent].",
            words::nodes(record.node_names(&refusing))
        ));
    }
    if outcome.has_nothing_to_probe {
        notes.push("The nodes share no network: no subnet, and no routes to each other.".into());
    }
    notes
}
