//! The one place that decides which cause explains which symptom.
//!
//! Rules run in order. A bad pair that an earlier cause explains is hidden from later rules, and a
//! finding that another accounts for is folded into it: one cause, one finding.

use super::finding::{Finding, Kind, Severity};
use super::locate::{self, Blame, Culprit, Edge, Side};
use super::rules;
use super::view::{Case, Symptom, View};
use crate::record::{HostId, NetId, Purpose};

type Rule = fn(&Case, &Causes) -> Vec<Cause>;

/// What the hosts say of themselves comes first, then what follows a node or a switch, then single pairs.
const RULES: &[Rule] = &[
    rules::silent_hosts::find,
    rules::names::find,
    rules::duplicate_address::find,
    rules::rdma_port::find,
    rules::routing::find,
    rules::absent_interface::find,
    rules::wrong_entry::find,
    rules::unreachable::find_shared,
    rules::bad_path::find,
    rules::slow_host::find,
    rules::latency::find,
    rules::loss::find,
    rules::mtu::find,
    rules::storm_control::find,
    rules::unreachable::find_pairs,
    rules::tcp_blocked::find,
    rules::probe_blocked::find,
    rules::message_timeout::find,
    rules::wrong_interface::find,
    rules::unlike_interface::find,
    rules::table_size::find,
    rules::clock_skew::find,
    rules::split_control::find,
    rules::private_bridges::find,
];

/// Whether a cause of this kind, on a pair's path, accounts for a symptom of that pair.
fn explains(kind: Kind, symptom: Symptom, view: &View, (a, b): (HostId, HostId)) -> bool {
    use Symptom::{Filtered, Overdue, ProbePort, Silence, SrunPort};
    let over_tcp = matches!(symptom, SrunPort | ProbePort | Overdue);
    let is_silence = matches!(symptom, Silence | Filtered);
    let pair = view.pair(a, b);
    match kind {
        // Packets go nowhere, or to the wrong place.
        Kind::Unreachable
        | Kind::DuplicateAddress
        | Kind::ConfigDrift
        | Kind::KernelTable
        | Kind::RdmaPort => true,
        // A few probes can all be lost by chance; one on every flow cannot.
        Kind::Loss | Kind::BadPath => {
            over_tcp || is_silence && !pair.is_some_and(|pair| pair.was_tested(Purpose::EveryFlow))
        }
        // Throttled ARP requests leave pairs that never learn each other's addresses.
        Kind::StormControl => {
            (is_silence || over_tcp)
                && pair.is_some_and(|pair| {
                    pair.directions.iter().any(|way| !way.resolved && way.sent > 0)
                })
        }
        Kind::Mtu | Kind::SlowHost => symptom == Overdue,
        Kind::TcpBlocked => matches!(symptom, ProbePort | Overdue),
        Kind::ProbeBlocked => symptom == Overdue,
        _ => false,
    }
}

/// Whether a finding of kind `minor` in the same place as one of kind `major` is only its consequence.
fn absorbs(major: Kind, minor: Kind) -> bool {
    // A full queue drops packets too; that is congestion and not a bad cable.
    matches!((major, minor), (Kind::Latency, Kind::Loss))
}

/// A finding, with what the planner and later rules need to know of it.
#[derive(Clone, Debug)]
pub struct Cause {
    pub finding: Finding,
    pub hosts: Vec<HostId>,
    /// The networks that it was seen on; none if it is not tied to any.
    pub nets: Vec<NetId>,
    /// Where it disturbs traffic.
    pub claims: Vec<(NetId, Culprit)>,
    /// The symptom that led to it, and the pairs that showed it.
    pub trail: Option<(Symptom, Blame)>,
}

impl Cause {
    pub fn of_hosts(finding: Finding, hosts: impl IntoIterator<Item = HostId>) -> Self {
        Self {
            finding,
            hosts: hosts.into_iter().collect(),
            nets: Vec::new(),
            claims: Vec::new(),
            trail: None,
        }
    }

    /// A cause that was found by following a symptom. It may drain only a node that is certainly at fault.
    pub fn of_blame(mut finding: Finding, view: &View, symptom: Symptom, blame: Blame) -> Self {
        let switches = match blame.culprit {
            Culprit::Uplink { switch, or } => [Some(switch), or],
            Culprit::Switch(switch) => [Some(switch), None],
            _ => [None, None],
        };
        finding.switches = switches
            .into_iter()
            .flatten()
            .map(|switch| view.layout.switches[switch].name.clone())
            .collect();
        finding.drain = matches!(blame.culprit, Culprit::Node { certain: true, .. });
        finding = finding.with("pairs", blame.pairs.len());
        if matches!(blame.culprit, Culprit::Node { certain: false, .. }) {
            finding = finding.with("needs_leaf_witness", true);
        }
        let (hosts, claims) = (blame.culprit.hosts(view), vec![(view.net, blame.culprit.clone())]);
        Self { finding, hosts, nets: vec![view.net], claims, trail: Some((symptom, blame)) }
    }

    pub fn on(mut self, net: NetId) -> Self {
        self.nets.push(net);
        self
    }

    pub fn draining(mut self, drain: bool) -> Self {
        self.finding.drain = drain;
        self
    }

    /// Says that it disturbs all of its hosts' traffic on these networks.
    pub fn claiming(mut self, nets: impl IntoIterator<Item = NetId>) -> Self {
        let mut hosts = self.hosts.clone();
        hosts.sort_unstable();
        self.claims.extend(nets.into_iter().map(|net| (net, Culprit::Group(hosts.clone()))));
        self
    }
}

