//! What netcheck knows of some nodes:
//! their hardware classes, ports and networks, and what it leaves out.

use netcheck_core::model::{Agent, HardwareClasses, HostId, Record, matches_port};
use netcheck_core::words;
use netcheck_proto::inventory::{Adapter, Interface, InterfaceKind, LinkRole, RdmaPort};
use serde::Serialize;
use serde_json::json;

use super::Review;
use crate::status::absences;
use crate::text::page::columns;

/// An interface or an RDMA port. What is unknown is empty.
#[derive(Default, Serialize)]
struct Port<'a> {
    node: &'a str,
    name: String,
    kind: &'a str,
    state: &'a str,
    rate_mbit: Option<u32>,
    mtu: Option<u32>,
    addresses: Vec<String>,
    mac: String,
    guid: &'a str,
    pci_address: &'a str,
    pcie: String,
    firmware: &'a str,
    /// The port that an interface rides on or is a member of, or the interfaces on an RDMA port.
    related: Vec<&'a str>,
    errors: std::collections::BTreeMap<&'a str, u64>,
}

pub fn review(record: &Record) -> Review {
    let classes = HardwareClasses::of(record);
    let ports: Vec<Port> =
        record.agents().flat_map(|(host, agent)| ports(record, host, agent)).collect();
    let summary = format!(
        "{} in {} by hardware class, on {}",
        words::count(record.agents().count(), "node"),
        words::count(classes.groups.len(), "group"),
        words::count(record.networks.len(), "network")
    );
    let mut review = Review::new(absences(record), summary);
    let fold = |hosts: &[HostId]| netcheck_proto::hostlist::fold(record.node_names(hosts));
    let groups = classes.groups.iter().map(|it| {
        vec![if it.is_known() { it.label() } else { "(unknown hardware)".into() }, fold(&it.hosts)]
    });
    let networks = record.networks.iter().map(|network| {
        let names: std::collections::BTreeSet<_> =
            network.ends.iter().map(|end| &end.interface).collect();
        let subnets = words::list(network.subnets.iter().map(ToString::to_string));
        vec![
            network.id.clone(),
            words::list(names),
            subnets,
            fold(&network.hosts().collect::<Vec<_>>()),
        ]
    });
    let left_out = record
        .left_out
        .iter()
        .map(|it| vec![it.interface.clone(), words::why(it.why).into(), fold(&it.hosts)]);
    let tables = [
        table(&["HARDWARE CLASS", "NODES"], groups),
        table(&["NETWORK", "INTERFACES", "SUBNETS", "NODES"], networks),
        table(&["LEFT OUT", "WHY", "NODES"], left_out),
        table(
            &[
                "NODE",
                "PORT",
                "KIND",
                "STATE",
                "RATE",
                "MTU",
                "PCIE",
                "FIRMWARE",
                "ADDRESSES OR GUID",
                "ERRORS",
            ],
            ports.iter().map(Port::row),
        ),
    ];
    review.body = tables.into_iter().flatten().collect::<Vec<_>>().join(&String::new());
    review.details = details(record, &classes, &ports);
    review.notes.clone_from(&record.notes);
    review
}

/// `None` without rows.
fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<Vec<String>> {
    let rows: Vec<_> =
        [header.iter().map(ToString::to_string).collect()].into_iter().chain(rows).collect();
    (rows.len() > 1).then(|| columns(header.len(), &rows))
}

fn details(record: &Record, classes: &HardwareClasses, ports: &[Port]) -> serde_json::Value {
    let groups = classes.groups.iter().map(|it| {
        json!({
            "name": it.group.map(|group| &group.name),
            "product": it.product,
            "features": it.features,
            "nodes": record.node_names(&it.hosts)
        })
    });
    let networks = record.networks.iter().map(|it| {
        let (nodes, size) = (record.node_names(&it.hosts().collect::<Vec<_>>()), it.ends.len());
        json!({
            "id": it.id,
            "subnets": it.subnets,
            "interface": it.interface,
            "nodes": nodes,
            "pairs_probed": 0,
            "pairs_total": size * (size - 1)
        })
    });
    let left_out = record.left_out.iter().map(|it| {
        json!({"interface": it.interface, "why": it.why, "nodes": record.node_names(&it.hosts)})
    });
    json!({
        "groups": groups.collect::<Vec<_>>(),
        "networks": networks.collect::<Vec<_>>(),
        "left_out": left_out.collect::<Vec<_>>(),
        "ports": ports,
    })
}

