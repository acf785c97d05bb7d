//! Compares a report with the truth.

use std::collections::BTreeSet;

use netcheck_coordinator::diagnose::{Finding, Kind, Severity, Verdict};
use netcheck_coordinator::report::Report;

use super::cluster::{Cluster, Subnets};
use super::faults::{Fault, Place, What};
use super::world::World;

#[derive(Debug)]
pub struct Judgement {
    /// The rule by which the evidence cannot decide.
    pub undecidable: Option<&'static str>,
    /// Faults that no finding names exactly.
    pub missed: Vec<Fault>,
    /// Findings above `info` that name no fault exactly, or that repeat another.
    pub extra: Vec<String>,
    /// Nodes in `drain` that have no fault of their own.
    pub wrongly_drained: Vec<String>,
}

/// The finding that a fault calls for.
struct Truth {
    fault: Fault,
    kind: Kind,
    /// The networks that it may name.
    nets: Vec<Option<usize>>,
    nodes: BTreeSet<String>,
    switches: Vec<String>,
}

impl Judgement {
    pub fn new(world: &World, report: &Report) -> Self {
        let mut open: Vec<_> = world.faults.iter().map(|fault| Truth::new(world, fault)).collect();
        let mut extra = Vec::new();
        for finding in report.findings.iter().filter(|it| it.severity > Severity::Info) {
            // Faults of one kind may share a finding, if it names their nodes and no others.
            let fits = |truth: &Truth| truth.is_part_of(finding, &world.cluster, report);
            let named: BTreeSet<_> =
                open.iter().filter(|it| fits(it)).flat_map(|it| &it.nodes).collect();
            if open.iter().any(fits) && named == finding.nodes.iter().collect() {
                open.retain(|truth| !fits(truth));
            } else {
                extra.push(format!("{}: {}", finding.kind, finding.summary));
            }
        }
        if world.faults.is_empty() && extra.is_empty() && report.verdict != Verdict::Pass {
            extra.push(format!("{}: {}", report.verdict, report.summary));
        }
        let is_own =
            |fault: &&Fault| !matches!(fault.what, What::AgentDown | What::DuplicateAddress);
        let at_fault = world.faults.iter().filter(is_own).filter_map(Fault::host);
        let at_fault: Vec<_> = at_fault.flat_map(|host| world.cluster.nodes(host)).collect();
        Self {
            undecidable: world.undecidable(),
            missed: open.iter().map(|truth| truth.fault).collect(),
            extra,
            wrongly_drained: report
                .drain
                .iter()
                .filter(|node| !at_fault.contains(node))
                .cloned()
                .collect(),
        }
    }

    pub fn is_exact(&self) -> bool {
        self.missed.is_empty() && self.extra.is_empty()
    }

    /// Where the evidence cannot decide, only draining a healthy node is wrong.
    pub fn is_failure(&self) -> bool {
        !self.wrongly_drained.is_empty() || self.undecidable.is_none() && !self.is_exact()
    }
}

impl Truth {
    fn new(world: &World, fault: &Fault) -> Self {
        let cluster = &world.cluster;
        let all = 0..cluster.nets.len();
        let mut nets: Vec<_> = match (fault.what, fault.net) {
            // It covers every network, and may name one only if it is the host's only one.
            (What::Firewall | What::ProbePortFiltered, _) => {
                let is_only =
                    all.filter(|net| cluster.has(fault.hosts(cluster).start, *net)).count() == 1;
                [None].into_iter().chain(is_only.then_some(Some(0))).collect()
            }
            (What::ArpFlux, _) => {
                all.filter(|net| cluster.nets[*net].subnets == Subnets::Shared).map(Some).collect()
            }
            (_, Some(net)) => cluster.riders(net).map(Some).collect(),
            (_, None) => vec![None],
        };
        let mut kind = kind(fault.what);
        // From outside, a host that no network leads to is down, whichever cable is to blame.
        if world.is_out_of_reach(fault) {
            nets.push(None);
            kind = if fault.host().is_some() { Kind::NodeDown } else { kind };
        }
        let switches = match fault.place {
            Place::Uplink(leaf) if cluster.has_topology => vec![Cluster::leaf_name(leaf)],
            _ => Vec::new(),
        };
        let nodes = fault.hosts(cluster).flat_map(|host| cluster.nodes(host)).collect();
        Self { fault: *fault, kind, nets, nodes, switches }
    }

    fn is_part_of(&self, finding: &Finding, cluster: &Cluster, report: &Report) -> bool {
        let net = |id: &String| {
            let network = report.record.networks.iter().find(|network| network.id == *id)?;
            Some(cluster.owner(network.ends[0].address.addr())?.1)
        };
        let is_listed = |from, to| {
            report.unreachable_pairs.iter().any(|pair| {
                (&pair.from, &pair.to) == (&cluster.name(from), &cluster.name(to))
                    && Some(&pair.network) == finding.network.as_ref()
            })
        };
        let names_the_pair = match self.fault.place {
            Place::Pair(a, b) => {
                finding.nodes.is_empty()
                    && is_listed(a, b)
                    && is_listed(b, a) == self.fault.severs()
            }
            _ => true,
        };
        finding.kind == self.kind
            && self.nets.contains(&finding.network.as_ref().and_then(net))
            && finding.switches == self.switches
            && self.nodes.iter().all(|node| finding.nodes.contains(node))
            && names_the_pair
    }
}

fn kind(what: What) -> Kind {
    use What::*;
    match what {
        NodeDown => Kind::NodeDown,
        AgentDown => Kind::AgentDown,
        Unplugged | BlackHole | OneWay => Kind::Unreachable,
        Loss { .. } => Kind::Loss,
        DeadLagMember { .. } => Kind::BadPath,
        MtuHole { .. } | MtuSetting => Kind::Mtu,
        Congestion { .. } => Kind::Latency,
        SlowHost { .. } => Kind::SlowHost,
        StormControl { .. } => Kind::StormControl,
        Firewall => Kind::TcpBlocked,
        ProbePortFiltered => Kind::ProbeBlocked,
        DuplicateAddress => Kind::DuplicateAddress,
        ArpFlux => Kind::WrongInterface,
        Netmask | MissingRoute | AbsentInterface | RenamedInterface | SlowerInterface
        | BondMemberDown => Kind::ConfigDrift,
        WrongNeighbour { .. } | SmallNeighbourTable | FullConntrack => Kind::KernelTable,
        OwnNameOnLoopback | NameUnknown | StaleHostsFile { .. } => Kind::NameResolution,
        ClockSkew { .. } => Kind::ClockSkew,
        RdmaDown | RdmaSlower | RdmaPartition | RdmaErrors => Kind::RdmaPort,
    }
}
