//! Sends more probes where a loss is too near a threshold to judge, or may have stopped.

use netcheck_core::faults::Fault;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::pair::DEEP_REPEATS;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::thresholds::{CLEAN_PROBES, PROOF_PROBES};
use netcheck_core::model::{HostId, Purpose};
use netcheck_proto::limits::FLOWS;

use crate::probes::latency::causes::dropout::Dropout;
use crate::probes::latency::read;
use crate::session::order::{Round, close_look};

const DEEP_PROBES: f64 = (FLOWS as u16 * DEEP_REPEATS) as f64;
/// Blames of each kind that get more probes in one round.
const BLAMES: usize = 16;

pub fn plan(fabric: &Fabric, causes: &Causes, round: &mut Round) {
    let mut send = |pairs: &[(HostId, HostId)], probes: f64| {
        let batches = (probes / DEEP_PROBES).ceil() as usize;
        let spread = pairs.iter().step_by((pairs.len() / batches.max(1)).max(1));
        round.orders.extend(
            spread.cycle().take(batches).map(|(a, b)| close_look(fabric, *a, *b, Purpose::Deep)),
        );
    };
    let limits = &fabric.record.policy.thresholds;
    let stopped_ms =
        fabric.all_pairs().filter_map(|(_, pair)| Some(pair.stopped?.between_ms[1])).min();
    for (cause, blame) in causes.blames(fabric.net, &[Symptom::Loss]).take(BLAMES) {
        let Fault::Loss(loss) = &cause.fault else { continue };
        let is_stale = |(a, b): &(HostId, HostId)| {
            fabric.pair(*a, *b).and_then(|pair| Some(pair.losses.last()?.at_ms)) < stopped_ms
        };
        let stale: Vec<_> = blame.pairs.iter().copied().filter(is_stale).collect();
        // Doubling the probes keeps the number of rounds low.
        let more = loss.sent.clamp(CLEAN_PROBES, PROOF_PROBES / 2.0);
        if !stale.is_empty() {
            send(
                &stale,
                (2.0 * DEEP_PROBES * stale.len() as f64).clamp(CLEAN_PROBES, 4.0 * PROOF_PROBES),
            );
        } else if loss.is_borderline(limits) && loss.sent < PROOF_PROBES {
            send(&blame.pairs, more);
        } else if matches!(blame.part, Part::Port(_))
            && fabric.layout.switches.iter().any(|it| it.level == 0)
            && loss.lacks_proof(limits)
        {
            send(&loss.proof.pairs, more);
        }
    }
    let dropouts =
        causes.locate(fabric, Symptom::Dropout, read::observations(fabric, Symptom::Dropout));
    let open = dropouts.iter().filter(|blame| Dropout::of(fabric, causes, blame).needs_retest());
    open.take(BLAMES).for_each(|blame| send(&blame.pairs, CLEAN_PROBES));
}
