//! Adds up the judgements of many trials.

use std::collections::BTreeMap;
use std::fmt;

use super::Trial;

#[derive(Default)]
pub struct Figures {
    healthy: Score,
    single: Score,
    mixed: Score,
    /// For each kind of fault, clusters with it alone and with others.
    by_kind: BTreeMap<String, [Score; 2]>,
    undecidable: BTreeMap<&'static str, usize>,
    wrongly_drained: usize,
    largest: usize,
    /// The seeds to look into.
    failures: Vec<u64>,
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
        if let Some(rule) = judgement.undecidable {
            *self.undecidable.entry(rule).or_default() += 1;
            return;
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
            && self.mixed.reaches(95)
            && self.wrongly_drained == 0
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<24}{:>20}{:>20}", "Exact reports", "alone", "in a mixture")?;
        for (kind, [alone, mixed]) in &self.by_kind {
            writeln!(f, "{kind:<24}{alone:>20}{mixed:>20}")?;
        }
        writeln!(f, "{:<24}{:>20}{:>20}\n", "All", self.single, self.mixed)?;
        writeln!(f, "Healthy clusters that pass: {}", self.healthy)?;
        writeln!(f, "Healthy nodes drained: {}", self.wrongly_drained)?;
        writeln!(f, "Hosts in the largest cluster: {}", self.largest)?;
        writeln!(f, "Undecidable clusters: {}", self.undecidable.values().sum::<usize>())?;
        for (rule, count) in &self.undecidable {
            writeln!(f, "{count:>6}  {rule}")?;
        }
        write!(f, "Seeds that failed: {:?}", self.failures)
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
