//! Which network would serve Slurm's own traffic best.

use crate::infer::cause::Cause;
use crate::infer::evidence::Evidence;
use crate::infer::part::Part;
use crate::model::{Kind, NetId, Severity};

/// The current network, unless it is congested or lossy beyond one node, and another network is
/// healthy and reaches every node.
pub fn best(evidence: &Evidence, causes: &[Cause]) -> Option<NetId> {
    let current = evidence.slurm_net?;
    let is_shared_trouble = |cause: &&Cause| {
        let is_local = cause
            .blames
            .first()
            .is_none_or(|blame| matches!(blame.part, Part::Port(_) | Part::Pairs(_)));
        let kind = cause.kind;
        cause.severity > Severity::Info
            && !is_local
            && matches!(kind, Kind::Latency | Kind::MessageTimeout | Kind::Loss | Kind::BadPath)
    };
    if !causes.iter().filter(is_shared_trouble).any(|cause| cause.nets.contains(&current)) {
        return Some(current);
    }
    let controller = evidence.record.controller.filter(|host| evidence.record.is_present(*host));
    let fit = evidence.fabrics.iter().filter(|fabric| {
        let is_sound = !causes.iter().any(|cause| {
            cause.severity > Severity::Info
                && cause.nets.contains(&fabric.net)
                && !cause.claims.is_empty()
                && cause.kind != Kind::SlowHost
        });
        is_sound
            && fabric.network.ends.len() == evidence.record.agents().count()
            && controller.is_none_or(|host| fabric.end(host).is_some())
    });
    Some(fit.min_by_key(|fabric| fabric.usual_rtt_us).map_or(current, |fabric| fabric.net))
}
