//! Places the nodes' InfiniBand ports in a fabric's map, by GUID. Each rail gets switches of its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    FabricCable, FabricMap, HardwareClasses, HostId, InfinibandCable, PortPlaces, Record, Switch,
    SwitchPort,
};

type Plugged<'a> = Vec<(HostId, &'a FabricCable)>;

pub fn place(record: &mut Record, map: &FabricMap) {
    if map.cables.is_empty() {
        return;
    }
    let (names, mut cables, mut rails) =
        (map.names(), Vec::new(), BTreeMap::<String, Plugged>::new());
    for class in &HardwareClasses::of(record).groups {
        let places = PortPlaces::of(record, &class.hosts);
        for (host, port) in
            class.hosts.iter().flat_map(|host| record.rdma_ports(*host).map(|port| (*host, port)))
        {
            let guid = u64::from_str_radix(&port.guid.replace(':', ""), 16).ok();
            let Some(cable) = guid.and_then(|guid| map.cables.get(&guid)) else { continue };
            let far = SwitchPort {
                interface: port.label(),
                switch: names.get(&cable.switch).cloned().unwrap_or_default(),
                port: cable.port.to_string(),
            };
            cables.push(InfinibandCable {
                host,
                far,
                switch_guid: cable.switch,
                switch_end: Vec::new(),
            });
            let over_ip = record.networks.iter().filter(|it| {
                it.end(host).is_some_and(|end| port.interfaces.contains(&end.interface))
            });
            for name in over_ip.map(|it| it.id.clone()).chain([places.label(host, port)]) {
                rails.entry(name).or_default().push((host, cable));
            }
        }
    }
    // What the site has tied to a network stands.
    let is_tied = |name: &String| {
        let interface = record.networks.iter().find(|it| it.id == *name).map(|it| &it.interface);
        record
            .switches
            .iter()
            .filter_map(|it| it.network.as_ref())
            .any(|tie| tie == name || Some(tie) == interface)
    };
    let levels = map.levels();
    let switches: Vec<Switch> = rails
        .iter()
        .filter(|(name, _)| !is_tied(name))
        .flat_map(|(name, plugged)| tree(map, &names, &levels, name, plugged))
        .collect();
    cables.sort_by_key(|it| it.host);
    record.rdma.cables = cables;
    record.switches.extend(switches);
}

fn tree(
    map: &FabricMap,
    names: &BTreeMap<u64, String>,
    levels: &BTreeMap<u64, u32>,
    network: &str,
    plugged: &Plugged,
) -> Vec<Switch> {
    let device = |cable: &FabricCable| {
        cable.description.split_once(' ').map(|(_, device)| device.to_owned())
    };
    let devices: BTreeSet<_> = plugged.iter().map(|(_, cable)| device(cable)).collect();
    // The checked hosts below each switch, and the switches with this rail's ports, checked or not.
    let mut below = BTreeMap::<u64, (BTreeSet<HostId>, BTreeSet<u64>)>::new();
    let mut sizes = BTreeMap::<u64, usize>::new();
    map.cables
        .values()
        .filter(|it| devices.contains(&device(it)))
        .for_each(|it| *sizes.entry(it.switch).or_default() += 1);
    sizes.keys().for_each(|guid| below.entry(*guid).or_default().1.extend([*guid]));
    plugged
        .iter()
        .for_each(|(host, cable)| below.entry(cable.switch).or_default().0.extend([*host]));
    let mut upward: Vec<_> = levels.iter().collect();
    upward.sort_by_key(|(_, level)| **level);
    for (guid, level) in upward {
        let own = below.get(guid).cloned().unwrap_or_default();
        for parent in map.neighbours(*guid).filter(|it| levels.get(it) > Some(level)) {
            let above = below.entry(parent).or_default();
            above.0.extend(&own.0);
            above.1.extend(&own.1);
        }
    }
    let switch = |(guid, (hosts, holders)): (u64, (BTreeSet<HostId>, BTreeSet<u64>))| {
        Some(Switch {
            name: names.get(&guid)?.clone(),
            level: *levels.get(&guid)?,
            size: holders.iter().map(|it| sizes[it]).sum::<usize>().max(hosts.len()),
            members: hosts.into_iter().collect(),
            network: Some(network.into()),
        })
    };
    below.into_iter().filter_map(switch).filter(|it| !it.members.is_empty()).collect()
}
