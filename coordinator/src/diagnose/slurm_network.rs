//! Which network carries Slurm's own traffic, and which would serve it best.

use super::locate::Culprit;
use super::{Case, Cause, Kind, Severity};
use crate::networks::commonest;
use crate::record::{HostId, NetId, Record};

/// The network that a host's name leads to, which is the one Slurm uses for it.
pub fn of_host(record: &Record, host: HostId) -> Option<NetId> {
    let address = record.hosts[host].address()?;
    let exact = record
        .networks
        .iter()
        .position(|network| network.end(host).is_some_and(|end| end.address.addr() == address));
    exact.or_else(|| {
        record
            .networks
            .iter()
            .position(|network| network.end(host).is_some_and(|end| end.subnet.contains(&address)))
    })
}

pub fn current(record: &Record) -> Option<NetId> {
    commonest(record.agents().filter_map(|(host, _)| of_host(record, host))).map(|(net, _)| net)
}

/// The current network, unless it is congested or lossy beyond one node and another is whole and sound.
pub fn best(case: &Case, causes: &[Cause]) -> Option<NetId> {
    let current = current(case.record)?;
    let is_shared_trouble = |cause: &&Cause| {
        let is_local = cause.trail.as_ref().is_none_or(|(_, blame)| {
            matches!(blame.culprit, Culprit::Node { .. } | Culprit::Pairs(_))
        });
        let kind = cause.finding.kind;
        cause.finding.severity > Severity::Info
            && !is_local
            && matches!(kind, Kind::Latency | Kind::MessageTimeout | Kind::Loss | Kind::BadPath)
    };
    if !causes.iter().filter(is_shared_trouble).any(|cause| cause.nets.contains(&current)) {
        return Some(current);
    }
    let controller = case.record.controller.filter(|host| case.record.is_present(*host));
    let fit = case.views.iter().filter(|view| {
        let is_sound = !causes.iter().any(|cause| {
            cause.finding.severity > Severity::Info
                && cause.nets.contains(&view.net)
                && !cause.claims.is_empty()
                && cause.finding.kind != Kind::SlowHost
        });
        is_sound
            && view.network.ends.len() == case.record.agents().count()
            && controller.is_none_or(|host| view.end(host).is_some())
    });
    Some(fit.min_by_key(|view| view.usual_rtt_us).map_or(current, |view| view.net))
}
