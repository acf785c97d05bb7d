//! topology.yaml, which since Slurm 25.05 holds several topologies and replaces topology.conf.

use std::path::Path;

use anyhow::{Context, Result};
use netcheck_core::words;
use serde::Deserialize;

use super::spans::Allowance;
use super::switch::Switch;
use crate::text_file::read_text;

const MAX_BYTES: u64 = 16 << 20;

/// The one topology of the file that applies.
pub(super) struct Chosen {
    pub name: String,
    pub switches: Vec<Switch>,
    pub is_tree: bool,
}

#[derive(Deserialize)]
struct Entry {
    topology: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Units>,
    block: Option<Units>,
    ring: Option<Units>,
    torus3d: Option<Units>,
}

impl Entry {
    /// Its units, and whether they are a tree. `scontrol show topoconf` prints the other kinds as empty.
    fn units(&self) -> Option<(&Units, bool)> {
        let kinds =
            [(&self.tree, true), (&self.block, false), (&self.ring, false), (&self.torus3d, false)];
        kinds
            .into_iter()
            .filter_map(|(units, is_tree)| Some((units.as_ref()?, is_tree)))
            .find(|(units, _)| !units.switches.is_empty())
    }
}

/// Blocks, rings and toruses are all groups of nodes that are close to each other.
#[derive(Deserialize)]
struct Units {
    #[serde(default, alias = "blocks", alias = "rings", alias = "toruses")]
    switches: Vec<Unit>,
}

#[derive(Deserialize)]
struct Unit {
    #[serde(alias = "block", alias = "ring", alias = "name")]
    switch: String,
    nodes: Option<String>,
    children: Option<String>,
    #[serde(default)]
    regions: Vec<Region>,
}

#[derive(Deserialize)]
struct Region {
    nodes: Option<String>,
}

/// The topology of that name; otherwise the default, or the first, of those that are not flat.
pub fn read(path: &Path, name: Option<&str>) -> Result<Chosen> {
    let text = read_text(path, MAX_BYTES)?;
    parse(&text, name).with_context(|| path.display().to_string())
}

fn parse(text: &str, name: Option<&str>) -> Result<Chosen> {
    // The limit on bytes already bounds literal content. Aliases keep the library's limits.
    let most = MAX_BYTES as usize;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: most, max_events: 2 * most }
    };
    let entries: Vec<Entry> = serde_saphyr::from_str_with_options::<Option<_>>(text, options)
        .map_err(|error| anyhow::anyhow!("{error}"))?
        .unwrap_or_default();
    let entry = match name {
        Some(name) => {
            Some(entries.iter().find(|entry| entry.topology == name).with_context(|| {
                format!(
                    "there is no topology {name:?}, only {}",
                    words::list(entries.iter().map(|entry| &entry.topology))
                )
            })?)
        }
        None => entries
            .iter()
            .filter(|entry| entry.units().is_some())
            .min_by_key(|entry| !entry.cluster_default),
    };
    let units = entry.and_then(Entry::units);
    let mut allowance = Allowance::default();
    let switches = units
        .into_iter()
        .flat_map(|(units, _)| &units.switches)
        .map(|unit| switch(unit, &mut allowance).with_context(|| format!("in {:?}", unit.switch)));
    Ok(Chosen {
        name: entry.map(|entry| entry.topology.clone()).unwrap_or_default(),
        switches: switches.collect::<Result<_>>()?,
        is_tree: units.is_some_and(|(_, is_tree)| is_tree),
    })
}

fn switch(unit: &Unit, allowance: &mut Allowance) -> Result<Switch> {
    let mut expand = |lists: &mut dyn Iterator<Item = &String>| {
        allowance.expand(&lists.map(String::as_str).collect::<Vec<_>>().join(","))
    };
    let nodes =
        expand(&mut unit.nodes.iter().chain(unit.regions.iter().flat_map(|region| &region.nodes)))?;
    Ok(Switch { name: unit.switch.clone(), nodes, children: expand(&mut unit.children.iter())? })
}

#[cfg(test)]
mod tests {
    #[test]
    fn empty_blocks_and_rings_beside_a_tree_are_ignored() {
        let read = super::parse(
            "- topology: t\n  block: {}\n  ring: {}\n  tree:\n    switches:\n    - {switch: s, \
             nodes: 'n[1-2]'}\n",
            None,
        )
        .unwrap();
        assert!(read.is_tree && read.switches[0].nodes.len() == 2);
    }

    use super::*;

    #[test]
    fn a_file_with_a_leaf_for_each_of_100_000_nodes_is_read() {
        let leaves =
            (0..100_000).map(|number| format!("    - switch: s{number}\n      nodes: n{number}\n"));
        let text =
            format!("- topology: all\n  tree:\n    switches:\n{}", leaves.collect::<String>());
        assert_eq!(parse(&text, None).unwrap().switches.len(), 100_000);
    }
}
