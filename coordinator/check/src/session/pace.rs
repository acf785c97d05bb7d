//! Bounds how many exchanges are under way at once, without letting silent hosts hold up the rest.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

/// An exchange that takes longer is waiting for something, and gives up its slot.
pub const SLOT: Duration = Duration::from_millis(50);
/// The longest slot. If all exchanges are slow the cause is load, and hurrying would lose packets.
pub const SLOT_UNDER_LOAD: Duration = Duration::from_millis(300);

pub struct Pace {
    slots: Semaphore,
    longest_slot: Duration,
    /// A running mean of how long finished exchanges took.
    usual: Cell<Duration>,
    queued: Cell<usize>,
    last_start: Cell<Instant>,
}

impl Pace {
    pub fn new(at_once: usize, longest_slot: Duration) -> Self {
        let (usual, queued) = Default::default();
        Self {
            slots: Semaphore::new(at_once),
            longest_slot,
            usual,
            queued,
            last_start: Instant::now().into(),
        }
    }

    /// When the last exchange got its turn; now, while any is still waiting for one.
    pub fn all_started(&self) -> Instant {
        if self.queued.get() > 0 { Instant::now() } else { self.last_start.get() }
    }

    /// Runs `work` in its turn. The future is built only then, so 10,000 queued calls stay small.
    pub fn run<F: Future>(&self, work: impl FnOnce() -> F) -> impl Future<Output = F::Output> {
        self.queued.update(|queued| queued + 1);
        async move {
            let slot = self.slots.acquire().await;
            let (started, mut work) = (Instant::now(), Box::pin(work()));
            self.queued.update(|queued| queued - 1);
            self.last_start.set(started);
            let in_slot =
                timeout((3 * self.usual.get()).clamp(SLOT, self.longest_slot), &mut work).await;
            drop(slot);
            let done = match in_slot {
                Ok(done) => done,
                Err(_) => work.await,
            };
            self.usual.update(|usual| (7 * usual + started.elapsed().min(self.longest_slot)) / 8);
            done
        }
    }
}
