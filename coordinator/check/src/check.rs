//! The loop of a check: diagnose what is known, run the steps that this calls for, and repeat.

use netcheck_core::model::Record;
use tokio::time::Instant;

use crate::fleet::Fleet;
use crate::job::Job;
use crate::mesh::Mesh;
use crate::probes::{Agenda, diagnose};
use crate::session::Session;

pub struct Options<'a> {
    /// Called with a description of each step as it starts.
    pub progress: &'a dyn Fn(&str),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { progress: &|_| {} }
    }
}

/// Checks the job. It returns in time to report by the deadline, which is counted from `started`.
pub async fn check<F: Fleet>(
    fleet: &F,
    job: &Job,
    started: Instant,
    options: &Options<'_>,
) -> Record {
    measure(fleet, job, started, options.progress).await.close().await
}

/// Like [`check`], on a fleet that keeps its connections. The agents stay, for the mesh.
pub async fn check_and_stay(fleet: &impl Fleet, job: &Job, started: Instant) -> (Record, Mesh) {
    Mesh::after(measure(fleet, job, started, &|_| {}).await)
}

async fn measure<'a, F: Fleet>(
    fleet: &'a F,
    job: &'a Job,
    started: Instant,
    progress: &'a dyn Fn(&str),
) -> Session<'a> {
    let mut early = Agenda::new(job);
    let meanwhile = async |session: &mut Session<'_>| follow(session, &mut early).await;
    let (mut session, has_begun) = Session::open(fleet, job, started, progress, meanwhile).await;
    follow(&mut session, &mut if has_begun { early.resumed() } else { Agenda::new(job) }).await;
    session
}

async fn follow(session: &mut Session<'_>, agenda: &mut Agenda<'_>) {
    loop {
        let steps = agenda.next(&diagnose(&session.record));
        if steps.is_empty() {
            return;
        }
        for step in steps {
            if !step.run(session).await {
                agenda.on_no_time();
            }
        }
    }
}
