//! Walks a topology that may be any graph, without recursion and within a size limit.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use netcheck_proto::hostlist;

use super::switch::{Span, Switch};

/// Room for 10,000 nodes under each of several hundred upper switches.
const MAX_BYTES: usize = 256 << 20;
/// The most names in a file: a name, a hostname and an address for each node that can be checked.
const MAX_NAMES: usize = 3 * hostlist::MAX_HOSTS;

/// Counts the memory that names would take, which also bounds the time spent on them.
#[derive(Default)]
pub struct Allowance {
    spent: usize,
    names: usize,
}

impl Allowance {
    pub fn expand(&mut self, list: &str) -> Result<Vec<String>> {
        self.spend(list)?;
        let names = hostlist::expand(list)?;
        self.names += names.len();
        ensure!(
            self.names <= MAX_NAMES,
            "the lists hold over {MAX_NAMES} names by here; narrow their ranges"
        );
        names.iter().try_for_each(|name| self.spend(name))?;
        Ok(names)
    }

    pub fn spend(&mut self, name: &str) -> Result<()> {
        self.spent += size_of::<String>() + name.len();
        ensure!(
            self.spent <= MAX_BYTES,
            "it expands to over {} MiB; narrow its ranges, or keep one of each set of switches \
             that have the same children",
            MAX_BYTES >> 20
        );
        Ok(())
    }
}

/// The switches, one for each name, linked by position.
pub struct Graph<'a>(Vec<Vertex<'a>>);

#[derive(Default)]
struct Vertex<'a> {
    name: &'a str,
    nodes: Vec<&'a str>,
    children: Vec<usize>,
    /// The switch names children, even if none of them is defined.
    upper: bool,
}

impl<'a> Graph<'a> {
    pub fn new(switches: &'a [Switch]) -> Self {
        let mut vertices = Vec::new();
        let mut positions = HashMap::new();
        for Switch { name, .. } in switches {
            positions.entry(name).or_insert_with(|| {
                vertices.push(Vertex { name, ..Vertex::default() });
                vertices.len() - 1
            });
        }
        for switch in switches {
            let vertex = &mut vertices[positions[&switch.name]];
            vertex.nodes.extend(switch.nodes.iter().map(String::as_str));
            vertex.children.extend(switch.children.iter().filter_map(|name| positions.get(name)));
            vertex.upper |= !switch.children.is_empty();
        }
        Self(vertices)
    }

    /// Fails if [`Graph::spans`] would stop short.
    pub fn check_size(&self) -> Result<()> {
        let mut allowance = Allowance::default();
        (0..self.0.len()).try_for_each(|top| self.nodes_below(top, &mut allowance).map(drop))
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut allowance = Allowance::default();
        let span = |(top, level)| {
            let mut nodes = self.nodes_below(top, &mut allowance).ok()?;
            let mut seen = HashSet::new();
            nodes.retain(|node| seen.insert(*node));
            let nodes = nodes.into_iter().map(String::from).collect();
            Some(Span { name: self.0[top].name.to_owned(), level, nodes })
        };
        self.levels().into_iter().enumerate().map_while(span).collect()
    }

    /// The nodes of every switch that `top` leads to. One listed by two switches repeats.
    fn nodes_below(&self, top: usize, allowance: &mut Allowance) -> Result<Vec<&'a str>> {
        let mut nodes = Vec::new();
        let mut visited = HashSet::new();
        let mut pending = vec![top];
        while let Some(position) = pending.pop() {
            let vertex = &self.0[position];
            allowance.spend(vertex.name)?;
            if visited.insert(position) {
                vertex.nodes.iter().try_for_each(|node| allowance.spend(node))?;
                nodes.extend(&vertex.nodes);
                pending.extend(vertex.children.iter().rev());
            }
        }
        Ok(nodes)
    }

    /// Children are settled before their parents; a link that closes a cycle counts as a leaf.
    fn levels(&self) -> Vec<u32> {
        let mut levels = vec![0; self.0.len()];
        let mut entered = vec![false; self.0.len()];
        let mut pending: Vec<_> = (0..self.0.len()).rev().map(Visit::Enter).collect();
        while let Some(step) = pending.pop() {
            match step {
                Visit::Enter(position) if entered[position] => {}
                Visit::Enter(position) => {
                    entered[position] = true;
                    pending.push(Visit::Leave(position));
                    pending.extend(self.0[position].children.iter().copied().map(Visit::Enter));
                }
                Visit::Leave(position) => {
                    let vertex = &self.0[position];
                    let highest = vertex.children.iter().map(|&child| levels[child]).max();
                    levels[position] = highest.unwrap_or(0) + u32::from(vertex.upper);
                }
            }
        }
        levels
    }
}

enum Visit {
    Enter(usize),
    Leave(usize),
}
