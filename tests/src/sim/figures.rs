//! Adds up the judgements of many trials.

use std::collections::BTreeMap;
use std::fmt;

use super::{Fault, Trial};

/// More seeds than this are not listed.
const LISTED_SEEDS: usize = 30;

#[derive(Default)]
pub struct Figures {
    healthy: Score,
    single: Score,
    mixed: Score,
    /// Decidable or not.
    every: Score,
    /// For each kind of fault, clusters with it alone and with others.
    by_kind: BTreeMap<String, [Score; 2]>,
    /// For each rule, the reports that blame no healthy part.
    undecidable: BTreeMap<&'static str, Score>,
    two_percent_loss: Score,
    due_drains: Score,
    /// Faults in decidable clusters that went unreported, but were too slight to require a finding.
    excused: usize,
    wrongly_drained: usize,
    largest: usize,
    /// The seeds to look into.
    failures: Vec<u64>,
    wrong_drains: Vec<u64>,
}

#[derive(Clone, Copy, Default)]
struct Score {
    exact: usize,
    all: usize,
}

impl Figures {
    pub fn add(&mut self, Trial { seed, world, judgement, .. }: &Trial) {
        self.wrongly_drained += judgement.wrongly_drained.len();
        self.largest = self.largest.max(world.cluster.hosts);
        self.failures.extend(judgement.is_failure().then_some(*seed));
        self.wrong_drains.extend((!judgement.wrongly_drained.is_empty()).then_some(*seed));
        self.every.add(judgement.is_exact());
        if let Some(is_drained) = judgement.due_drain {
            self.due_drains.add(is_drained);
        }
        if let Some(rule) = judgement.undecidable {
            return self.undecidable.entry(rule).or_default().add(judgement.misplaced.is_empty());
        }
        self.excused += judgement.excused.len();
        if matches!(&world.faults[..], [only] if is_two_percent_loss(only)) {
            self.two_percent_loss.add(judgement.missed.is_empty());
        }
        let score = match world.faults.len() {
            0 => &mut self.healthy,
            1 => &mut self.single,
            _ => &mut self.mixed,
        };
        score.add(judgement.is_exact());
        for fault in &world.faults {
            let scores = self.by_kind.entry(fault.label()).or_default();
            scores[usize::from(world.faults.len() > 1)].add(judgement.is_exact());
        }
    }

    pub fn meet_targets(&self) -> bool {
        self.healthy.reaches(100)
            && self.single.reaches(99)
            && self.mixed.reaches(97)
            && self.due_drains.reaches(95)
            && self.wrongly_drained == 0
    }

    /// Like [`Self::meet_targets`], for a sample so small that one miss is over a percent. Misses
    /// may exceed the targets by two standard errors, but no false alarm or wrong drain is allowed.
    pub fn fit_targets(&self) -> bool {
        let fits = |score: Score, percent: f64| {
            let allowed = score.all as f64 * (1.0 - percent / 100.0);
            (score.all - score.exact) as f64 <= allowed + 2.0 * allowed.sqrt()
        };
        self.healthy.reaches(100)
            && fits(self.single, 99.0)
            && fits(self.mixed, 97.0)
            && fits(self.due_drains, 95.0)
            && self.wrongly_drained == 0
    }
}

/// Whether the fault is a steady 2% loss in one direction on a port.
fn is_two_percent_loss(fault: &Fault) -> bool {
    fault.host().is_some() && matches!(fault.loss_per_mille(), [20, 0] | [0, 20])
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<28}{:>20}{:>20}", "Exact reports", "alone", "in a mixture")?;
        for (kind, [alone, mixed]) in &self.by_kind {
            writeln!(f, "{kind:<28}{alone:>20}{mixed:>20}")?;
        }
        writeln!(f, "{:<28}{:>20}{:>20}\n", "All", self.single, self.mixed)?;
        writeln!(f, "Exact reports among all clusters, decidable or not: {}", self.every)?;
        writeln!(f, "Healthy clusters that pass: {}", self.healthy)?;
        writeln!(f, "Healthy nodes drained: {}", self.wrongly_drained)?;
        writeln!(f, "Nodes drained where that is due: {}", self.due_drains)?;
        writeln!(f, "One-way 2% loss on a port found (target 95%): {}", self.two_percent_loss)?;
        writeln!(f, "Faults too slight to ask for, and not reported: {}", self.excused)?;
        writeln!(f, "Hosts in the largest cluster: {}", self.largest)?;
        let undecidable = self.undecidable.values().fold(Score::default(), |sum, score| Score {
            exact: sum.exact + score.exact,
            all: sum.all + score.all,
        });
        writeln!(f, "Undecidable clusters with no healthy part picked: {undecidable}")?;
        for (rule, score) in &self.undecidable {
            writeln!(f, "{score:>20}  {rule}")?;
        }
        let list = |seeds: &[u64]| {
            let more = if seeds.len() > LISTED_SEEDS { " and more" } else { "" };
            format!("{:?}{more}", &seeds[..seeds.len().min(LISTED_SEEDS)])
        };
        writeln!(f, "Seeds that drained a healthy node: {}", list(&self.wrong_drains))?;
        write!(f, "Seeds that failed: {}", list(&self.failures))
    }
}

impl Score {
    fn add(&mut self, is_exact: bool) {
        self.exact += usize::from(is_exact);
        self.all += 1;
    }

    fn reaches(self, percent: usize) -> bool {
        100 * self.exact >= percent * self.all
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.all == 0 {
            return f.pad("-");
        }
        let percent = 100.0 * self.exact as f64 / self.all as f64;
        f.pad(&format!("{}/{} {percent:5.1}%", self.exact, self.all))
    }
}
