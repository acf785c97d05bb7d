//! One rule for each kind of cause. `causes` runs them in order.

pub mod absent_interface;
pub mod bad_path;
pub mod clock_skew;
pub mod duplicate_address;
pub mod latency;
pub mod loss;
pub mod message_timeout;
pub mod mtu;
pub mod names;
pub mod private_bridges;
pub mod probe_blocked;
pub mod rdma_port;
pub mod routing;
pub mod silent_hosts;
pub mod slow_host;
pub mod split_control;
pub mod storm_control;
pub mod table_size;
pub mod tcp_blocked;
pub mod unlike_interface;
pub mod unreachable;
pub mod wrong_entry;
pub mod wrong_interface;

use std::collections::BTreeMap;

use super::Cause;
use crate::record::HostId;

/// Hosts grouped by what is wrong with them, so that each thing is said once.
fn grouped<K: Ord>(hosts: impl IntoIterator<Item = (K, HostId)>) -> BTreeMap<K, Vec<HostId>> {
    let mut groups = BTreeMap::<K, Vec<HostId>>::new();
    for (key, host) in hosts {
        groups.entry(key).or_default().push(host);
    }
    groups
}

/// More bad nodes than this among `all` are the fabric or the site's set-up.
pub fn most_at_fault(all: usize) -> usize {
    2.max(all / 10)
}

/// Few enough of `all` to be at fault one by one.
fn are_few(some: usize, all: usize) -> bool {
    some <= most_at_fault(all) && 2 * some < all
}

/// Outnumbered enough to be the exception, and not another kind of hardware.
fn are_odd(some: usize, all: usize) -> bool {
    4 * some < all || some == 1 && all >= 3
}

/// Causes of one rule, with those that name the same hosts on several networks as one.
fn merged(causes: impl IntoIterator<Item = Cause>) -> Vec<Cause> {
    let mut kept = Vec::<Cause>::new();
    for cause in causes {
        match kept.iter_mut().find(|other| other.hosts == cause.hosts) {
            Some(other) => other.nets.extend(cause.nets),
            None => kept.push(cause),
        }
    }
    kept
}
