//! A piece of measuring that a probe has planned.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::open::Session;

type Work = Box<dyn for<'s> FnOnce(&'s mut Session<'_>) -> LocalBoxFuture<'s, ()>>;

pub struct Step {
    /// What the step does, such as "rehearsing Slurm's messages".
    pub doing: String,
    /// The step is skipped unless more than this is left before the deadline.
    pub needs: Duration,
    work: Work,
}

impl Step {
    pub fn new(
        doing: impl Into<String>,
        work: impl AsyncFnOnce(&mut Session<'_>) + 'static,
    ) -> Self {
        Self {
            doing: doing.into(),
            needs: Duration::ZERO,
            work: Box::new(|session| Box::pin(work(session))),
        }
    }

    pub fn needing(self, needs: Duration) -> Self {
        Self { needs, ..self }
    }

    /// Runs the step, and returns whether there was time for it.
    pub async fn run(self, session: &mut Session<'_>) -> bool {
        if self.needs >= session.agents.time_left() {
            session.record.left_undone(format!(
                "The deadline left no time for {}; raise `--deadline`.",
                self.doing
            ));
            return false;
        }
        (session.progress)(&self.doing);
        (self.work)(session).await;
        true
    }
}
