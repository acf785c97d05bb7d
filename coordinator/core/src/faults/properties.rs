//! What the merging and comparing of causes needs to know of each fault.

use std::net::IpAddr;

use super::{DuplicateAddress, Fault};
use crate::model::{Environment, Record};

/// How far a fault reaches, which decides whether its causes on several networks merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Network,
    /// The networks that share a cable.
    Cable,
    /// Every network of the affected hosts, each on its own interface.
    Interfaces,
    /// The host as a whole, so that the finding is tied to no one network.
    Host,
}

impl Fault {
    pub fn scope(&self) -> Scope {
        use Fault::*;
        match self {
            LowBandwidth(_) | DuplicateAddress(_) | WrongNetmask(_) | NoRoute(_)
            | WrongNeighbour(_) | RdmaPath(_) | SlurmPortBlocked(_) => Scope::Network,
            RdmaIndex(_) => Scope::Interfaces,
            ArpFlux(_) | Renamed(_) | SlowerLink(_) => Scope::Interfaces,
            ProbePortFiltered(_) | HostFirewall(_) | ClosedJobPorts(_) | BrokenStream(_) => {
                Scope::Host
            }
            _ => Scope::Cable,
        }
    }

    /// A key that ignores the figures: two faults in one place are the same if their keys match.
    pub fn identity(&self) -> (&'static str, &str) {
        (self.variant(), self.subject())
    }

    fn subject(&self) -> &str {
        match self {
            Self::DeadMember(it) => &it.member,
            Self::ServerOutOfReach(it) => it.server.endpoints.first().map_or("", String::as_str),
            Self::DaemonDown(it) if it.0 == netcheck_proto::calls::Daemon::Munged => "munged",
            Self::BadChoice(it) => &it.interfaces[0],
            Self::UnstableLink(it) => &it.0.port,
            Self::BadRdmaPorts(it) => &it.labels[0],
            Self::NeighbourTableFull(it) => it.family(),
            Self::AdapterMismatch(it) => it.difference.key(),
            Self::UnmetExpectation(it) => it.shortfall.key(),
            Self::WrongNeighbour(it) => it.sort(),
            Self::ControllerName(it) if it.by_controller => "nodes",
            Self::SlurmPortBlocked(it) => it.paths[0].to.name(),
            _ => "",
        }
    }

    /// The variables that keep a job clear of the fault.
    pub fn cure(&self) -> Environment {
        match self {
            Self::BadChoice(it) => it.cure.clone(),
            Self::ClosedJobPorts(it) => it.cure.clone(),
            // UCX takes the key without its membership bit, and NCCL the key's index.
            Self::RdmaIndex(super::RdmaIndex::Partition {
                key,
                index,
                is_key_common,
                is_index_common,
            }) => [
                is_key_common.then(|| ("UCX_IB_PKEY".into(), format!("{:#06x}", key & 0x7fff))),
                is_index_common.then(|| ("NCCL_IB_PKEY".into(), index.to_string())),
            ]
            .into_iter()
            .flatten()
            .collect(),
            _ => Environment::new(),
        }
    }

    /// Whether the check made the measurements that would show this fault.
    pub fn could_show_in(&self, record: &Record) -> bool {
        match self {
            Self::LowBandwidth(_) => !record.transfers.is_empty(),
            Self::DuplicateAddress(DuplicateAddress::HeldTwice(_)) => true,
            Self::StormControl(it) if it.limit.is_some() => !record.ramps.is_empty(),
            Self::StormControl(_) => !record.bursts.is_empty(),
            Self::DuplicateAddress(_) | Self::ArpFlux(_) | Self::NoArpReply(_) => {
                !record.bursts.is_empty() || record.arp_requests.iter().any(|it| !it.is_repeated)
            }
            Self::ServerOutOfReach(_)
            | Self::DaemonDown(_)
            | Self::NoLoopback(_)
            | Self::BadChoice(_) => !record.services.is_empty(),
            Self::PeerName(_) => !record.lookups.is_empty() || !record.name_lookups.is_empty(),
            Self::ClosedJobPorts(_)
            | Self::BrokenStream(_)
            | Self::MessageTimeout(_)
            | Self::HostFirewall(_)
            | Self::PathFirewall(_) => !record.messages.is_empty(),
            // Where Slurm has plain addresses, no node looks anything up.
            Self::ResolverHangs(_) | Self::OwnName(_) | Self::NamesDisagree(_) => {
                !record.lookups.is_empty()
                    || record.nodes().all(|(_, host)| host.dial.parse::<IpAddr>().is_ok())
            }
            Self::ControllerName(_) => !record.lookups.is_empty(),
            Self::RdmaPath(_) => {
                record.rdma.working_paths().next().is_some() && record.rdma.unchecked.is_empty()
            }
            Self::RdmaIndex(_) => !record.rdma.rails.is_empty(),
            Self::SlurmPortBlocked(_) => !record.tries.is_empty(),
            _ => true,
        }
    }
}
