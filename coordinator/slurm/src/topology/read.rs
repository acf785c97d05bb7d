//! topology.conf: which nodes hang under which switch.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::ibnetdiscover;
use super::spans::{Allowance, Graph};
use super::switch::{Span, Switch};
use super::yaml::{self, Chosen};
use crate::conf::{Conf, Node};
use crate::lexer;
use crate::lexer::Line;

/// The switches of a topology.conf, as written.
///
/// Duplicates, undefined children and cycles are kept, so that they can be reported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub switches: Vec<Switch>,
    /// False for blocks and rings, which nothing is meant to join.
    pub is_tree: bool,
    /// Set for the output of `ibnetdiscover`, which a check joins to nodes by GUID.
    pub infiniband: Option<netcheck_core::model::FabricMap>,
}

impl Topology {
    /// Reads a topology.conf or a topology.yaml, refusing one whose spans would not fit in memory.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_named(path, None)
    }

    /// `name` picks one of the topologies in a topology.yaml.
    pub fn read_named(path: &Path, name: Option<&str>) -> Result<Self> {
        Self::read_for(path, name, &Conf::default())
    }

    /// Reads a topology and applies slurm.conf: node sets, features and each node's `Topology=`.
    pub fn read_for(path: &Path, name: Option<&str>, conf: &Conf) -> Result<Self> {
        let is_yaml = path.extension().is_some_and(|extension| {
            ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        });
        ensure!(
            is_yaml || name.is_none(),
            "{} holds one topology; only a topology.yaml names several",
            path.display()
        );
        let (name, mut topology) = if is_yaml {
            Self::read_yaml(path, name)?
        } else {
            ("default".into(), Self::read_conf(path)?)
        };
        topology.follow(conf, &name).with_context(|| path.display().to_string())?;
        Graph::new(&topology.switches).check_size().with_context(|| path.display().to_string())?;
        Ok(topology)
    }

    fn follow(&mut self, conf: &Conf, name: &str) -> Result<()> {
        // "NAME:LEAF", or "NAME:SPINE:LEAF" where the switches are made as they are named.
        let path_of = |node: &'_ Node| -> Option<Vec<String>> {
            let own = node
                .topology
                .split(',')
                .find_map(|entry| entry.strip_prefix(name)?.strip_prefix(':'))?;
            Some(own.split(':').map(Into::into).collect())
        };
        let mut allowance = Allowance::default();
        for switch in self.switches.iter_mut().filter(|_| !conf.nodes.is_empty()) {
            for item in std::mem::take(&mut switch.nodes) {
                switch.nodes.extend(conf.members(item, &mut allowance)?);
            }
            switch.nodes.retain(|node| conf.node(node).and_then(path_of).is_none());
        }
        let mut places: HashMap<String, usize> =
            self.switches.iter().map(|it| it.name.clone()).zip(0..).collect();
        for (node, path) in conf.nodes.iter().filter_map(|node| Some((node, path_of(node)?))) {
            for (depth, unit) in path.iter().enumerate() {
                let place = *places.entry(unit.clone()).or_insert_with(|| {
                    self.switches.push(Switch {
                        name: unit.clone(),
                        nodes: Vec::new(),
                        children: Vec::new(),
                    });
                    self.switches.len() - 1
                });
                match (path.get(depth + 1), &mut self.switches[place]) {
                    (None, leaf) => leaf.nodes.push(node.host.name.clone()),
                    (Some(child), above) if !above.children.contains(child) => {
                        above.children.push(child.clone())
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn read_yaml(path: &Path, name: Option<&str>) -> Result<(String, Self)> {
        let Chosen { name, switches, is_tree } = yaml::read(path, name)?;
        Ok((name, Self { switches, is_tree, infiniband: None }))
    }

    fn read_conf(path: &Path) -> Result<Self> {
        let lines = match lexer::read_unless(path, ibnetdiscover::is_its_output)? {
            lexer::Content::Lines(lines) => lines,
            lexer::Content::Other(text) => {
                let map =
                    ibnetdiscover::parse(&text).with_context(|| path.display().to_string())?;
                return Ok(Self {
                    switches: ibnetdiscover::switches(&map),
                    is_tree: true,
                    infiniband: Some(map),
                });
            }
        };
        Self::of_lines(lines)
    }

    /// Asks slurmctld, for a configless client that has no file.
    pub fn ask(slurm: &crate::client::Client) -> Result<Self> {
        let topology = Self::of_lines(lexer::parse(
            "scontrol show topology",
            &slurm.run("scontrol", &["show", "topology"])?,
        )?)?;
        Graph::new(&topology.switches).check_size()?;
        Ok(topology)
    }

    fn of_lines(lines: Vec<Line>) -> Result<Self> {
        let (mut topology, mut allowance) = (Self::default(), Allowance::default());
        for line in lines {
            let switch = Switch::parse(&line, &mut allowance);
            topology.switches.extend(switch.with_context(|| line.place.to_string())?);
            topology.is_tree |= line.value("SwitchName").is_some();
        }
        Ok(topology)
    }

    /// One span for each switch name, in the file's order. Lines that share a name are joined.
    ///
    /// The list stops at a size limit, which no topology from [`Topology::read`] reaches.
    pub fn spans(&self) -> Vec<Span> {
        Graph::new(&self.switches).spans()
    }
}

impl Switch {
    fn parse(line: &Line, allowance: &mut Allowance) -> Result<Option<Self>> {
        let Some(name) = ["SwitchName", "BlockName", "RingName", "TorusName"]
            .iter()
            .find_map(|key| line.value(key))
        else {
            // Passing over half of a wrapped line would quietly lose its nodes.
            ensure!(
                !matches!(line.pairs[0].0.as_str(), "nodes" | "switches"),
                "this list belongs to no switch; start the line with SwitchName=, or end the one \
                 before with '\\'"
            );
            ensure!(
                !matches!(line.pairs[0].0.as_str(), "nodename" | "partitionname" | "clustername"),
                "this line belongs in slurm.conf; name a topology.conf, and give slurm.conf to \
                 --slurm-conf"
            );
            return Ok(None);
        };
        ensure!(
            !name.is_empty() && !name.contains('='),
            "the switch has no name; give it one, as in SwitchName=leaf1"
        );
        let mut list =
            |key: &'static str| allowance.expand(line.value(key).unwrap_or_default()).context(key);
        let children = list("Switches")?;
        // `scontrol show topology`, known by its `Level=`, repeats all nodes below an upper switch.
        let repeats_nodes = !children.is_empty() && line.value("Level").is_some();
        let nodes = if repeats_nodes { Vec::new() } else { list("Nodes")? };
        Ok(Some(Self { name: name.to_owned(), nodes, children }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Topology> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        Topology::read(file.path())
    }

    fn spans(text: &str) -> Vec<String> {
        let show = |span: Span| format!("{} {} {}", span.name, span.level, span.nodes.join(","));
        read(text).unwrap().spans().into_iter().map(show).collect()
    }

    #[test]
    fn a_span_holds_each_node_below_it_once() {
        let text = "SwitchName=top Switches=s[1-2],b\nSwitchName=s1 Switches=a,b \
                    LinkSpeed=100\nSwitchName=s2 Switches=a\nswitchname=a \
                    nodes=n[1-2]\nSwitchName=b Nodes=n[2-3]";
        let expected = ["top 2 n1,n2,n3", "s1 1 n1,n2,n3", "s2 1 n1,n2", "a 0 n1,n2", "b 0 n2,n3"];
        assert_eq!(spans(text), expected);
    }

    #[test]
    fn blocks_are_leaves_and_other_lines_are_passed_over() {
        assert_eq!(spans("BlockName=b Nodes=n[1-2]\nBlockSizes=2,4"), ["b 0 n1,n2"]);
        assert!(spans("# nothing yet").is_empty());
    }

    #[test]
    fn duplicates_undefined_children_and_cycles_are_kept() {
        let text = "SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2\nSwitchName=x \
                    Switches=gone\nSwitchName=y Switches=z,y\nSwitchName=z Switches=y,a";
        assert_eq!(read(text).unwrap().switches.len(), 5);
        assert_eq!(spans(text), ["a 0 n1,n2", "x 1 ", "y 2 n1,n2", "z 1 n1,n2"]);
    }

    #[test]
    fn errors_give_line_and_cause() {
        for (text, cause) in [
            ("\nSwitchName=a Nodes=n[1-", ":2: Nodes: \"n[1-\" has a '['"),
            ("SwitchName=a\n  Nodes=n1", ":2: this list belongs to no switch"),
            ("SwitchName= Nodes=n1", ":1: the switch has no name"),
        ] {
            let error = format!("{:#}", read(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_small_file_with_huge_spans_is_refused() {
        let leaf = format!("SwitchName=leaf Nodes={}[1-10000]\n", "n".repeat(240));
        let spines: String = (0..200).map(|n| format!("SwitchName=s{n} Switches=leaf\n")).collect();
        assert!(format!("{:#}", read(&(leaf + &spines)).unwrap_err()).contains("256 MiB"));
    }
}
