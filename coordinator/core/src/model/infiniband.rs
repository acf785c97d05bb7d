//! An InfiniBand fabric as a sweep found it, and the nodes' cables in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{HostId, Record, SwitchPort};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricMap {
    /// By GUID.
    pub switches: BTreeMap<u64, FabricSwitch>,
    /// By the GUID of the adapter's port.
    pub cables: BTreeMap<u64, FabricCable>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricSwitch {
    pub name: String,
    /// The switches that it has links to.
    pub neighbours: Vec<u64>,
    /// The local device and port from which it was seen, if not the default one.
    pub seen_from: Option<(String, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricCable {
    pub switch: u64,
    pub port: u32,
    /// The adapter's description, by custom "HOST DEVICE".
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InfinibandCable {
    pub host: HostId,
    pub far: SwitchPort,
    pub switch_guid: u64,
    /// What the switch says of its end, if it was asked: counters, width and speed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switch_end: Vec<(String, String)>,
}

impl FabricMap {
    /// Adds a later sweep. A port that is down is in no sweep, so it keeps its place unless
    /// another has taken that.
    pub fn update(&mut self, later: Self) {
        let taken: std::collections::HashSet<_> =
            later.cables.values().map(|it| (it.switch, it.port)).collect();
        self.cables.retain(|_, it| !taken.contains(&(it.switch, it.port)));
        self.cables.extend(later.cables);
        self.switches.extend(later.switches);
    }

    /// Each switch's height above the leaves. A spine may have a few hosts too, such as the subnet manager's.
    pub fn levels(&self) -> BTreeMap<u64, u32> {
        let mut hosts = BTreeMap::<u64, usize>::new();
        self.cables.values().for_each(|it| *hosts.entry(it.switch).or_default() += 1);
        let is_leaf = |guid: &&u64| {
            self.neighbours(**guid).filter(|it| hosts.get(it) > hosts.get(guid)).count() < 2
        };
        let mut row: Vec<u64> = hosts.keys().filter(is_leaf).copied().collect();
        let mut levels: BTreeMap<u64, u32> = row.iter().map(|guid| (*guid, 0)).collect();
        for level in 1..=Self::LEVELS {
            row = row.iter().flat_map(|guid| self.neighbours(*guid)).collect();
            row.retain(|guid| !levels.contains_key(guid) && levels.insert(*guid, level).is_none());
        }
        levels
    }

    /// Fat trees have two or three.
    const LEVELS: u32 = 8;

    pub fn neighbours(&self, guid: u64) -> impl Iterator<Item = u64> {
        self.switches.get(&guid).into_iter().flat_map(|it| it.neighbours.iter().copied())
    }

    /// The switches' names. Those that share one, as with a factory name, get their GUID added.
    pub fn names(&self) -> BTreeMap<u64, String> {
        let mut counts = BTreeMap::<&str, usize>::new();
        self.switches.values().for_each(|it| *counts.entry(&it.name).or_default() += 1);
        let name = |guid: &u64, it: &FabricSwitch| {
            if counts[it.name.as_str()] > 1 {
                format!("{}-{guid:x}", it.name)
            } else {
                it.name.clone()
            }
        };
        self.switches.iter().map(|(guid, it)| (*guid, name(guid, it))).collect()
    }
}

impl Record {
    /// The cable of the host's RDMA port with this label.
    pub fn infiniband_cable(&self, host: HostId, label: &str) -> Option<&InfinibandCable> {
        let cables = &self.rdma.cables[self.rdma.cables.partition_point(|it| it.host < host)..];
        cables.iter().take_while(|it| it.host == host).find(|it| it.far.interface == label)
    }
}
