//! Puts one round of retests together.

use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::Purpose;
use netcheck_core::model::thresholds::CONTROL_PROBES;

use super::{confirm, host_delay, loss_rate, path_mtu, reach};
use crate::session::order::{Order, Round, close_look};

/// A pair whose batches keep proving nothing is given up on.
const VOID_BATCHES: u8 = 6;
/// How many deep tests confirm that a loss is still there.
const DEEP_RECHECKS: usize = 4;

/// The retests that the evidence so far calls for. `number` counts from 0.
pub fn retests(evidence: &Evidence, causes: &Causes, number: usize, timeout: Duration) -> Round {
    let mut round = Round::default();
    for fabric in &evidence.fabrics {
        reach::plan(fabric, causes, number, timeout, &mut round);
        confirm::TESTS.iter().for_each(|test| test.plan(fabric, causes, number, &mut round));
        path_mtu::plan(fabric, causes, &mut round);
    }
    host_delay::plan(evidence, &mut round);
    let key = |order: &Order| (order.net, order.from, order.to, order.purpose, order.size);
    round.orders.sort_by_key(key);
    round.orders.dedup_by_key(|order| key(order));
    evidence.fabrics.iter().for_each(|fabric| loss_rate::plan(fabric, causes, &mut round));
    finish(evidence, round)
}

/// Retests the pairs that showed each cause.
pub fn rechecks(evidence: &Evidence, causes: &[&Cause]) -> Round {
    let mut orders = Vec::new();
    for blame in causes.iter().flat_map(|cause| &cause.blames) {
        let fabric = evidence.fabric(blame.net);
        let (purpose, batches) = match blame.symptom {
            Symptom::NoEcho => (Purpose::Reach, blame.pairs.len()),
            Symptom::Oversize => (Purpose::FullSizeAgain, blame.pairs.len()),
            Symptom::Loss | Symptom::DeadFlows => (Purpose::Deep, DEEP_RECHECKS),
            _ => continue,
        };
        let pairs = blame.pairs.iter().cycle().take(batches);
        orders.extend(pairs.map(|(a, b)| close_look(fabric, *a, *b, purpose)));
    }
    finish(evidence, orders.into())
}

/// Leaves out what cannot be sent, and puts plain traffic beside each test of full-size packets.
fn finish(evidence: &Evidence, mut round: Round) -> Round {
    let record = evidence.record;
    let is_possible = |order: &Order| {
        let pair = evidence.fabric(order.net).pair(order.from, order.to);
        record.is_present(order.from)
            && record.is_present(order.to)
            && pair.is_none_or(|pair| pair.void_batches < VOID_BATCHES)
    };
    let with_control = |order: Order| {
        let control =
            Order { purpose: Purpose::Control, count: CONTROL_PROBES, size: 0, ..order.clone() };
        (order.purpose == Purpose::FullSizeAgain).then_some(control).into_iter().chain([order])
    };
    round.orders = round.orders.into_iter().filter(is_possible).flat_map(with_control).collect();
    round.pings.retain(|(_, from, _)| record.is_present(*from));
    round
}
