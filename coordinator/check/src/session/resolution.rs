//! Has kernels resolve each other before they connect. Trouble with ARP or neighbour discovery is
//! then seen as that, and not as a connection that fails.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use netcheck_core::model::{ArpRequest, HostId, NetId};
use netcheck_proto::calls::Echoes;

use super::arp::key;
use super::{Hop, Need, Session};

/// Just past the kernel's second request.
const WAIT: Duration = Duration::from_millis(1100);
/// A packet shows at once whether it could leave.
const GLANCE: Duration = Duration::from_millis(1);

/// For each pair that was tried, whether each kernel has the other's address.
pub type Resolutions = HashMap<(NetId, (HostId, HostId)), bool>;

impl Session<'_> {
    /// Whether the pair is booked, and its kernels have not failed to resolve each other.
    pub fn is_open(&self, hop: Hop) -> bool {
        self.is_booked(hop) && !self.is_unresolved(hop)
    }

    pub fn is_unresolved(&self, hop: Hop) -> bool {
        self.resolutions.get(&key(hop)) == Some(&false)
    }

    /// Books these pairs, and resolves those that lack an entry at either end.
    pub async fn open_paths(&mut self, wanted: &[(Hop, Need)]) {
        self.book_paths(wanted).await;
        let mut seen = HashSet::new();
        let is_due = |hop: &Hop| {
            self.is_booked(*hop)
                && !self.resolutions.contains_key(&key(*hop))
                && seen.insert(key(*hop))
        };
        let hops = wanted.iter().map(|(hop, _)| *hop).filter(is_due);
        let cold: Vec<Hop> =
            hops.filter_map(|hop| self.neighbours.asking(&self.record, hop)).collect();
        self.resolve(&cold).await;
    }

    /// The same, with another try for the pairs that have failed.
    pub async fn reopen_paths(&mut self, hops: &[Hop]) {
        let again: HashSet<_> = hops.iter().copied().map(key).collect();
        self.resolutions.retain(|pair, is_resolved| *is_resolved || !again.contains(pair));
        self.open_paths(&hops.iter().map(|hop| (*hop, Need::Must)).collect::<Vec<_>>()).await;
    }

    /// Has each first host's kernel ask for the second, and records whether it learnt the address.
    async fn resolve(&mut self, hops: &[Hop]) {
        let at_ms = self.agents.stamp();
        let mut first = self.try_paths(hops, false, WAIT).await;
        first.retain(|_, it| it.halt.is_none());
        let is_silent = |it: &Echoes| it.rtt_us.iter().all(Option::is_none);
        let silent: Vec<Hop> =
            hops.iter().copied().filter(|hop| first.get(hop).is_some_and(is_silent)).collect();
        let mut failed = self.unresolved(&silent).await;
        // A kernel also learns its peer by overhearing that peer's request for a third host. The
        // peer then knows nothing of it, and cannot answer.
        let back: Vec<Hop> =
            silent.into_iter().filter(|hop| !failed.contains(hop)).map(reverse).collect();
        failed.extend(self.unresolved(&back).await);

        for hop in hops.iter().copied().filter(|hop| first.contains_key(hop)) {
            let stuck = [hop, reverse(hop)].into_iter().find(|hop| failed.contains(hop));
            let ((net, from, to), answered) = (stuck.unwrap_or(hop), stuck.is_none());
            self.resolutions.insert(key(hop), answered);
            self.record.arp_requests.push(ArpRequest {
                net,
                from,
                to,
                answered,
                is_repeated: true,
                by_kernel: true,
                at_ms,
            });
        }
    }

    /// The hops on which a packet still waits for its peer's address.
    async fn unresolved(&mut self, hops: &[Hop]) -> HashSet<Hop> {
        let tried = self.try_paths(hops, false, GLANCE).await.into_iter();
        tried.filter(|(_, it)| !it.resolved && it.halt.is_none()).map(|(hop, _)| hop).collect()
    }
}

fn reverse((net, from, to): Hop) -> Hop {
    (net, to, from)
}
