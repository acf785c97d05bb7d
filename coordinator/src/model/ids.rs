//! How measurements refer to hosts and networks.

/// An index into a record's `hosts`.
pub type HostId = usize;
/// An index into a record's `networks`.
pub type NetId = usize;

/// Two hosts, the lower first.
pub fn pair_key(a: HostId, b: HostId) -> (HostId, HostId) {
    (a.min(b), a.max(b))
}
