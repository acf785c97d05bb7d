//! Turns the pairs' batches into observations, and has the localiser place them.

use std::collections::{BTreeSet, HashMap};

use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::pair::{Pair, burst_length};
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::{
    BACKGROUND_LOSS, FAINTEST_LOSS, HEAVIEST_PAIR, PAIR_COST, STRAY_PROBES,
};
use netcheck_core::model::{HostId, Purpose};

use crate::probes::agents;

/// What is to blame for a symptom, on every network.
pub fn follow<'a>(
    evidence: &'a Evidence,
    causes: &Causes,
    symptom: Symptom,
) -> Vec<(&'a Fabric<'a>, Blame)> {
    let observe = |fabric: &Fabric| {
        let mut observations = observations(fabric, symptom);
        if symptom == Symptom::NoEcho {
            agents::read::add_observations(evidence, fabric, &mut observations);
        }
        observations
    };
    let mut blames = causes.follow(evidence, symptom, observe);
    blames.retain_mut(|(fabric, blame)| keep_to_nodes(fabric, blame));
    blames
}

/// Drops the controller and the coordinator from a blame, as they are only witnesses here.
/// Returns whether anything is left.
pub fn keep_to_nodes(fabric: &Fabric, blame: &mut Blame) -> bool {
    let hosts = &fabric.record.hosts;
    let is_node = |host: &HostId| hosts.get(*host).is_some_and(|host| host.in_job);
    blame.pairs.retain(|(a, b)| *a.max(b) < fabric.record.leader());
    if let Part::Pairs(pairs) = &mut blame.part {
        pairs.retain(|(a, b)| is_node(a) && is_node(b));
        blame.pairs.retain(|pair| pairs.contains(pair));
    }
    !blame.pairs.is_empty() && !matches!(&blame.part, Part::Port(host) if !is_node(host))
}

/// The pairs on which the evidence says something about a symptom.
pub fn observations(fabric: &Fabric, symptom: Symptom) -> Vec<Observation> {
    match symptom {
        Symptom::Loss => losses(fabric),
        Symptom::Dropout => dropouts(fabric),
        _ => {
            let look = |ends, pair| {
                let is_bad = fabric.shows(symptom, ends, pair)?;
                Some(Observation::of(
                    ends,
                    is_bad,
                    if is_bad { seen(fabric, symptom, pair) } else { Span::NEVER },
                ))
            };
            if symptom.is_directed() {
                let pairs = fabric.pairs.iter();
                let back = pairs.clone().map(|((a, b), pair)| ((*b, *a), pair));
                let both = pairs.map(|(ends, pair)| (*ends, pair)).chain(back);
                both.filter_map(|(ends, pair)| look(ends, pair)).collect()
            } else {
                fabric.all_pairs().filter_map(|(ends, pair)| look(ends, pair)).collect()
            }
        }
    }
}

/// When a symptom was seen: from its first retest to the latest.
fn seen(fabric: &Fabric, symptom: Symptom, pair: &Pair) -> Span {
    let failed =
        |purpose| pair.batches.iter().filter(move |it| it.purpose == purpose).map(|it| it.at_ms);
    match symptom {
        Symptom::NoEcho => Span::of(
            pair.outage()
                .into_iter()
                .flat_map(|it| [it.retested_ms.unwrap_or(it.latest_ms), it.latest_ms]),
        ),
        Symptom::Oversize => Span::of(fabric.oversize_moments(pair)),
        Symptom::DeadFlows => Span::of(failed(Purpose::Deep)),
        Symptom::Slow => Span::of(failed(Purpose::Timing)),
        _ => Span::of(failed(Purpose::Reach)),
    }
}

/// Only deep tests count: the first look chose the suspects, and would be biased against them.
fn losses(fabric: &Fabric) -> Vec<Observation> {
    let tested: Vec<_> = fabric.all_pairs().filter(|(_, pair)| !pair.losses.is_empty()).collect();
    // Where loss comes in bursts, a clean batch proves as little as a lossy one.
    let burst = burst_length(tested.iter().map(|(_, pair)| *pair));
    // A clean batch also proves little if it was sent while a loss was stopping.
    let quiet: Vec<u32> = fabric
        .all_pairs()
        .flat_map(|(_, pair)| pair.stopped)
        .flat_map(|it| it.between_ms)
        .collect();
    let observe = |((from, to), pair): ((HostId, HostId), &Pair)| {
        let tests =
            pair.losses.iter().filter(|it| it.count.lost > 1.0 || !quiet.contains(&it.at_ms));
        let count =
            tests.map(|it| it.count).sum::<Count>().in_bursts_of(burst.max(burst_length([pair])));
        (count.sent > 0.0).then(|| Observation {
            from,
            to,
            count: count.in_bursts_of(
                (count.sent / HEAVIEST_PAIR.0).max(count.lost / HEAVIEST_PAIR.1).max(1.0),
            ),
            chance: BACKGROUND_LOSS,
            seen: Span::of(
                pair.losses
                    .iter()
                    .filter(|it| 3.0 * it.count.share() > count.share().max(FAINTEST_LOSS * 6.0))
                    .map(|it| it.at_ms),
            ),
        })
    };
    tested.into_iter().filter_map(observe).collect()
}

/// A dropout hits whatever is sent at that moment, so each pair is one trial: did it lose anything?
fn dropouts(fabric: &Fabric) -> Vec<Observation> {
    let lossy =
        fabric.all_pairs().filter(|(_, pair)| pair.stray_losses > 0 || pair.stopped.is_some());
    let (mut lost_at, mut moments) = (HashMap::<HostId, f64>::new(), BTreeSet::new());
    for ((a, b), pair) in lossy {
        [a, b]
            .into_iter()
            .for_each(|host| *lost_at.entry(host).or_default() += pair.stray_loss().lost);
        moments.extend(pair.batches.iter().filter(|it| it.count.lost > 0.0).map(|it| it.at_ms));
    }
    if lost_at.values().all(|lost| *lost <= STRAY_PROBES) {
        return Vec::new();
    }
    let observe = |((from, to), pair): ((HostId, HostId), &Pair)| {
        let count = pair.stray_loss();
        let is_cut = fabric.shows(Symptom::NoEcho, (from, to), pair) == Some(true);
        let expected = count.sent * BACKGROUND_LOSS;
        let chance: f64 =
            (1..=(count.lost as usize).clamp(1, 8)).map(|lost| expected / lost as f64).product();
        let lossy = pair.batches.iter().filter(|it| !it.measures_loss && it.count.lost > 0.0);
        let observation =
            Observation::of((from, to), count.lost > 0.0, Span::of(lossy.map(|it| it.at_ms)));
        // A large healthy network always has a few pairs that lose a probe.
        let least = if count.lost <= STRAY_PROBES { 2.0 * (-PAIR_COST).exp() } else { 0.0 };
        let was_in_use = pair.batches.iter().any(|it| moments.contains(&it.at_ms));
        (count.sent > 0.0 && !is_cut && was_in_use)
            .then_some(Observation { chance: chance.clamp(least, 0.5), ..observation })
    };
    fabric.all_pairs().filter_map(observe).collect()
}
