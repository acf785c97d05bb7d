//! How measurements refer to hosts and networks.

use std::collections::BTreeMap;

/// An index into a record's `hosts`.
pub type HostId = usize;
/// An index into a record's `networks`.
pub type NetId = usize;

/// Two hosts, the lower first.
pub fn pair_key(a: HostId, b: HostId) -> (HostId, HostId) {
    (a.min(b), a.max(b))
}

/// Hosts grouped by what is wrong with them, so that each thing is said once.
pub fn grouped<K: Ord>(hosts: impl IntoIterator<Item = (K, HostId)>) -> BTreeMap<K, Vec<HostId>> {
    let mut groups = BTreeMap::<K, Vec<HostId>>::new();
    for (key, host) in hosts {
        groups.entry(key).or_default().push(host);
    }
    groups
}
