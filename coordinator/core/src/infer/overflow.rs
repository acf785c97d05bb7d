//! Finds the slow ports whose queue the first look filled with its own full-size probes.
//!
//! What is lost there is no dropout, and no sign of bit errors. It still calls for a deep test.

use std::collections::{HashMap, HashSet};

use super::pair::{Batch, Pair};
use crate::model::statistics::Count;
use crate::model::{HostId, Purpose};

/// The first look is too small to make a longer queue: such a wait is for ARP, or behind a job.
const LONGEST_OWN_QUEUE_US: u32 = 100_000;

type Pairs<'a> = [(&'a (HostId, HostId), &'a mut Pair)];

/// Takes those losses out of the batches' counts.
pub fn discount(pairs: &mut Pairs, slow_above_us: u32) {
    let hosts = overflowed(pairs, slow_above_us);
    for (_, pair) in pairs.iter_mut().filter(|((a, b), _)| hosts.contains(a) || hosts.contains(b)) {
        for batch in pair.batches.iter_mut().filter(|it| is_first_look(it)) {
            batch.count = Count { sent: batch.count.sent - batch.count.lost, lost: 0.0 };
        }
    }
}

/// The hosts at which a third of the batches met a queue that no retest found standing. It is
/// judged by host, because a batch that lost its tail to the queue can itself look quick.
fn overflowed(pairs: &Pairs, slow_above_us: u32) -> HashSet<HostId> {
    let is_queued = |it: &&Batch| it.rtt_us > slow_above_us && it.rtt_us < LONGEST_OWN_QUEUE_US;
    let mut hosts = HashMap::<HostId, Queueing>::new();
    for ((a, b), pair) in pairs {
        let first = pair.batches.iter().filter(|it| is_first_look(it));
        let (batches, queued) = (first.clone().count(), first.filter(is_queued).count());
        for host in [*a, *b] {
            let seen = hosts.entry(host).or_default();
            seen.batches += batches;
            seen.queued += queued;
            seen.stands |= pair.was_tested(Purpose::Timing) && pair.rtt_us > Some(slow_above_us);
        }
    }
    hosts.retain(|_, it| !it.stands && it.queued > 1 && 3 * it.queued >= it.batches);
    hosts.into_keys().collect()
}

#[derive(Default)]
struct Queueing {
    batches: usize,
    queued: usize,
    stands: bool,
}

fn is_first_look(batch: &Batch) -> bool {
    matches!(batch.purpose, Purpose::Sweep | Purpose::FullSize)
}

#[cfg(test)]
mod tests {
    use crate::infer::evidence::Evidence;
    use crate::model::NetId;
    use crate::model::Purpose::{FullSize, Timing};
    use crate::model::testing::Path::{Clear, Lossy, Slow};
    use crate::model::testing::{Check, Pairs, port};

    #[test]
    fn loss_in_a_queue_that_only_the_first_look_met_is_no_sign_of_bit_errors() {
        let blames_size = |first, later| {
            let check = Check::three_racks()
                .sweep(port(5).are(first))
                .batches(10, FullSize, port(5).are(Lossy(25)))
                .batches(100, Timing, port(5).alone(later));
            Evidence::new(&check.record).fabric(NetId(0)).loses_full_size
        };
        assert!(blames_size(Clear, Clear));
        assert!(!blames_size(Slow, Clear));
        assert!(blames_size(Slow, Slow));
    }
}
