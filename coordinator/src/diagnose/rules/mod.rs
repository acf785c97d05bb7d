//! One rule for each kind of cause. `causes` runs them in order.

pub mod latency;
pub mod message_timeout;
pub mod names;
pub mod probe_blocked;
pub mod silent_hosts;
pub mod slow_host;
pub mod split_control;
pub mod storm_control;
pub mod unreachable;

use std::collections::BTreeMap;

use crate::record::HostId;

/// Hosts grouped by what is wrong with them, so that each thing is said once.
fn grouped<K: Ord>(hosts: impl IntoIterator<Item = (K, HostId)>) -> BTreeMap<K, Vec<HostId>> {
    let mut groups = BTreeMap::<K, Vec<HostId>>::new();
    for (key, host) in hosts {
        groups.entry(key).or_default().push(host);
    }
    groups
}

/// Few enough of `all` to be at fault one by one; more than that is the fabric or the site's set-up.
fn are_few(some: usize, all: usize) -> bool {
    some <= 2.max(all / 10) && 2 * some < all
}
