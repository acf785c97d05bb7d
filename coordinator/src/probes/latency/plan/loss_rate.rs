//! Sends more where a loss is too near a threshold to judge, or where it may have stopped.

use crate::infer::blame::Blame;
use crate::infer::causes::Causes;
use crate::infer::evidence::Fabric;
use crate::infer::symptom::Symptom;
use crate::model::{Purpose, thresholds::CLEAN_PROBES};
use crate::probes::latency::causes::dropout::Dropout;
use crate::probes::latency::causes::loss::Loss;
use crate::probes::latency::read;
use crate::session::order::{Round, close_look};

/// With this many probes, 2% is told from 1% and 4% from 3%.
const MOST_PROBES: f64 = 12_000.0;
/// Blames of each kind that get more probes in one round.
const BLAMES: usize = 16;

pub fn plan(fabric: &Fabric, causes: &Causes, round: &mut Round) {
    let mut send = |blame: &Blame, probes: f64| {
        let order = |(a, b): &(_, _)| close_look(fabric, *a, *b, Purpose::Deep);
        let trains = (probes / f64::from(order(&blame.pairs[0]).count)).ceil() as usize;
        let spread = blame.pairs.iter().step_by((blame.pairs.len() / trains.max(1)).max(1));
        round.orders.extend(spread.cycle().take(trains).map(order));
    };
    let borderline = causes.blames(fabric.net, &[Symptom::Loss]).filter_map(|(cause, blame)| {
        let loss = cause.fault_as::<Loss>()?;
        (loss.is_borderline(&fabric.record.policy.thresholds) && loss.sent < MOST_PROBES)
            .then_some((blame, loss.sent))
    });
    // Doubling keeps the rounds few.
    borderline
        .take(BLAMES)
        .for_each(|(blame, sent)| send(blame, sent.min(MOST_PROBES - sent).max(CLEAN_PROBES)));
    let dropouts = read::locate(
        fabric,
        causes,
        Symptom::Dropout,
        read::observations(fabric, Symptom::Dropout),
    );
    let open = dropouts.iter().filter(|blame| Dropout::of(fabric, blame).needs_retest());
    open.take(BLAMES).for_each(|blame| send(blame, CLEAN_PROBES));
}
