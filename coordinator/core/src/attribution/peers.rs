//! What other nodes say of the part in which a fault was seen. Only those that have it count.

use std::collections::BTreeSet;
use std::mem::discriminant;

use crate::faults::{Fault, Lack, Need, RdmaPortState};
use crate::infer::blame::{Explanation, Rival, Votes};
use crate::infer::cause::Cause;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::observed::Observed;
use crate::model::thresholds::{AGREEING_NODES, are_few};
use crate::model::{Contact, HostId, Kind, Severity};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Sound,
    /// The node has this fault too, or another on the same cable.
    Faulty,
    /// The node's agent could not be asked.
    Unknown,
    /// The node has no such part.
    Without,
}

pub struct Peers<'a> {
    pub evidence: &'a Evidence<'a>,
    pub seen: &'a Observed,
    /// The network that shows the fault; for a silent host, the one that it was looked for on.
    pub fabric: Option<&'a Fabric<'a>>,
    /// The nodes with the same sort of fault, and those with another failure on this network.
    pub alike: BTreeSet<HostId>,
    failing: BTreeSet<HostId>,
}

impl<'a> Peers<'a> {
    pub fn of(evidence: &'a Evidence<'a>, seen: &'a Observed, all: &[Cause]) -> Self {
        let net = seen.blames.first().map(|blame| blame.net).or(seen.nets.first().copied());
        let fabric = net.map(|net| evidence.fabric(net));
        let is_here = |it: &Cause| {
            fabric.is_some_and(|own| {
                it.claims.iter().any(|(net, _)| own.on_same_cables.contains(net))
            })
        };
        let is_alike = |it: &&Cause| {
            it.severity > Severity::Info
                && discriminant(&it.fault) == discriminant(&seen.fault)
                && (it.nets.is_empty()
                    || seen.nets.is_empty()
                    || is_here(it)
                    || it.nets.iter().any(|net| seen.nets.contains(net)))
        };
        let is_failing = |it: &&Cause| {
            it.severity == Severity::Fail && it.kind != Kind::StormControl && is_here(it)
        };
        let alike = all.iter().filter(is_alike).flat_map(|it| it.hosts.iter().copied()).collect();
        let failing =
            all.iter().filter(is_failing).flat_map(|it| it.hosts.iter().copied()).collect();
        Self { evidence, seen, fabric, alike, failing }
    }

    /// Whether the fault could equally lie at the far end of the node's cable.
    pub fn is_of_a_link(&self) -> bool {
        match &self.seen.fault {
            Fault::BadRdmaPorts(it) => !matches!(it.state, RdmaPortState::Layer { .. }),
            Fault::MissingInterface(it) => matches!(it.lack, Lack::Link | Lack::Address),
            Fault::Unreachable(_)
            | Fault::NodeDown(_)
            | Fault::NoCarrier(_)
            | Fault::NoArpReply(_)
            | Fault::Loss(_)
            | Fault::DeadFlows(_)
            | Fault::MtuHole(_)
            | Fault::RdmaPath(_) => true,
            _ => false,
        }
    }

    pub fn standing(&self, host: HostId) -> Standing {
        match self.works(host) {
            _ if matches!(self.evidence.record.hosts[host].contact, Contact::SameHost(_)) => {
                Standing::Without
            }
            _ if self.alike.contains(&host) => Standing::Faulty,
            _ if !self.evidence.record.is_present(host) => Standing::Unknown,
            None => Standing::Without,
            Some(true) if !self.failing.contains(&host) => Standing::Sound,
            Some(_) => Standing::Faulty,
        }
    }

    /// Whether the part works on `host`; `None` if it has none.
    pub fn works(&self, host: HostId) -> Option<bool> {
        let record = self.evidence.record;
        match (&self.seen.fault, self.fabric) {
            (Fault::BadRdmaPorts(it), _) => {
                let own = self.seen.hosts[0];
                let faulty =
                    record.rdma_ports(own).filter(|port| it.labels.contains(&port.label()));
                let same = record
                    .rdma_ports(host)
                    .filter(|port| faulty.clone().any(|it| it.is_same_place(port)));
                same.map(|port| port.is_active()).min()
            }
            (Fault::RdmaPath(_), Some(fabric)) => {
                record.rail(fabric.net)?.end(host)?;
                Some(
                    record
                        .rdma
                        .working_paths()
                        .any(|(net, from, to)| net == fabric.net && (from == host || to == host)),
                )
            }
            (_, Some(fabric)) => fabric.end(host).map(|_| fabric.works(host)),
            (_, None) => Some(true),
        }
    }

    /// The rival that the site intends what a host says of itself, or that many share it.
    pub fn compare(&self) -> Option<Rival> {
        let (seen, classes) = (self.seen, &self.evidence.classes);
        if !seen.blames.is_empty() || seen.kind == Kind::NodeDown {
            return None;
        }
        let is_hardware = match &seen.fault {
            Fault::BadRdmaPorts(it) => it.state.need() != Some(Need::Own),
            Fault::MissingAdapters(_) | Fault::MissingInterface(_) | Fault::UnmetExpectation(_) => {
                true
            }
            _ => false,
        };
        let among = |class: Option<usize>| {
            let nodes = self.evidence.record.agents().map(|(host, _)| host);
            let peers = nodes.filter(|host| !is_hardware || classes.place(*host) == class);
            let sound =
                peers.clone().filter(|host| self.standing(*host) == Standing::Sound).count();
            let odd = peers.filter(|host| self.alike.contains(host)).count();
            let votes = Votes { sound, asked: (sound + odd).saturating_sub(1) };
            Rival::by_votes(
                Explanation::SiteSetup,
                votes,
                sound >= AGREEING_NODES && are_few(odd, odd + sound),
            )
        };
        let own: BTreeSet<_> = seen.hosts.iter().map(|host| classes.place(*host)).collect();
        own.into_iter().map(among).min_by(|a, b| a.margin.total_cmp(&b.margin))
    }
}
