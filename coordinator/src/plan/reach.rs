//! Retests pairs that were silent.

use std::collections::HashMap;
use std::time::Duration;

use super::{Order, Round, order, short_wait};
use crate::diagnose::Causes;
use crate::diagnose::evidence::Pair;
use crate::diagnose::locate::Culprit;
use crate::diagnose::view::{Symptom, View};
use crate::record::{HostId, Purpose};

const KNOCKS_PER_HOST: usize = 3;
/// Tries for a pair whose ARP may only be throttled.
const RESOLUTION_TRIES: u8 = 3;
const LONE_PAIRS_PER_ROUND: usize = 128;

pub fn plan(view: &View, causes: &Causes, number: usize, patience: Duration, round: &mut Round) {
    let patience = patience.max(3 * Duration::from_micros(view.slowest_rtt_us.into()));
    let is_live = |host| view.end(host).is_some_and(|end| end.live);
    let mut knocks = HashMap::<HostId, usize>::new();
    let mut lone_pairs = 0;
    for (&(a, b), pair) in &view.pairs {
        let unanswered =
            |way: usize| pair.directions[way].sent > 0 && !pair.directions[way].answered;
        if pair.has_round_trip() && !unanswered(0) && !unanswered(1) {
            continue;
        }
        // Without a carrier nothing can be on its way, and with a round trip the delay is known.
        let wait = if is_live(a) && is_live(b) && !pair.has_round_trip() {
            patience
        } else {
            short_wait(view)
        };
        let is_lone = || {
            !causes.on_path(view, a, b).any(|cause| {
                cause.claims.iter().any(|(_, culprit)| !matches!(culprit, Culprit::Pairs(_)))
                    && !cause.finding.kind.lets_some_through()
            })
        };
        for (direction, (from, to)) in pair
            .directions
            .iter()
            .zip([(a, b), (b, a)])
            .filter(|(direction, _)| !direction.answered)
        {
            let again = is_throttled(view, (a, b), pair)
                && direction.retests < RESOLUTION_TRIES
                && is_lone();
            let too_hasty = u128::from(direction.waited_ms) * 3 < wait.as_millis() * 2;
            if direction.retests == 0 && (direction.sent > 0 || !pair.has_round_trip())
                || direction.retests > 0 && (again || too_hasty)
            {
                // Fresh flows, in case the sweep's all took a dead path.
                let first_flow = 4 * (number as u8 % 8 + 1);
                round.orders.push(Order {
                    wait,
                    first_flow,
                    ..order(view, from, to, Purpose::Reach)
                });
                let tried = knocks.entry(to).or_default();
                if direction.retests == 0
                    && !view.responds(to)
                    && is_live(from)
                    && is_live(to)
                    && (view.works(from) || *tried < 1 || !view.works(to))
                    && *tried < KNOCKS_PER_HOST
                {
                    *tried += 1;
                    round.knocks.push((view.net, from, to));
                }
            } else if direction.retests > 0
                && !pair.was_tested(Purpose::EveryFlow)
                && lone_pairs < LONE_PAIRS_PER_ROUND
                && is_lone()
            {
                lone_pairs += 1;
                round.orders.push(order(view, from, to, Purpose::EveryFlow));
                round.knocks.extend(direction.knock.is_none().then_some((view.net, from, to)));
            }
        }
    }
    try_suspects_together(view, causes, patience, round);
}

/// Both ends work with others, yet one never learnt the other's address.
fn is_throttled(view: &View, (a, b): (HostId, HostId), pair: &Pair) -> bool {
    view.works(a)
        && view.works(b)
        && pair.directions.iter().any(|direction| !direction.resolved && !direction.no_route)
}

/// In a sample, nodes that each look dead may be a rack that is fine inside.
fn try_suspects_together(view: &View, causes: &Causes, patience: Duration, round: &mut Round) {
    let trails = causes
        .0
        .iter()
        .filter(|cause| cause.nets == [view.net])
        .filter_map(|cause| cause.trail.as_ref());
    let doubtful = trails.filter_map(|(symptom, blame)| match blame.culprit {
        Culprit::Node { host, certain: false }
            if *symptom == Symptom::Silence && view.layout.leaf(host).is_none() =>
        {
            Some(host)
        }
        _ => None,
    });
    let doubtful: Vec<HostId> = doubtful.take(8).collect();
    for (from, to) in doubtful.iter().flat_map(|from| doubtful.iter().map(move |to| (*from, *to))) {
        if from != to && view.pair(from, to).is_none() {
            round
                .orders
                .push(Order { wait: patience / 4, ..order(view, from, to, Purpose::Reach) });
        }
    }
}
