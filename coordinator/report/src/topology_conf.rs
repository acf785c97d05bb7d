//! Writes the cabling of one network as a topology.conf.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use netcheck_core::model::{Cabling, HostId, Record, Switch};
use netcheck_core::words;
use netcheck_proto::hostlist;

/// Slurm's limit on a switch's name.
const NAME_BYTES: usize = 60;

pub fn emit(record: &Record, name: &str) -> Result<String> {
    let network = record.networks.iter().find(|it| it.id == name || it.interface == name);
    let is_rail = |tie: &String| {
        tie == name
            || *tie == format!("{name}:1")
            || network.is_some_and(|it| it.id == *tie && it.ends[0].mac.is_ipoib())
    };
    let mut switches: Vec<Switch> = record
        .switches
        .iter()
        .filter(|it| !record.rdma.cables.is_empty() && it.network.as_ref().is_some_and(is_rail))
        .cloned()
        .collect();
    let is_swept = !switches.is_empty();
    if !is_swept {
        let known = record
            .networks
            .iter()
            .map(|it| &it.interface)
            .chain(record.rdma.cables.iter().map(|it| &it.far.interface));
        let network = network.with_context(|| {
            format!(
                "these nodes have no network {name}, only {}",
                words::list(known.collect::<BTreeSet<_>>())
            )
        })?;
        let switch = |name, level, members: Vec<HostId>| Switch {
            name,
            level,
            size: members.len(),
            members,
            network: None,
        };
        switches.extend(
            Cabling::of(record)
                .leaves(network)
                .into_iter()
                .map(|(name, hosts)| switch(name, 0, hosts)),
        );
        ensure!(!switches.is_empty(), "no LLDP was heard on {name}. {}", crate::cabling::ENABLE);
        if switches.len() > 1 {
            switches.push(switch(
                "top".into(),
                1,
                switches.iter().flat_map(|it| it.members.clone()).collect(),
            ));
        }
    }
    switches.sort_by_key(|it| it.level);
    let (mut text, mut names, mut placed) = (String::new(), Vec::<String>::new(), BTreeSet::new());
    for switch in &switches {
        let name = unique(&switch.name, &names);
        if switch.level == 0 {
            let nodes = record.node_names(&switch.members);
            // Before 23.11, Slurm rejects text after a bracket.
            let can_fold = nodes.iter().all(|node| node.ends_with(|c: char| c.is_ascii_digit()));
            text += &format!(
                "SwitchName={name} Nodes={}\n",
                if can_fold { hostlist::fold(&nodes) } else { nodes.join(",") }
            );
            placed.extend(nodes);
        } else {
            let is_child = |it: &Switch| {
                it.level + 1 == switch.level
                    && it.members.iter().all(|host| switch.members.contains(host))
            };
            let children: Vec<&str> = switches
                .iter()
                .zip(&names)
                .filter(|(it, _)| is_child(it))
                .map(|(_, name)| name.as_str())
                .collect();
            if !is_swept {
                text += "# Nodes hear only their own leaf. This stands for all that joins the \
                         leaves.\n";
            }
            if !children.is_empty() {
                text += &format!("SwitchName={name} Switches={}\n", children.join(","));
            }
        }
        names.push(name);
    }
    let rest: Vec<&String> =
        record.nodes().map(|(_, host)| &host.name).filter(|name| !placed.contains(*name)).collect();
    if !rest.is_empty() {
        text += &format!(
            "# Not heard, and still to be placed: {}\n",
            words::printable(&hostlist::fold(rest))
        );
    }
    Ok(text)
}

fn unique(heard: &str, taken: &[String]) -> String {
    let plain: String = heard
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' })
        .take(NAME_BYTES)
        .collect();
    (1..)
        .map(|number| if number == 1 { plain.clone() } else { format!("{plain}_{number}") })
        .find(|it| !taken.contains(it))
        .unwrap_or(plain)
}
