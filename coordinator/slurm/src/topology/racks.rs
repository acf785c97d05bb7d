//! An Ansible inventory of the racks.
//! It is JSON, which Ansible reads as YAML and no name can break out of.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::conf::Conf;
use crate::topology::Span;

/// The group `netcheck_nodes`, in which each host's `netcheck_rack` is its leaf.
pub fn racks(spans: &[Span], conf: &Conf) -> Result<Value> {
    let placed = spans
        .iter()
        .filter(|span| span.level == 0)
        .flat_map(|leaf| leaf.nodes.iter().map(|node| (leaf.name.as_str(), node)));
    let rest = conf.nodes.iter().map(|node| ("unplaced", &node.host.name));
    let (mut hosts, mut seen) = (Map::new(), HashSet::new());
    for (rack, name) in
        placed.chain(rest).filter(|(_, name)| conf.node(name).is_none_or(|node| !node.is_virtual))
    {
        let dial = conf.node(name).map_or(name, |node| &node.host.dial);
        // Ansible would evaluate a template in a variable.
        ensure!(
            ![rack, name, dial].iter().any(|text| text.contains('{')),
            "{name:?} under {rack:?} is not fit for an inventory"
        );
        // Slurm nodes that share a host need one agent.
        if seen.insert(dial) {
            let variables = if dial == name {
                json!({"netcheck_rack": rack})
            } else {
                json!({"netcheck_rack": rack, "ansible_host": dial})
            };
            hosts.insert(name.clone(), variables);
        }
    }
    ensure!(!hosts.is_empty(), "neither the topology nor slurm.conf lists a node");
    Ok(json!({"netcheck_nodes": {"hosts": hosts}}))
}
