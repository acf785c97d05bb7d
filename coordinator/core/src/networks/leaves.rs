//! Builds leaf switches from LLDP, on each network that no topology describes.

use std::collections::BTreeSet;

use crate::model::{Cabling, HostId, Layout, Network, Record, Switch};

pub fn heard(record: &Record) -> Vec<Switch> {
    let cabling = Cabling::of(record);
    let leaves: Vec<_> = record
        .networks
        .iter()
        .filter(|_| !cabling.is_empty())
        .map(|network| (network, cabling.leaves(network)))
        .collect();
    let cable = |network: &Network, host: HostId| {
        let agent = record.hosts[host].agent.as_ref()?;
        Some(agent.port_of(agent.inventory.interface(network.end(host)?.index)?).index)
    };
    let mut switches = Vec::new();
    for (network, own) in
        leaves.iter().filter(|(network, _)| Layout::of(record, Some(network)).switches.is_empty())
    {
        // Networks on the same cables must have the same leaves, though one may be on fewer nodes.
        let shares_cables = |other: &Network| {
            network
                .hosts()
                .find(|host| other.end(*host).is_some())
                .is_some_and(|host| cable(network, host) == cable(other, host))
        };
        let alike = leaves.iter().filter(|(other, _)| shares_cables(other));
        let (widest, heard) = alike
            .max_by_key(|(other, _)| other.ends.len())
            .map_or((network, own), |(other, heard)| (other, heard));
        let placed: BTreeSet<&HostId> = heard.values().flatten().collect();
        if 2 * placed.len() > widest.ends.len() {
            switches.extend(heard.iter().map(|(name, members)| Switch {
                name: name.clone(),
                level: 0,
                members: members.clone(),
                size: members.len(),
                network: Some(network.id.clone()),
            }));
        }
    }
    switches
}
