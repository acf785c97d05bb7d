//! What a check does next: retests while anything is in doubt, then the next phase of probes, and
//! finally a recheck of each failure, a second after it was first seen.

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Diagnosis;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::thresholds::PERSISTENCE_MS;
use netcheck_core::model::{Recheck, Severity};
use netcheck_core::policy::drain;
use netcheck_core::policy::drain::Spared;

use super::all::{PHASES, all};
use crate::job::Job;
use crate::session::{Session, Step};

/// Rounds of retests after each phase and recheck. An MTU search, the longest, takes about seven.
const RETESTS: usize = 16;
/// A recheck can change the diagnosis, and so call for another.
const RECHECKS: usize = 4;

pub struct Agenda<'a> {
    job: &'a Job,
    phases_begun: usize,
    retests_left: usize,
    retests_done: usize,
    rechecks_left: usize,
}

impl<'a> Agenda<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, phases_begun: 0, retests_left: 0, retests_done: 0, rechecks_left: RECHECKS }
    }

    /// The same agenda, with the retests and rechecks that new evidence may call for.
    pub fn resumed(self) -> Self {
        Self { retests_left: RETESTS, rechecks_left: RECHECKS, ..self }
    }

    /// The next steps; empty once the check is done.
    pub fn next(&mut self, known: &Diagnosis) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.retests_left > 0 {
            steps
                .extend(all().filter_map(|probe| probe.retest(self.job, known, self.retests_done)));
            (self.retests_left, self.retests_done) = (self.retests_left - 1, self.retests_done + 1);
        }
        if !steps.is_empty() {
            return steps;
        }
        self.retests_left = RETESTS;
        while steps.is_empty()
            && let Some(phase) = PHASES.get(self.phases_begun)
        {
            self.phases_begun += 1;
            steps.extend(phase.iter().filter_map(|probe| probe.first_look(self.job, known)));
        }
        if steps.is_empty() && self.rechecks_left > 0 {
            self.rechecks_left -= 1;
            return rechecks(known);
        }
        steps
    }

    /// Stops the retests after a step did not fit before the deadline, as a
    /// repeat would not either.
    pub fn on_no_time(&mut self) {
        self.retests_left = 0;
    }
}

fn rechecks(known: &Diagnosis) -> Vec<Step> {
    let record = known.evidence.record;
    let is_suspect = |cause: &Cause| drain::decide(record, cause) == Err(Spared::Unconfirmed);
    let failures = known.causes.0.iter().filter(|cause| cause.severity == Severity::Fail);
    let suspects = failures.clone().filter(|cause| is_suspect(cause));
    let suspects = suspects
        .flat_map(|cause| cause.hosts.iter().map(|host| Recheck { host: *host, kind: cause.kind }));
    let suspects: Vec<Recheck> = suspects.filter(|it| !record.rechecks.contains(it)).collect();
    let is_of_the_job = |cause: &Cause| {
        cause.hosts.is_empty() || cause.hosts.iter().any(|host| !record.hosts[*host].borrowed)
    };
    let is_young = |cause: &&Cause| {
        cause.seen.length_ms() < PERSISTENCE_MS
            && !drain::was_seen_before(record, cause)
            && is_of_the_job(cause)
            && (is_suspect(cause) || !cause.blames.is_empty())
    };
    // Recheck these too: on a flapping link, a connection can fail twice by chance.
    let was_seen_once = |cause: &&Cause| {
        cause.severity == Severity::Warn
            && cause.seen.length_ms() == 0
            && cause
                .blames
                .iter()
                .any(|it| matches!(it.symptom, Symptom::SrunPort | Symptom::ProbePort))
    };
    let due: Vec<&Cause> =
        failures.filter(is_young).chain(known.causes.0.iter().filter(was_seen_once)).collect();
    let looks: Vec<Step> = all().filter_map(|probe| probe.recheck(known, &due)).collect();
    if suspects.is_empty() && looks.is_empty() {
        return Vec::new();
    }
    let first_seen =
        due.iter().map(|cause| cause.seen.first_ms).max().filter(|_| !looks.is_empty());
    let wait =
        Step::new("seeing whether the faults last", async move |session: &mut Session<'_>| {
            session.record.rechecks.extend(suspects);
            let then = session.agents.moment(first_seen.map_or(0, |at_ms| at_ms + PERSISTENCE_MS));
            if then < session.agents.end {
                tokio::time::sleep_until(then).await;
            }
        });
    [wait].into_iter().chain(looks).collect()
}
