//! Which switch each end of a network is plugged into, by LLDP.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use netcheck_proto::inventory::{Cable, Interface};

use super::{Agent, Endpoint, HostId, Network, Record};

pub struct Cabling<'a> {
    record: &'a Record,
    /// Switch names, by announced name and chassis: switches may all have the factory name.
    names: HashMap<(&'a str, &'a str), String>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SwitchPort {
    /// The host's own port: the interface, or a member of its bond.
    pub interface: String,
    pub switch: String,
    pub port: String,
}

impl Agent {
    /// The physical ports below an interface.
    pub fn physical_ports<'a>(&'a self, interface: &'a Interface) -> Vec<&'a Interface> {
        let port = self.port_of(interface);
        let uplinks = port.uplinks.iter().filter_map(|index| self.inventory.interface(*index));
        let below: Vec<_> = self.members_of(port).chain(uplinks).collect();
        if below.is_empty() { vec![port] } else { below }
    }
}

impl<'a> Cabling<'a> {
    pub fn of(record: &'a Record) -> Self {
        let short = |name: &'a str| name.split('.').next().unwrap_or(name);
        let heard: BTreeSet<(&str, &str)> = record
            .agents()
            .flat_map(|(_, agent)| &agent.inventory.cables)
            .map(|it| (it.switch.as_str(), it.chassis.as_str()))
            .collect();
        // Behind an unmanaged switch, hosts hear each other.
        let hosts: BTreeSet<&str> = record
            .agents()
            .filter(|_| !heard.is_empty())
            .map(|(_, agent)| short(&agent.greeting.hostname))
            .collect();
        let switches: Vec<_> = heard
            .into_iter()
            .filter(|(name, _)| name.is_empty() || !hosts.contains(short(name)))
            .collect();
        let named = |same: &[(&'a str, &'a str)]| -> Vec<_> {
            let name = |(name, chassis): &(&str, &str)| match (*name, same.len()) {
                ("", _) => chassis.to_string(),
                (_, 1) => name.to_string(),
                _ => format!("{name}-{chassis}"),
            };
            same.iter().map(|key| (*key, name(key))).collect()
        };
        Self { record, names: switches.chunk_by(|a, b| a.0 == b.0).flat_map(named).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Ignores an expired LLDP frame on a live link, as the cable may have been moved since.
    pub fn switch_port(&self, host: HostId, nic: &Interface) -> Option<SwitchPort> {
        let cables = &self.record.hosts[host].agent.as_ref()?.inventory.cables;
        let Cable { switch, chassis, port, .. } =
            cables.iter().find(|it| it.interface == nic.name && !(it.is_stale && nic.is_live()))?;
        Some(SwitchPort {
            interface: nic.name.clone(),
            switch: self.names.get(&(switch.as_str(), chassis.as_str()))?.clone(),
            port: port.clone(),
        })
    }

    pub fn switch_ports(&self, end: &Endpoint) -> Vec<SwitchPort> {
        let agent = self.record.hosts[end.host].agent.as_ref();
        let nics = agent
            .and_then(|agent| Some(agent.physical_ports(agent.inventory.interface(end.index)?)));
        nics.into_iter().flatten().filter_map(|nic| self.switch_port(end.host, nic)).collect()
    }

    /// A pair of switches that a bond spans is one leaf.
    pub fn leaf(&self, end: &Endpoint) -> Option<String> {
        let switches: BTreeSet<String> =
            self.switch_ports(end).into_iter().map(|switch_port| switch_port.switch).collect();
        (!switches.is_empty()).then(|| switches.into_iter().collect::<Vec<_>>().join("+"))
    }

    /// Each leaf with its hosts, in ascending order.
    pub fn leaves(&self, network: &Network) -> BTreeMap<String, Vec<HostId>> {
        let mut leaves = BTreeMap::<String, Vec<HostId>>::new();
        for end in &network.ends {
            self.leaf(end)
                .into_iter()
                .for_each(|leaf| leaves.entry(leaf).or_default().push(end.host));
        }
        leaves
    }
}
