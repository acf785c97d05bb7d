//! The only place that decides where a fault lies: in a node, in a shared part, or nowhere yet.
//!
//! Rules only observe. Here each observation gets its rivals: those of the localiser, those that
//! its sort of fault always has (`rivals`), and those that only other nodes can rule out (`peers`,
//! `leaves`). A fault lies in a node once every rival is ruled out.

mod entangled;
mod leaves;
mod peers;
mod rivals;

pub use rivals::{loses_at_rest, was_at_rest};

use crate::infer::blame::{Explanation, Rival};
use crate::infer::cause::Cause;
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::Severity;
use crate::policy::drain::may_drain;

pub fn attribute(evidence: &Evidence, observed: Causes) -> Vec<Cause> {
    let placed =
        observed.0.into_iter().flat_map(|it| leaves::group_dead_links(evidence, it.observed));
    let mut causes = Causes(placed.map(Cause::from).collect());
    add(&mut causes, |cause, all| rivals::of(evidence, cause, all));
    add(&mut causes, |cause, all| {
        if cause.severity < Severity::Fail || !may_drain(&cause.fault) || !cause.is_in_nodes() {
            return Vec::new();
        }
        let peers = peers::Peers::of(evidence, cause, &all.0);
        let entangled = entangled::is_in_doubt(evidence, cause, &all.0)
            .then(|| Rival::open(Explanation::OtherFailure));
        entangled.into_iter().chain(peers.compare()).chain(leaves::rivals(&peers)).collect()
    });
    causes.0
}

fn add(causes: &mut Causes, rivals: impl Fn(&Cause, &Causes) -> Vec<Rival>) {
    let all: Vec<_> = causes.0.iter().map(|cause| rivals(cause, causes)).collect();
    for (cause, rivals) in causes.0.iter_mut().zip(all) {
        cause.rivals.extend(rivals);
        cause.rivals.sort_by(|a, b| a.margin.total_cmp(&b.margin));
    }
}