fn ports<'a>(record: &'a Record, host: HostId, agent: &'a Agent) -> Vec<Port<'a>> {
    let is_on_a_network = |it: &Interface| {
        record
            .networks
            .iter()
            .any(|network| network.end(host).is_some_and(|end| end.index == it.index))
    };
    let carries_one = |it: &Interface| {
        let mut upper = agent.inventory.interfaces.iter().filter(|upper| is_on_a_network(upper));
        upper.any(|upper| {
            let uplinks = &upper.uplinks;
            [Some(it.index), it.master].contains(&Some(agent.port_of(upper).index))
                || uplinks.contains(&it.index)
        })
    };
    let has_a_card = |it: &Interface| it.adapter != Adapter::default();
    let is_alone = record.networks.is_empty();
    let shown = agent.inventory.interfaces.iter().filter(|it| {
        is_on_a_network(it)
            || has_a_card(it)
            || carries_one(it)
            || is_alone && !it.addresses.is_empty()
    });
    let ports = shown
        .map(|it| Port::of_interface(agent, it))
        .chain(record.all_rdma_ports(host).map(|it| Port::of_rdma(record, it)));
    ports.map(|port| Port { node: record.name(host), ..port }).collect()
}

impl<'a> Port<'a> {
    fn of_card(card: &'a Adapter) -> Self {
        Self {
            pci_address: &card.slot,
            pcie: card.pcie.map(words::pcie).unwrap_or_default(),
            firmware: &card.firmware,
            ..Self::default()
        }
    }

    fn of_interface(agent: &'a Agent, interface: &'a Interface) -> Self {
        let related = [interface.lower, interface.master].into_iter().flatten();
        let errors = interface.errors.iter();
        Self {
            name: interface.name.clone(),
            kind: match (interface.role, interface.kind) {
                (LinkRole::Loopback, _) => "loopback",
                (LinkRole::Tunnel, _) => "tunnel",
                (_, InterfaceKind::Infiniband) => "IPoIB",
                (_, InterfaceKind::Bond) => "bond",
                (_, InterfaceKind::Bridge) => "bridge",
                (_, InterfaceKind::Vlan) => "VLAN",
                _ => "Ethernet",
            },
            state: match (interface.up, interface.carrier) {
                (true, true) => "up",
                (true, false) => "no carrier",
                (false, _) => "off",
            },
            rate_mbit: interface.speed_mbit,
            mtu: Some(interface.mtu),
            addresses: interface.addresses.iter().map(ToString::to_string).collect(),
            mac: interface.mac.to_string(),
            related: related
                .filter_map(|index| Some(agent.inventory.interface(index)?.name.as_str()))
                .collect(),
            errors: errors.map(|(name, count)| (name.as_str(), *count)).collect(),
            ..Self::of_card(&interface.adapter)
        }
    }

    fn of_rdma(record: &Record, port: &'a RdmaPort) -> Self {
        Self {
            name: port.label(),
            kind: match port.link_layer {
                Some(_) if !port.may_be_infiniband() => "RoCE",
                layer => layer.map_or("RDMA", words::link_layer),
            },
            state: if matches_port(&record.policy.ignored_rdma_ports, port) {
                "ignored"
            } else {
                &port.state
            },
            rate_mbit: port.is_active().then_some(port.rate_mbit),
            guid: &port.guid,
            related: port.interfaces.iter().map(String::as_str).collect(),
            errors: port.errors.iter().map(|(name, count)| (name.as_str(), *count)).collect(),
            ..Self::of_card(&port.adapter)
        }
    }

    fn row(&self) -> Vec<String> {
        let errors = self
            .errors
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(name, count)| format!("{name}={count}"));
        let cells = [
            self.node.into(),
            self.name.clone(),
            self.kind.into(),
            self.state.into(),
            self.rate_mbit.map(words::speed).unwrap_or_default(),
            self.mtu.map(|mtu| mtu.to_string()).unwrap_or_default(),
            self.pcie.clone(),
            self.firmware.into(),
            self.addresses.join(" ") + self.guid,
            errors.collect::<Vec<_>>().join(" "),
        ];
        cells.map(|cell: String| if cell.is_empty() { "-".into() } else { cell }).into()
    }
}
