//! `flapping`: probes were lost, and deep tests of the same pairs lose none.

use std::collections::BTreeMap;

use netcheck_core::faults::{Flapping, UnplacedLoss};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::pair::burst_length;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::{CLEAN_PROBES, DROPOUT_PROBES};
use netcheck_core::model::{Kind, Purpose, Severity};

use crate::probes::latency::read::follow;

/// What a part lost outside deep tests, and what deep tests of its lossy pairs lost since.
pub struct Dropout {
    at_first: Count,
    retested: Count,
    /// How many probes the deep tests lose in a row.
    burst: f64,
    /// Deep tests saw the loss too, until it stopped.
    has_stopped: bool,
}

impl Dropout {
    pub fn of(fabric: &Fabric, causes: &Causes, blame: &Blame) -> Self {
        let covered = fabric.pairs_through(&blame.part).into_iter();
        let covered = covered.filter(|(ends, pair)| {
            blame.pairs.binary_search(ends).is_ok()
                || pair.stray_loss().lost == 0.0
                    && !causes.explain(fabric, Symptom::Dropout, ends.0, ends.1)
        });
        let lossy = blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b));
        Self {
            at_first: covered.map(|(_, pair)| pair.stray_loss()).sum(),
            burst: burst_length(lossy.clone()),
            has_stopped: lossy.clone().any(|pair| pair.stopped.is_some()),
            retested: lossy.map(|pair| pair.random_loss()).sum(),
        }
    }

    /// The dropout may be one burst of an ongoing loss, which only more probes would show.
    pub fn needs_retest(&self) -> bool {
        !self.has_stopped
            && self.at_first.lost >= DROPOUT_PROBES / 2.0
            && self.retested.sent < CLEAN_PROBES
    }

    fn is_over(&self, warn_percent: f64) -> bool {
        self.has_stopped
            || self.at_first.lost >= DROPOUT_PROBES
                && self.at_first.passes(warn_percent)
                && self.retested.sent >= CLEAN_PROBES
                && self.retested.bounds().end()
                    < self.at_first.in_bursts_of(self.burst).bounds().start()
    }
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let dropout = Dropout::of(fabric, causes, &blame);
        let is_over = dropout.is_over(evidence.record.policy.thresholds.loss_warn_percent);
        is_over.then(|| {
            let fault =
                Flapping { of: "probes", count: dropout.at_first, drops: drops(fabric, &blame) };
            Observed::of_blame(fault, Kind::Flapping, Severity::Warn, fabric, blame)
        })
    };
    follow(evidence, causes, Symptom::Dropout).into_iter().filter_map(cause).collect()
}

/// Counts the dropouts: lossy rounds that came first, or after a clean round.
fn drops(fabric: &Fabric, blame: &Blame) -> usize {
    let mut rounds = BTreeMap::<u32, bool>::from([(0, false)]);
    for batch in
        blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b)).flat_map(|pair| &pair.batches)
    {
        *rounds.entry(batch.at_ms).or_default() |=
            batch.count.lost > f64::from(batch.measures_loss);
    }
    let rounds: Vec<bool> = rounds.into_values().collect();
    rounds.windows(2).filter(|two| !two[0] && two[1]).count().max(1)
}

/// Reports loss that the network's totals show but no part explains, so the check does not pass.
pub fn find_unplaced(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |fabric: &Fabric| {
        let mut count = Count::default();
        for (&(a, b), pair) in &fabric.pairs {
            let swept = pair.batches.iter().filter(|it| {
                matches!(it.purpose, Purpose::Sweep | Purpose::FullSize)
                    && pair.directions[it.dir].answered
            });
            let swept: Count = swept.map(|batch| batch.count).sum();
            let is_named =
                || causes.on_path(fabric, a, b).any(|cause| cause.severity > Severity::Info);
            count = count
                + Count {
                    lost: if swept.lost > 0.0 && is_named() { 0.0 } else { swept.lost },
                    ..swept
                };
        }
        let is_notable = count.lost >= DROPOUT_PROBES
            && count.passes(evidence.record.policy.thresholds.loss_warn_percent);
        is_notable.then(|| {
            Observed::of_hosts(UnplacedLoss(count), Kind::Flapping, Severity::Warn, [])
                .on([fabric.net])
        })
    };
    evidence.fabrics.iter().filter_map(cause).collect()
}
