//! Where each host hangs in the switch tree.

use std::collections::BTreeMap;

use super::ids::HostId;
use super::network::{Network, Switch};
use super::record::Record;
use crate::model::{ByHost, BySwitch, SwitchId};

#[derive(Clone, Debug)]
pub struct Layout<'a> {
    /// Switches with the same nodes below them count once, as the lowest of them.
    pub switches: BySwitch<&'a Switch>,
    /// For each host, the switches above it, the smallest first.
    chains: ByHost<Vec<SwitchId>>,
}

impl<'a> Layout<'a> {
    /// The topology that is tied to `network`, or else the one that is tied to none.
    pub fn of(record: &'a Record, network: Option<&Network>) -> Self {
        let is_tied = |switch: &&Switch| {
            let tie = switch.network.as_ref().zip(network);
            tie.is_some_and(|(name, network)| *name == network.id || *name == network.interface)
        };
        let mut switches: Vec<_> = record.switches.iter().filter(is_tied).collect();
        if switches.is_empty() {
            // Without a network, any topology will do: it need only say which nodes are close.
            let first = record
                .switches
                .first()
                .and_then(|switch| switch.network.as_ref())
                .filter(|_| network.is_none());
            switches =
                record.switches.iter().filter(|switch| switch.network.as_ref() == first).collect();
        }
        Self::with(record, switches)
    }

    /// The switches of an RDMA port's rail, if a fabric's map has given it any.
    pub fn of_rail(record: &'a Record, label: &str) -> Option<Self> {
        let switches: Vec<_> =
            record.switches.iter().filter(|it| it.network.as_deref() == Some(label)).collect();
        (!switches.is_empty()).then(|| Self::with(record, switches))
    }

    fn with(record: &'a Record, mut switches: Vec<&'a Switch>) -> Self {
        switches.sort_by_key(|switch| (switch.members.len(), &switch.members, switch.level));
        switches.dedup_by_key(|switch| &switch.members);
        let switches = BySwitch::from(switches);
        let mut chains = ByHost::from(vec![Vec::new(); record.hosts.len()]);
        for (index, switch) in switches.iter_enumerated() {
            switch.members.iter().for_each(|host| chains[*host].push(index));
        }
        Self { switches, chains }
    }

    /// The switches above `host`, the lowest first. Empty for the coordinator.
    pub fn chain(&self, host: HostId) -> &[SwitchId] {
        self.chains.get(host).map_or(&[], Vec::as_slice)
    }

    pub fn leaf(&self, host: HostId) -> Option<SwitchId> {
        self.chain(host).first().copied().filter(|switch| self.switches[*switch].level == 0)
    }

    pub fn are_mates(&self, a: HostId, b: HostId) -> bool {
        self.leaf(a).is_some() && self.leaf(a) == self.leaf(b)
    }

    /// The index in `host`'s chain of the first switch that is also above `other`.
    pub fn distance(&self, host: HostId, other: HostId) -> usize {
        self.chain(host).iter().take_while(|switch| !self.chain(other).contains(switch)).count()
    }

    /// `hosts` leaf by leaf, in order of first appearance; those under no leaf form one group.
    pub fn by_leaf(&self, hosts: impl IntoIterator<Item = HostId>) -> Vec<Vec<HostId>> {
        let mut leaves = BTreeMap::<Option<SwitchId>, Vec<HostId>>::new();
        for host in hosts {
            leaves.entry(self.leaf(host)).or_default().push(host);
        }
        let mut leaves: Vec<_> = leaves.into_values().collect();
        leaves.sort_by_key(|hosts| hosts[0]);
        leaves
    }
}
