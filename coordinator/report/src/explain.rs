//! Why one node was or was not blamed:
//! the witnesses, the counts, and the rivals that were ruled out.

use anyhow::{Context, Result};
use netcheck_core::infer::blame::{Explanation, Rival, Votes};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::{DRAIN_MARGIN, PERSISTENCE_MS};
use netcheck_core::model::{Contact, HostId, Verdict};
use netcheck_core::policy::drain::{Spared, decide};
use netcheck_core::words;
use serde::Serialize;

use super::conclusions::Report;
use super::finding::Finding;
use super::schema::SCHEMA;
use super::text::page::{FAINT, PLAIN, Page};
use crate::wording::places::NamePart;

const RIVALS: usize = 4;

#[derive(Serialize)]
pub struct Explained<'a> {
    schema: u32,
    verdict: Verdict,
    node: &'a str,
    summary: String,
    drain: bool,
    /// The findings that name the node, or list it as a candidate or as an end of a pair.
    findings: Vec<Reasons<'a>>,
    networks: Vec<Traffic>,
}

#[derive(Serialize)]
struct Reasons<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    /// Why the finding drains nothing.
    spared: Option<Spared>,
    witnesses: Vec<String>,
    failing_pairs: usize,
    passing_pairs: usize,
    /// For how long it was seen, where the report has times.
    seen_ms: Option<u32>,
    rivals: Vec<RuledOut>,
}

#[derive(Serialize)]
struct RuledOut {
    explanation: String,
    /// The natural logarithm of the odds against this explanation.
    margin: f64,
    /// Where other nodes decided it instead, how many of them are sound.
    votes: Option<Votes>,
    #[serde(skip)]
    is_weighed: bool,
}

#[derive(Serialize)]
struct Traffic {
    network: String,
    peers_tried: usize,
    peers_answering: usize,
    probes_sent: usize,
    probes_lost: usize,
}

impl<'a> Explained<'a> {
    pub fn new(report: &'a Report, node: &'a str) -> Result<Self> {
        let record = &report.record;
        let id = record.hosts.position(|host| host.name == node);
        let id = id.with_context(|| {
            format!(
                "{node} is not in this report, which checked {}",
                words::nodes(record.nodes().map(|(_, it)| &it.name))
            )
        })?;
        let host =
            if let Contact::SameHost(keeper) = record.hosts[id].contact { keeper } else { id };
        let evidence = Evidence::new(record);
        let is_named = |finding: &Finding| finding.nodes.iter().any(|name| name == node);
        let concerns_it = |finding: &&Finding| {
            let mut others = finding
                .candidates
                .iter()
                .flat_map(|it| &it.nodes)
                .chain(finding.pairs.iter().flatten());
            is_named(finding) || others.any(|name| name == node)
        };
        let findings = report.findings.iter().filter(concerns_it);
        let findings: Vec<_> = findings
            .filter_map(|finding| Some(Reasons::new(&evidence, finding, finding.cause.as_ref()?)))
            .collect();
        let drain = report.drain.iter().any(|name| name == node);
        let summary = match findings.iter().find(|it| is_named(it.finding)).or(findings.first()) {
            _ if drain => format!("{node} is at fault, and should be drained"),
            Some(it) => format!("{node} is not to be drained: {}", it.decision()),
            None if record.hosts[id].was_checked() => {
                format!("{node} is not blamed: no finding lies in it")
            }
            None => format!("{node} is not blamed, and was not checked"),
        };
        let networks = evidence.fabrics.iter().filter(|fabric| fabric.end(host).is_some());
        let networks = networks.map(|fabric| Traffic::new(fabric, host)).collect();
        Ok(Self {
            schema: SCHEMA,
            verdict: report.verdict,
            node,
            summary,
            drain,
            findings,
            networks,
        })
    }

    pub fn text(&self, width: Option<usize>) -> String {
        let mut page = Page::new(width);
        page.verdict(self.verdict, &self.summary);
        for reasons in &self.findings {
            page.gap();
            page.finding(reasons.finding);
            reasons.lines().iter().for_each(|line| page.item(PLAIN, "", line));
        }
        if !self.networks.is_empty() {
            let header =
                ["NETWORK", "PEERS ANSWERING", "PROBES", "LOST"].map(String::from).to_vec();
            let row = |it: &Traffic| {
                let peers = format!("{}/{}", it.peers_answering, it.peers_tried);
                vec![
                    it.network.clone(),
                    peers,
                    words::thousands(it.probes_sent),
                    words::thousands(it.probes_lost),
                ]
            };
            page.gap();
            page.table(
                1,
                &[header].into_iter().chain(self.networks.iter().map(row)).collect::<Vec<_>>(),
            );
            page.line(FAINT, "Retests are counted too, and go mostly to the pairs that fail.");
        }
        page.finish()
    }
}