#[derive(Default)]
pub struct Causes(pub Vec<Cause>);

impl Causes {
    pub fn find(case: &Case) -> Self {
        let mut causes = Self::default();
        for rule in RULES {
            let found = rule(case, &causes);
            causes.0.extend(found);
        }
        causes
    }

    /// What has been blamed for some symptoms on a network.
    pub fn blames<'a>(
        &'a self,
        view: &'a View,
        symptoms: &'a [Symptom],
    ) -> impl Iterator<Item = &'a Blame> {
        let trails = self
            .0
            .iter()
            .filter(|cause| cause.nets.contains(&view.net))
            .filter_map(|cause| cause.trail.as_ref());
        trails.filter(|(symptom, _)| symptoms.contains(symptom)).map(|(_, blame)| blame)
    }

    /// The causes that disturb traffic between two hosts.
    pub fn on_path<'a>(
        &'a self,
        view: &'a View,
        a: HostId,
        b: HostId,
    ) -> impl Iterator<Item = &'a Cause> {
        let covers =
            move |(net, culprit): &(NetId, Culprit)| *net == view.net && culprit.covers(view, a, b);
        self.0.iter().filter(move |cause| cause.claims.iter().any(covers))
    }

    pub fn explain(&self, view: &View, symptom: Symptom, a: HostId, b: HostId) -> bool {
        self.on_path(view, a, b).any(|cause| explains(cause.finding.kind, symptom, view, (a, b)))
    }

    /// Some cause other than delay spoils the traffic of `host` with all or most of its peers.
    pub fn troubles(&self, view: &View, host: HostId) -> bool {
        let spoils =
            |cause: &&Cause| explains(cause.finding.kind, Symptom::SrunPort, view, (host, host));
        let holds =
            |(net, culprit): &(NetId, Culprit)| *net == view.net && culprit.holds(view, host);
        self.0.iter().filter(spoils).any(|cause| cause.claims.iter().any(holds))
    }

    /// What is to blame for those of the bad `edges` that no cause explains yet.
    pub fn locate(&self, view: &View, symptom: Symptom, mut edges: Vec<Edge>) -> Vec<Blame> {
        edges.retain(|edge| !edge.bad || !self.explain(view, symptom, edge.from, edge.to));
        let admits =
            |host| symptom == Symptom::Silence && view.end(host).is_some_and(|end| !end.live);
        locate::locate(view, &edges, symptom.is_directed(), admits)
    }

    /// Follows a symptom on every network.
    pub fn follow<'a>(&self, case: &'a Case, symptom: Symptom) -> Vec<(&'a View<'a>, Blame)> {
        let blames = |view: &'a View| {
            self.locate(view, symptom, view.edges(symptom))
                .into_iter()
                .map(move |blame| (view, blame))
        };
        case.views.iter().flat_map(blames).collect()
    }

    /// One for each finding: consequences and repeats on other networks are folded in.
    pub fn distinct(&self, case: &Case) -> Vec<Cause> {
        let mut kept = Vec::<Cause>::new();
        for cause in &self.0 {
            let same_place =
                |other: &&mut Cause| place(other) == place(cause) && other.hosts == cause.hosts;
            let is_twin = |other: &Cause| {
                other.finding.kind == cause.finding.kind && share_a_port(case, other, cause)
            };
            let is_source = |other: &Cause| {
                other.nets == cause.nets && absorbs(other.finding.kind, cause.finding.kind)
            };
            match kept
                .iter_mut()
                .filter(same_place)
                .find(|other| is_twin(other) || is_source(other))
            {
                Some(other) if other.finding.kind == cause.finding.kind => {
                    other.finding.severity = other.finding.severity.max(cause.finding.severity);
                    other.nets.extend(&cause.nets);
                }
                Some(other) => {
                    other.finding.severity = other.finding.severity.max(cause.finding.severity);
                    let lost =
                        cause.finding.evidence.get("loss_percent").cloned().unwrap_or_default();
                    other.finding.summary += &format!(", and {lost}% of packets are lost");
                    other.finding.evidence.insert("loss_percent".into(), lost);
                }
                None => kept.push(cause.clone()),
            }
        }
        kept.iter_mut()
            .for_each(|cause| cause.finding.drain &= cause.finding.severity == Severity::Fail);
        kept
    }
}

fn place(cause: &Cause) -> (&[String], Option<Side>) {
    (&cause.finding.switches, cause.trail.as_ref().map(|(_, blame)| blame.side))
}

/// Two causes on networks that share their cables: two subnets on one interface, or two VLANs on one bond.
fn share_a_port(case: &Case, a: &Cause, b: &Cause) -> bool {
    let (Some(&one), Some(&other)) = (a.nets.first(), b.nets.first()) else { return false };
    let host = match (&a.trail, &b.trail) {
        (Some((_, own)), Some((_, twin))) if a.hosts.is_empty() => {
            own.pairs.iter().find(|pair| twin.pairs.contains(pair)).map(|(from, _)| *from)
        }
        (Some((_, own)), _) => Some(own.pairs[0].0),
        // Of what is found without following a symptom, only these belong to a port.
        _ if matches!(a.finding.kind, Kind::Mtu | Kind::StormControl) => {
            a.hosts.first().copied().or(case.views[one].network.hosts().next())
        }
        _ => None,
    };
    let port = |net: NetId| {
        let interface = case.views[net].interface(host?)?;
        Some(interface.lower.unwrap_or(interface.index))
    };
    one != other && port(one).is_some() && port(one) == port(other)
}
