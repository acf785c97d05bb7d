//! `flapping`: connections through one part timed out, and the same ones then worked.

use std::collections::BTreeMap;

use netcheck_core::faults::Flapping;
use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::LOST_HANDSHAKES;
use netcheck_core::model::{Kind, Message, Severity, pair_key};
use netcheck_proto::calls::Outcome;

use crate::probes::latency::read::keep_to_nodes;
use crate::probes::messages::read::latest;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    evidence.fabrics.iter().flat_map(|fabric| on_fabric(fabric, causes)).collect()
}

fn on_fabric(fabric: &Fabric, causes: &Causes) -> Vec<Observed> {
    let firsts = fabric.record.messages.iter().filter(|it| it.net == fabric.net && !it.retest);
    let timed_out = |message: &Message| message.result.outcome == Outcome::ConnectTimedOut;
    if !firsts.clone().any(timed_out) {
        return Vec::new();
    }
    let (latest, crowded) = (latest(fabric), fabric.record.crowded());
    let mut pairs = BTreeMap::<_, (bool, u32)>::new();
    for first in firsts.filter(|it| !crowded.contains(&it.from)) {
        let last = latest.get(&(first.from, first.to, first.port));
        if last.is_some_and(|last| last.result.outcome == Outcome::Done) {
            pairs.entry(pair_key(first.from, first.to)).or_insert((false, first.at_ms)).0 |=
                timed_out(first);
        }
    }
    let observe = |(ends, (is_bad, at_ms))| Observation {
        chance: LOST_HANDSHAKES,
        ..Observation::of(ends, is_bad, Span::of([at_ms]))
    };
    let mut blames =
        causes.locate(fabric, Symptom::Dropout, pairs.into_iter().map(observe).collect());
    blames.retain_mut(|blame| keep_to_nodes(fabric, blame));
    // All connections open at the same moment, so a dropout hits most of those through its part.
    blames.retain(|it| {
        !matches!(it.part, Part::Pairs(_)) && it.pairs.len() > it.passing_pairs.max(1)
    });
    let cause = |blame: Blame| {
        let count = Count::new(blame.pairs.len() + blame.passing_pairs, blame.pairs.len());
        Observed::of_blame(
            Flapping { of: "connections", count, drops: 1 },
            Kind::Flapping,
            Severity::Warn,
            fabric,
            blame,
        )
    };
    blames.into_iter().map(cause).collect()
}
