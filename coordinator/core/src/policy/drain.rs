//! The only place that decides to drain. Any doubt spares the node.

use super::silences;
use crate::faults::Fault;
use crate::infer::cause::Cause;
use crate::model::thresholds::{DRAIN_MARGIN, PERSISTENCE_MS};
use crate::model::{Contact, HostId, Recheck, Record, Severity};

/// Why the nodes of a cause stay in service.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spared {
    NotAFailure,
    Silenced,
    /// The fault lies in a switch, a group, a pair or the controller.
    NotInANode,
    /// No fault of this sort drains a node.
    NotSuchAFault,
    NotASlurmNode,
    /// Seen from a coordinator that is itself cut off, everything else looks broken.
    CoordinatorCutOff,
    CloseRival,
    /// The fault was not seen again a second later.
    Unconfirmed,
    /// The prolog needed more witnesses, and could not check against them.
    NoSecondLook,
}

pub fn decide(record: &Record, cause: &Cause) -> Result<(), Spared> {
    let unless = |holds: bool, why| if holds { Ok(()) } else { Err(why) };
    unless(cause.severity == Severity::Fail, Spared::NotAFailure)?;
    unless(silences::covering(record, cause).is_none(), Spared::Silenced)?;
    unless(lies_in_nodes(record, cause), Spared::NotInANode)?;
    unless(may_drain(&cause.fault), Spared::NotSuchAFault)?;
    unless(cause.hosts.iter().any(|host| !record.hosts[*host].is_foreign), Spared::NotASlurmNode)?;
    unless(!is_cut_off(record), Spared::CoordinatorCutOff)?;
    unless(cause.margin() >= DRAIN_MARGIN, Spared::CloseRival)?;
    unless(has_lasted(record, cause), Spared::Unconfirmed)?;
    unless(record.unconfirmed.is_none(), Spared::NoSecondLook)
}

/// The faults that can lie in one node, break every job there, and outlast a job.
pub fn may_drain(fault: &Fault) -> bool {
    use Fault as F;
    match fault {
        F::RdmaPath(it) => !matches!(it, crate::faults::RdmaPath::Lossy(..)),
        F::NodeDown(_) | F::Unreachable(_) | F::NoArpReply(_) | F::NoCarrier(_) => true,
        F::Loss(_) | F::DeadFlows(_) | F::MtuHole(_) => true,
        F::BadRdmaPorts(_) | F::MissingAdapters(_) | F::MissingInterface(_) => true,
        F::WrongNetmask(_) | F::NoRoute(_) | F::WrongNeighbour(_) => true,
        F::HostFirewall(_) | F::SlurmPortBlocked(_) | F::ClockSkew(_) | F::UnmetExpectation(_) => {
            true
        }
        _ => false,
    }
}

fn lies_in_nodes(record: &Record, cause: &Cause) -> bool {
    let hosts = || cause.hosts.iter().map(|host| &record.hosts[*host]);
    cause.is_in_nodes() && hosts().all(|it| it.in_job) && hosts().any(|it| !it.borrowed)
}

/// The check before this one has seen the fault last already.
pub fn was_seen_before(record: &Record, cause: &Cause) -> bool {
    !cause.hosts.is_empty()
        && cause.hosts.iter().all(|host| record.hosts[*host].has_failed.contains(&cause.kind))
}

/// Whether the fault persisted. The node must have been rechecked as a suspect, so that evidence
/// lost later cannot shift the drain to another node.
fn has_lasted(record: &Record, cause: &Cause) -> bool {
    let was_rechecked =
        |host: &HostId| record.rechecks.contains(&Recheck { host: *host, kind: cause.kind });
    let is_lasting = was_seen_before(record, cause) || cause.seen.length_ms() >= PERSISTENCE_MS;
    !record.timed || is_lasting && cause.hosts.iter().all(was_rechecked)
}

/// Most nodes were heard neither by the coordinator nor by any peer.
pub fn is_cut_off(record: &Record) -> bool {
    let unheard = record.nodes().filter(|(_, host)| {
        host.contact == Contact::Silent && !host.peer_pings.iter().any(|it| it.host_answered)
    });
    2 * unheard.count() > record.nodes().count()
}
