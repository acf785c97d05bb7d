//! `flapping`: traffic that was lost, and that a retest no longer sees lost.

use crate::infer::blame::Blame;
use crate::infer::cause::{Cause, Fault};
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::statistics::Count;
use crate::model::{Kind, Severity};
use crate::words::{Wording, thousands};

#[derive(Debug)]
pub struct Flapping {
    /// "probes" or "connections"
    pub of: &'static str,
    pub count: Count,
    /// How often it was seen to start.
    pub drops: usize,
}

impl Flapping {
    pub fn cause(self, fabric: &Fabric, blame: Blame) -> Cause {
        Cause::of_blame(self, Kind::Flapping, Severity::Warn, fabric, blame)
    }
}

impl Fault for Flapping {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let summary = format!(
            "Traffic {} came and went on {}: {} of {} {} were lost, and later ones passed",
            blame.traffic(fabric),
            fabric.label,
            thousands(self.count.lost as usize),
            thousands(self.count.sent as usize),
            self.of,
        );
        let advice = format!(
            "Run `netcheck watch` to see whether it recurs, and look for link drops in the logs \
             of {}",
            blame.suspect(fabric)
        );
        Wording::new(summary, advice)
            .with("drops", self.drops)
            .with("lost", self.count.lost as usize)
    }
}
