//! How measurements refer to hosts and networks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash,
            Serialize, Deserialize
        )]
        #[serde(transparent)]
        pub struct $name(pub usize);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

ids! {
    /// An index into a record's `hosts`.
    HostId,
    /// An index into a record's `networks`, and after those into its RDMA-only ones.
    NetId,
    /// An index into one network's `Layout`.
    SwitchId,
}

pub type ByHost<T> = TiVec<HostId, T>;
pub type ByNet<T> = TiVec<NetId, T>;
pub type BySwitch<T> = TiVec<SwitchId, T>;

/// Two hosts, the lower first.
pub fn pair_key(a: HostId, b: HostId) -> (HostId, HostId) {
    (a.min(b), a.max(b))
}

/// Hosts or ports grouped by what is wrong with them, so that each thing is said once.
pub fn grouped<K: Ord, T>(hosts: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for (key, host) in hosts {
        groups.entry(key).or_default().push(host);
    }
    groups
}
