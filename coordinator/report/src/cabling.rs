//! `cabling`: cables that are not where the topology, or the node's hardware class, has them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use netcheck_core::model::thresholds::AGREEING_NODES;
use netcheck_core::model::{
    Cabling, HardwareClasses, HostId, InfinibandCable, Kind, Layout, Network, Record, Severity,
    SwitchId,
};
use netcheck_core::words;
use serde_json::json;

use super::Review;
use crate::Finding;
use crate::text::page::columns;

pub(crate) const ENABLE: &str = "Have the switches transmit LLDP, stop a card's firmware from \
                                 keeping the frames (`ethtool --show-priv-flags`), and wait 30 s; \
                                 agents need CAP_NET_RAW or a running lldpd";

pub fn review(record: &Record) -> Review {
    let (cabling, classes) = (Cabling::of(record), HardwareClasses::of(record));
    let (mut findings, mut notes, mut cables) = (Vec::new(), record.notes.clone(), Vec::new());
    let mut rows = vec![["NODE", "INTERFACE", "SWITCH", "PORT"].map(String::from).to_vec()];
    let (mut listed, mut judged) = (BTreeSet::new(), BTreeSet::new());
    for network in &record.networks {
        let heard: Vec<_> =
            network.ends.iter().map(|end| (end.host, cabling.switch_ports(end))).collect();
        // A VLAN has the cables of the network below it.
        let new: Vec<_> = heard
            .iter()
            .flat_map(|(host, switch_ports)| {
                switch_ports.iter().map(move |switch_port| (*host, switch_port))
            })
            .filter(|(host, switch_port)| listed.insert((*host, switch_port.interface.clone())))
            .collect();
        for (host, switch_port) in &new {
            rows.push(vec![
                record.name(*host).into(),
                switch_port.interface.clone(),
                switch_port.switch.clone(),
                switch_port.port.clone(),
            ]);
            cables.push(json!({
                "node": record.name(*host),
                "network": network.id,
                "interface": switch_port.interface,
                "switch": switch_port.switch,
                "port": switch_port.port
            }));
        }
        let deaf: Vec<&str> = heard
            .iter()
            .filter(|(_, switch_ports)| switch_ports.is_empty())
            .map(|(host, _)| record.name(*host))
            .collect();
        let is_ipoib = network.ends[0].mac.is_ipoib();
        if !deaf.is_empty() && (!is_ipoib || record.rdma.cables.is_empty()) {
            let why = if is_ipoib {
                "InfiniBand has none: run this where `ibnetdiscover` works"
            } else {
                ENABLE
            };
            notes.push(format!(
                "No LLDP was heard on {} of {}. {why}.",
                network.interface,
                words::nodes(deaf)
            ));
        }
        let is_tied = Layout::of(record, Some(network))
            .switches
            .first()
            .is_some_and(|it| it.network.is_some());
        if !new.is_empty() || is_tied {
            let strays = against_topology(record, &cabling, network)
                .into_iter()
                .chain(against_class(record, &cabling, &classes, network));
            findings.extend(
                strays
                    .filter(|(host, _)| {
                        judged.insert((
                            *host,
                            network
                                .end(*host)
                                .map(|end| cabling.switch_ports(end)[0].interface.clone()),
                        ))
                    })
                    .map(|(_, it)| it),
            );
        }
    }
    for InfinibandCable { host, far, .. } in &record.rdma.cables {
        rows.push(vec![
            record.name(*host).into(),
            far.interface.clone(),
            far.switch.clone(),
            far.port.clone(),
        ]);
        cables.push(json!({"node": record.name(*host), "network": far.interface, "interface": far.interface, "switch": far.switch, "port": far.port}));
    }
    let absent: Vec<&String> =
        record.nodes().filter(|(_, host)| host.is_unknown()).map(|(_, host)| &host.name).collect();
    notes.extend(
        (!absent.is_empty()).then(|| format!("No agent answered on {}.", words::nodes(absent))),
    );
    let all_well = match cables.len() {
        0 => "No node has heard LLDP, so the cabling is unknown".into(),
        count if record.switches.is_empty() => {
            format!("{} heard, and no topology to hold them to", words::count(count, "cable"))
        }
        count => format!("{} heard, and none is out of place", words::count(count, "cable")),
    };
    let mut review = Review::new(findings, all_well);
    let places: HashMap<&String, usize> =
        record.hosts.iter().map(|host| &host.name).zip(0..).collect();
    rows[1..].sort_by_key(|row| places.get(&row[0]).copied());
    review.body = if cables.is_empty() { Vec::new() } else { columns(4, &rows) };
    let networks = record.networks.iter().map(|it| {
        json!({
            "id": it.id,
            "interface": it.interface,
            "subnets": it.subnets,
            "pairs_probed": 0,
            "pairs_total": it.ends.len() * (it.ends.len() - 1)
        })
    });
    (review.notes, review.details) =
        (notes, json!({"cables": cables, "networks": networks.collect::<Vec<_>>()}));
    review.is_incomplete = cables.is_empty();
    review
}