impl<'a> Reasons<'a> {
    fn new(evidence: &Evidence, finding: &'a Finding, cause: &Cause) -> Self {
        let record = evidence.record;
        let witnesses = cause
            .blames
            .iter()
            .flat_map(|blame| blame.witnesses(&evidence.fabric(blame.net).layout));
        let rivals = cause.rivals.iter().take(RIVALS);
        Self {
            finding,
            spared: decide(record, cause).err(),
            witnesses: record.node_names(&witnesses.collect::<Vec<_>>()),
            failing_pairs: cause.blames.iter().map(|blame| blame.pairs.len()).sum(),
            passing_pairs: cause.blames.iter().map(|blame| blame.passing_pairs).sum(),
            seen_ms: record.timed.then_some(cause.seen.length_ms()),
            rivals: rivals
                .map(|rival| RuledOut {
                    explanation: name(evidence, rival),
                    margin: rival.margin,
                    votes: rival.votes,
                    is_weighed: matches!(
                        rival.explanation,
                        Explanation::Part(..)
                            | Explanation::Coincidence
                            | Explanation::SlighterLoss
                    ),
                })
                .collect(),
        }
    }

    fn decision(&self) -> String {
        match self.spared {
            None if self.finding.drain => "the finding drains its own nodes alone".into(),
            None | Some(Spared::NotAFailure) => "what was found is no failure".into(),
            Some(Spared::Silenced) => "the finding is silenced".into(),
            Some(Spared::NotInANode) => "the fault does not lie in one node".into(),
            Some(Spared::NotSuchAFault) => "no fault of this sort drains a node".into(),
            Some(Spared::NotASlurmNode) => "Slurm has no node of this name".into(),
            Some(Spared::CoordinatorCutOff) => {
                "most nodes were silent, so the coordinator may be cut off".into()
            }
            Some(Spared::CloseRival) => match self.rivals.first() {
                Some(rival) => format!("it may also be {}", rival.explanation),
                None => "no other cause was ruled out".into(),
            },
            Some(Spared::Unconfirmed) => format!(
                "the fault was not seen again {} later",
                words::duration(1000 * u64::from(PERSISTENCE_MS))
            ),
            Some(Spared::NoSecondLook) => "the prolog could not hear more witnesses".into(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let witnesses = (!self.witnesses.is_empty()).then(|| {
            format!(
                "Witnesses: {}. Of the pairs that pass it, {} showed the fault and {} did not.",
                words::nodes(&self.witnesses),
                words::thousands(self.failing_pairs),
                words::thousands(self.passing_pairs)
            )
        });
        let seen = self
            .seen_ms
            .filter(|ms| *ms > 0)
            .map(|ms| format!("Seen for {}.", words::duration(1000 * u64::from(ms))));
        let rivals =
            self.rivals.iter().map(|RuledOut { explanation, margin, votes, is_weighed }| {
                let odds = match (votes, margin.exp()) {
                    (Some(Votes { sound, asked }), _) => {
                        format!("{sound} of the {asked} others are known to be sound")
                    }
                    _ if !is_weighed => "nothing rules it out".into(),
                    (_, ..1.5) => "as likely".into(),
                    (_, odds @ ..1e6) => {
                        format!("{} times less likely", words::thousands(odds.round() as usize))
                    }
                    _ => "over a million times less likely".into(),
                };
                format!(
                    "{}: {explanation} ({odds}).",
                    if *margin < DRAIN_MARGIN { "Not ruled out" } else { "Ruled out" }
                )
            });
        witnesses.into_iter().chain(seen).chain(rivals).collect()
    }
}

fn name(evidence: &Evidence, rival: &Rival) -> String {
    match &rival.explanation {
        Explanation::Part(net, part) => return part.name(evidence.fabric(*net)),
        Explanation::Coincidence => "separate faults of single pairs, or chance",
        Explanation::SlighterLoss => "a loss of its own that is below the failing line",
        Explanation::StoppedLoss => "a loss that has stopped",
        Explanation::OtherFailure => "part of another failure on the same network",
        Explanation::UnreportedChange => {
            "a change, such as a new address, that its agent could no longer report"
        }
        Explanation::Congestion => "a queue that a job fills",
        Explanation::DroppedBroadcasts => "a switch that drops broadcasts or multicasts",
        Explanation::HostFirewall => "a live host whose firewall drops everything",
        Explanation::StoppedAgent => "a stopped agent, with one witness that cannot reach the host",
        Explanation::SiteSetup => "something that the site intends, or that the nodes share",
        Explanation::Leaf => "its leaf switch, or something else that its leaf-mates share",
        Explanation::UnknownLeaf => "its leaf switch, which neither a topology nor LLDP names",
        Explanation::OtherLeaf => {
            "another leaf that fails or was not asked, if the topology has this node misplaced"
        }
        Explanation::ChangedAddress => {
            "a live host with a new address, where no broadcast can find it"
        }
        Explanation::ComingUp => "a host that has just started, and is still coming up",
    }
    .into()
}

impl Traffic {
    fn new(fabric: &Fabric, host: HostId) -> Self {
        let pairs = || fabric.pairs.iter().filter(|((a, b), _)| host == *a || host == *b);
        let count: Count =
            pairs().flat_map(|(_, pair)| &pair.batches).map(|batch| batch.count).sum();
        Self {
            network: fabric.label.clone(),
            peers_tried: pairs().count(),
            peers_answering: pairs()
                .filter(|(ends, pair)| fabric.is_connected(**ends, pair))
                .count(),
            probes_sent: count.sent as usize,
            probes_lost: count.lost as usize,
        }
    }
}
