//! The limits that hold whatever the agent is asked, across all of its runs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use netcheck_proto::calls::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::settings::Settings;

/// Broadcasts a second for all node identities together: four of the widest launches.
const PROLOG_BROADCASTS: u32 = 256;
/// A run keeps the right to ramp for this long after a step, so that two ramps never interleave.
const RAMP_LEASE: Duration = Duration::from_secs(2);
/// Outgoing connections at once; with the responder's share this fits `ulimit -n 1024`.
const CONNECTIONS: usize = 256;

/// Runs that may have RDMA ports open, and how many of those are kept for operators.
const RDMA_RUNS: usize = 16;
const OPERATORS_RDMA_RUNS: usize = 2;

pub struct Caps {
    pub probes: Bucket,
    /// Runs led by a node identity draw on this as well as `probes`, leaving half to operators.
    pub prolog_probes: Bucket,

    pub broadcasts: Bucket,
    /// Runs led by a node identity draw on this as well as `broadcasts`, so that their bursts do
    /// not add up to a storm.
    pub prolog_broadcasts: Bucket,

    pub connects: Bucket,
    pub connections: Semaphore,
    /// The right to fill a link.
    pub fill: Semaphore,
    rdma: std::sync::Arc<Semaphore>,
    pub lookups: std::sync::Arc<Semaphore>,
    /// The token of the run that may ramp, and when its step ends. The lease counts from then.
    ramp: Cell<Option<(u64, Instant)>>,
}

impl Caps {
    pub fn new(settings: &Settings) -> Self {
        let probes = settings.probes_per_second.max(2);

        Self {
            probes: Bucket::new(probes, probes / 20),
            prolog_probes: Bucket::new(probes / 2, probes / 40),

            broadcasts: Bucket::new(settings.broadcasts_per_second, settings.broadcasts_per_second),
            prolog_broadcasts: Bucket::new(PROLOG_BROADCASTS, PROLOG_BROADCASTS),

            connects: Bucket::new(4096, 1024),
            connections: Semaphore::new(CONNECTIONS),
            lookups: Semaphore::new(4).into(),
            fill: Semaphore::new(1),
            rdma: Semaphore::new(RDMA_RUNS).into(),
            ramp: Cell::new(None),
        }
    }

    /// Waits until a datagram of this size may be sent.
    pub async fn take_for_probe(&self, bytes: usize, is_prolog_grade: bool) {
        let cost = 1 + bytes / 1500;
        self.take_probes(cost, is_prolog_grade).await;
    }

    pub async fn take_probes(&self, cost: usize, is_prolog_grade: bool) {
        if is_prolog_grade {
            self.prolog_probes.take(cost).await;
        }
        self.probes.take(cost).await;
    }

    pub fn claim_rdma(&self, is_prolog_grade: bool) -> Result<OwnedSemaphorePermit, Refusal> {
        let has_room = !is_prolog_grade || self.rdma.available_permits() > OPERATORS_RDMA_RUNS;
        self.rdma.clone().try_acquire_owned().ok().filter(|_| has_room).ok_or(Refusal::Busy)
    }

    /// Reserves the next `step` of time for the ramp of the run `token`.
    pub fn claim_ramp(&self, token: u64, step: Duration, now: Instant) -> Result<(), Refusal> {
        match self.ramp.get() {
            Some((_, ends)) if now < ends => Err(Refusal::Busy),
            Some((owner, ends)) if owner != token && now < ends + RAMP_LEASE => Err(Refusal::Busy),
            _ => {
                self.ramp.set(Some((token, now + step)));
                Ok(())
            }
        }
    }
}

/// A token bucket.
pub struct Bucket {
    per_second: f64,
    depth: f64,
    /// The tokens held, and when they were counted. Negative while a caller waits for tokens.
    level: Cell<(f64, Instant)>,
}

impl Bucket {
    pub fn new(per_second: u32, depth: u32) -> Self {
        let depth = f64::from(depth.max(per_second.min(1)));
        Self { per_second: per_second.into(), depth, level: Cell::new((depth, Instant::now())) }
    }

    pub fn try_take(&self, count: usize, now: Instant) -> bool {
        let left = self.tokens(now) - count as f64;
        if left >= 0.0 {
            self.level.set((left, now));
        }
        left >= 0.0
    }

    /// Takes tokens for frames that must go at once or not at all. `key` names the setting.
    pub fn take_at_once(&self, count: usize, key: &str, now: Instant) -> Result<(), Refusal> {
        if count as f64 > self.depth {
            return Err(Refusal::OverCap(format!(
                "{count} frames at once, with {key} = {}",
                self.per_second
            )));
        }
        if self.try_take(count, now) { Ok(()) } else { Err(Refusal::Busy) }
    }

    /// Takes tokens, and waits until they have been earned.
    pub async fn take(&self, count: usize) {
        let now = Instant::now();
        let left = self.tokens(now) - count as f64;
        self.level.set((left, now));
        if left < 0.0 {
            tokio::time::sleep(Duration::from_secs_f64(-left / self.per_second.max(1.0))).await;
        }
    }

    fn tokens(&self, now: Instant) -> f64 {
        let (tokens, at) = self.level.get();
        self.depth.min(tokens + now.saturating_duration_since(at).as_secs_f64() * self.per_second)
    }
}

/// A wait that a coordinator asked for, cut to the limit.
pub fn wait(milliseconds: u32) -> Duration {
    Duration::from_millis(milliseconds.into()).min(netcheck_proto::limits::WAIT)
}

/// Refuses a request that holds more than `limit` of something.
pub fn at_most(count: usize, limit: usize, what: &str) -> Result<(), Refusal> {
    if count > limit {
        Err(Refusal::OverCap(format!("{count} {what}; the limit is {limit}")))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_refills_at_its_rate_and_no_deeper_than_its_depth() {
        let bucket = Bucket::new(100, 10);
        let start = Instant::now();
        assert!(bucket.try_take(10, start));
        assert!(!bucket.try_take(1, start));
        assert!(!bucket.try_take(6, start + Duration::from_millis(50)));
        assert!(bucket.try_take(5, start + Duration::from_millis(51)));
        assert!(!bucket.try_take(11, start + Duration::from_secs(60)));
    }

    #[test]
    fn a_cap_of_zero_allows_nothing() {
        let refusal = Bucket::new(0, 0).take_at_once(1, "arp_per_second", Instant::now());
        assert!(
            matches!(refusal, Err(Refusal::OverCap(why)) if why.contains("arp_per_second = 0"))
        );
    }

    #[test]
    fn two_ramps_never_overlap_or_interleave() {
        let caps = Caps::new(&Settings::default());
        let (start, step) = (Instant::now(), Duration::from_millis(500));
        assert_eq!(caps.claim_ramp(1, step, start), Ok(()));
        assert_eq!(caps.claim_ramp(1, step, start + step / 2), Err(Refusal::Busy));
        assert_eq!(caps.claim_ramp(2, step, start + step), Err(Refusal::Busy));
        assert_eq!(caps.claim_ramp(1, step, start + step), Ok(()));
        assert_eq!(caps.claim_ramp(2, step, start + 2 * step + RAMP_LEASE), Ok(()));
    }

    #[test]
    fn prologs_leave_operators_room_for_rdma() {
        let caps = Caps::new(&Settings::default());
        let prologs: Vec<_> = std::iter::from_fn(|| caps.claim_rdma(true).ok()).collect();
        let operators: Vec<_> = std::iter::from_fn(|| caps.claim_rdma(false).ok()).collect();
        assert_eq!((prologs.len(), operators.len()), (14, 2));
    }
}