fn stray(
    record: &Record,
    cabling: &Cabling,
    network: &Network,
    host: HostId,
    but: String,
    advice: &str,
) -> Option<(HostId, Finding)> {
    let end = network.end(host)?;
    let switch_ports = cabling.switch_ports(end);
    let place = words::list(
        switch_ports
            .iter()
            .map(|switch_port| format!("{} port {}", switch_port.switch, switch_port.port)),
    );
    let summary =
        format!("{} on {} is plugged into {place}, {but}", end.interface, record.name(host));
    let finding = Finding {
        network: Some(network.id.clone()),
        nodes: record.node_names(&[host]),
        ..Finding::new(Kind::Cabling, Severity::Warn, summary, advice)
    };
    Some((
        host,
        finding.with("switch", &switch_ports.first()?.switch).with("port", &switch_ports[0].port),
    ))
}

/// Names seldom match, so each leaf of the topology is matched to the switch that most of
/// its nodes see by LLDP.
fn against_topology(
    record: &Record,
    cabling: &Cabling,
    network: &Network,
) -> Vec<(HostId, Finding)> {
    let layout = Layout::of(record, Some(network));
    let placed: Vec<(HostId, SwitchId, String)> = network
        .ends
        .iter()
        .filter_map(|end| Some((end.host, layout.leaf(end.host)?, cabling.leaf(end)?)))
        .collect();
    let mut counts = BTreeMap::<(SwitchId, &String), usize>::new();
    placed.iter().for_each(|(_, leaf, heard)| *counts.entry((*leaf, heard)).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|((leaf, heard), count)| {
        std::cmp::Reverse((layout.switches[*leaf].name == **heard, *count))
    });
    let (mut matched, mut taken) = (HashMap::new(), BTreeSet::new());
    for ((leaf, heard), _) in counts {
        if !matched.contains_key(&leaf) && taken.insert(heard) {
            matched.insert(leaf, heard);
        }
    }
    let strays: Vec<_> =
        placed.iter().filter(|(_, leaf, heard)| matched.get(leaf) != Some(&heard)).collect();
    // A topology that is tied to no network, and fits this one so badly, describes another.
    if layout.switches.first().is_some_and(|it| it.network.is_none())
        && 4 * strays.len() > placed.len()
    {
        return Vec::new();
    }
    let finding = |(host, leaf, _): &(HostId, SwitchId, String)| {
        let mates = matched
            .get(leaf)
            .map_or(String::new(), |usual| format!(", whose nodes are on {usual}"));
        stray(
            record,
            cabling,
            network,
            *host,
            format!("but the topology has it under {}{mates}", layout.switches[*leaf].name),
            "Move the cable, or correct the topology; `netcheck cabling --emit` writes what is \
             there",
        )
    };
    strays.into_iter().filter_map(finding).collect()
}

/// Where each switch serves one rail, finds nodes with a rail on another rail's switch.
fn against_class(
    record: &Record,
    cabling: &Cabling,
    classes: &HardwareClasses,
    network: &Network,
) -> Vec<(HostId, Finding)> {
    let others: Vec<_> = record
        .networks
        .iter()
        .filter(|other| other.id != network.id)
        .map(|other| (other, cabling.leaves(other)))
        .collect();
    let mut found = Vec::new();
    for (leaf, hosts) in cabling.leaves(network) {
        for &host in &hosts {
            let alike = |all: &[HostId]| {
                all.iter()
                    .filter(|it| classes.place(**it) == classes.place(host) && **it != host)
                    .count()
            };
            let rails = others
                .iter()
                .filter_map(|(other, leaves)| Some((alike(leaves.get(&leaf)?), other)));
            let usual = rails
                .max_by_key(|(count, _)| *count)
                .filter(|(count, _)| *count >= AGREEING_NODES && 3 * alike(&hosts) < *count);
            found.extend(usual.and_then(|(count, other)| {
                stray(
                    record,
                    cabling,
                    network,
                    host,
                    format!("where {count} nodes of its class have {}", other.interface),
                    "Plug it into the switch of its own rail; two of this node's cables may be \
                     swapped",
                )
            }));
        }
    }
    found
}
