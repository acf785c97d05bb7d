//! The finding that a fault calls for, and whether a given finding matches it or points to it.

use std::collections::BTreeSet;

use netcheck_core::model::Kind;
use netcheck_report::{Candidate, Finding, PartKind, Report};

use super::cluster::{Cluster, Subnets};
use super::faults::{Fault, Place, What};
use super::visibility::Visibility;
use super::world::World;

pub struct Truth<'a> {
    world: &'a World,
    report: &'a Report,
    pub fault: Fault,
    pub visibility: Visibility,
    pub nodes: BTreeSet<String>,
    /// The kinds and the networks that a finding may name.
    kinds: Vec<Kind>,
    nets: Vec<Option<usize>>,
}

impl<'a> Truth<'a> {
    pub fn new(world: &'a World, report: &'a Report, fault: Fault, visibility: Visibility) -> Self {
        let cluster = &world.cluster;
        let all = 0..cluster.nets.len();
        let mut nets: Vec<_> = match (fault.what, fault.net) {
            // A firewall covers every network, so its finding may name one only if the
            // host has no other.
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
        let mut kinds = kinds(fault.what);
        // If the address changed before its host was first asked, all that shows is a name that
        // resolves to the old address.
        if matches!(fault.what, What::AddressChange { .. }) && visibility == Visibility::Glimpsed {
            kinds.push(Kind::NameResolution);
            nets.push(None);
        }
        nets.extend((fault.what == What::RackOff).then_some(Some(0)));
        let keeps_an_address =
            matches!(fault.what, What::AddressChange { .. }) && cluster.riders(0).count() > 1;
        // From outside, a host that no network leads to is down, whichever cable is to blame.
        if !keeps_an_address && world.steadied(|_| true).is_out_of_reach(&fault.at_worst()) {
            nets.push(None);
            if fault.host().is_some() {
                if fault.timing().is_none() && world.is_out_of_reach(&fault) {
                    kinds.clear();
                }
                kinds.push(Kind::NodeDown);
            }
        }
        let nodes = fault.hosts(cluster).flat_map(|host| cluster.nodes(host)).collect();
        Self { world, report, fault, visibility, nodes, kinds, nets }
    }

    /// The finding is right about this fault, though it may name the nodes of others too.
    pub fn is_part_of(&self, finding: &Finding) -> bool {
        let cluster = &self.world.cluster;
        let names_the_switch = match self.fault.place {
            Place::Uplink(leaf) if cluster.has_topology => {
                finding.switches == [Cluster::leaf_name(leaf)]
                    || finding.switches.is_empty() && !cluster.has_true_topology()
            }
            _ => finding.switches.is_empty(),
        };
        let names_the_pair = match self.fault.place {
            Place::Pair(a, b) => {
                finding.nodes.is_empty()
                    && self.is_listed_unreachable(finding, a, b)
                    && self.is_listed_unreachable(finding, b, a) == self.fault.severs()
            }
            _ => true,
        };
        self.kinds.contains(&finding.kind)
            && self.nets.contains(&self.net_of(finding))
            && self.nodes.iter().all(|node| finding.nodes.contains(node))
            && names_the_switch
            && names_the_pair
    }

    /// The finding is of the right kind, and its pair or its candidates hold the fault's place.
    pub fn is_narrowed_down_by(&self, finding: &Finding) -> bool {
        self.kinds.contains(&finding.kind)
            && self.nets.contains(&self.net_of(finding))
            && self.is_among_the_suspects(finding)
    }

    /// Whatever its kind, the finding blames the fault's place or leaves it open.
    pub fn is_held_by(&self, finding: &Finding) -> bool {
        let net = self.net_of(finding);
        let part = match (&finding.switches[..], self.fault.place) {
            ([_, ..], _) => PartKind::Switch,
            (_, Place::EveryPort) if finding.nodes.is_empty() => PartKind::Network,
            (_, Place::Pair(..)) => PartKind::Pair,
            // A finding about one host blames that host, and one about several what they share.
            (_, Place::Uplink(_)) if self.hosts_among(&finding.nodes).count() > 1 => {
                PartKind::Uplink
            }
            _ => PartKind::Node,
        };
        let own =
            Candidate { part, nodes: finding.nodes.clone(), switches: finding.switches.clone() };
        (net.is_none() || self.fault.net.is_none() || self.nets.contains(&net))
            && (self.lies_in(&own) || self.is_among_the_suspects(finding))
    }

    fn is_among_the_suspects(&self, finding: &Finding) -> bool {
        if !finding.candidates.is_empty() {
            return finding.candidates.iter().any(|candidate| self.lies_in(candidate));
        }
        finding.nodes.is_empty()
            && finding.switches.is_empty()
            && self.lies_between(&self.ends_of_pairs(finding))
    }

    fn lies_in(&self, Candidate { part, nodes, switches }: &Candidate) -> bool {
        let cluster = &self.world.cluster;
        let hosts: Vec<_> = self.hosts_among(nodes).collect();
        match (part, self.fault.place) {
            (PartKind::Node, Place::Host(host)) => hosts.contains(&host),
            (PartKind::Uplink | PartKind::Switch, Place::Uplink(leaf)) => {
                let net = self.fault.net.unwrap_or(0);
                // A host with a fault of its own may be named for that instead.
                let is_covered = |host| hosts.contains(&host) || !self.world.is_whole(host, net);
                let is_the_rack = !hosts.is_empty()
                    && hosts.iter().all(|host| cluster.leaf(*host) == leaf)
                    && cluster.members(leaf).all(is_covered);
                is_the_rack || switches.contains(&Cluster::leaf_name(leaf))
            }
            (PartKind::Pair, _) => self.lies_between(&hosts),
            (PartKind::Network, Place::EveryPort) => true,
            _ => false,
        }
    }

    /// Whether traffic among these hosts crosses the fault.
    fn lies_between(&self, ends: &[usize]) -> bool {
        let hosts = self.fault.hosts(&self.world.cluster);
        match self.fault.place {
            Place::Pair(a, b) => ends.contains(&a) && ends.contains(&b),
            Place::Host(host) => ends.contains(&host),
            Place::Uplink(_) => [true, false]
                .iter()
                .all(|inside| ends.iter().any(|end| hosts.contains(end) == *inside)),
            Place::EveryPort => false,
        }
    }

    /// A finding has no field for its pairs, so without candidates its words must name their ends.
    fn ends_of_pairs(&self, finding: &Finding) -> Vec<usize> {
        let cluster = &self.world.cluster;
        let words = format!("{} {:?}", finding.summary, finding.evidence);
        let pairs = self.report.unreachable_pairs.iter().filter(|pair| {
            finding.kind == Kind::Unreachable && Some(&pair.network) == finding.network.as_ref()
        });
        let listed = pairs.flat_map(|pair| [pair.from.as_str(), pair.to.as_str()]);
        let names = words.split(|letter: char| !letter.is_alphanumeric()).chain(listed);
        names.filter_map(|name| cluster.host_named(name)).collect()
    }

    fn hosts_among(&self, nodes: &[String]) -> impl Iterator<Item = usize> {
        nodes.iter().filter_map(|node| self.world.cluster.host_named(node))
    }

    fn is_listed_unreachable(&self, finding: &Finding, from: usize, to: usize) -> bool {
        let (cluster, net) = (&self.world.cluster, finding.network.as_ref());
        let is_on = |host, name: &String| cluster.nodes(host).any(|node| node == *name);
        let mut pairs = self.report.unreachable_pairs.iter();
        pairs.any(|it| Some(&it.network) == net && is_on(from, &it.from) && is_on(to, &it.to))
    }

    fn net_of(&self, finding: &Finding) -> Option<usize> {
        let id = finding.network.as_ref()?;
        let network = self.report.record.networks.iter().find(|network| network.id == *id)?;
        Some(self.world.owner(network.ends[0].address.addr())?.1)
    }
}

fn kinds(what: What) -> Vec<Kind> {
    use What::*;
    let kind = match what {
        Unsteady { .. } => return vec![Kind::Flapping, Kind::Unreachable, Kind::Loss],
        AddressChange { .. } => {
            return vec![Kind::Flapping, Kind::Unreachable, Kind::Loss, Kind::ConfigDrift];
        }
        BurstyLoss { .. } => return vec![Kind::Loss, Kind::Flapping],
        SwitchOff => return vec![Kind::Unreachable, Kind::RdmaPort],
        RackOff => Kind::Unreachable,
        BusyPort { .. } => Kind::Loss,
        NodeDown => Kind::NodeDown,
        AgentDown => Kind::AgentDown,
        Unplugged | BlackHole | OneWay => Kind::Unreachable,
        Loss { .. } | SlightLoss { .. } => Kind::Loss,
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
        RdmaBlocked | RdmaLoss { .. } => Kind::RdmaPath,
        Throttled { .. } => Kind::Bandwidth,
        RdmaDown | RdmaSlower | RdmaPartition | RdmaErrors | MissingAdapter | NarrowPcie
        | OtherFirmware => Kind::RdmaPort,
    };
    vec![kind]
}
