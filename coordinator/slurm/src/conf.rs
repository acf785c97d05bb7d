//! slurm.conf: the nodes and their addresses, the controllers, the partitions and the timeouts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use netcheck_core::model::{Host, SlurmLimits};
use netcheck_core::words;
use netcheck_proto::hostlist;

use super::lexer::{self, Line};
use crate::topology::spans::Allowance;

const SLURMCTLD_PORT: u16 = 6817;
const KEPT: [&str; 15] = [
    "authinfo",
    "authtype",
    "maxnodecount",
    "treewidth",
    "topologyplugin",
    "topologyparam",
    "slurmctldparameters",
    "slurmuser",
    "slurmduser",
    "prolog",
    "prologslurmctld",
    "epilog",
    "epilogslurmctld",
    "prologflags",
    "healthcheckprogram",
];

#[derive(Clone, Debug, Default)]
pub struct Conf {
    /// In the file's order.
    pub nodes: Vec<Node>,
    places: HashMap<String, usize>,
    /// The includes that could not be opened.
    skipped: Vec<String>,
    /// The primary first.
    pub controllers: Vec<Host>,
    pub limits: SlurmLimits,
    /// As HOST:PORT.
    pub slurmctld_addr: Option<String>,
    /// Each partition's `Nodes=`, which is expanded only when asked for.
    partitions: Vec<(String, String, lexer::Place)>,
    node_sets: HashMap<String, Line>,
    pub scheduler_parameters: String,
    pub max_dbd_messages: Option<u64>,
    /// Every value of the keys in [`KEPT`], in order.
    kept: HashMap<String, Vec<String>>,
    /// Some partition has a topology of its own.
    pub has_several_topologies: bool,
    /// Settings that could not be read, but do not affect the rest.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub host: Host,
    features: String,
    /// Its `State=` says that it is not in service.
    pub is_absent: bool,
    /// The node is CLOUD or FUTURE, so there may be no such machine.
    pub is_virtual: bool,
    pub is_future: bool,
    /// Its `Topology=`, as written.
    pub(super) topology: String,
}

/// What earlier lines have set for later ones.
#[derive(Default)]
struct Reading {
    node_defaults: HashMap<String, String>,
    partition_default: String,
    /// Keys whose last value wins.
    scalars: HashMap<String, String>,
    allowance: Allowance,
}

impl Conf {
    pub fn read(path: &Path) -> Result<Self> {
        let (lines, skipped) = lexer::read_present(path)?;
        let warnings = skipped
            .iter()
            .take(8)
            .map(|why| format!("An include was passed over: {why}."))
            .collect();
        let (mut conf, mut reading) =
            (Self { warnings, skipped, ..Self::default() }, Reading::default());
        for line in &lines {
            conf.take_line(line, &mut reading).with_context(|| line.place.to_string())?;
        }
        for (name, address) in
            [("controlmachine", "controladdr"), ("backupcontroller", "backupaddr")]
        {
            let first = reading.scalars.get(name).and_then(|names| names.split(',').next());
            conf.controllers
                .extend(first.map(|name| {
                    controller(name, reading.scalars.get(address).map(String::as_str))
                }));
        }
        let ports = reading
            .scalars
            .get("slurmctldport")
            .map_or(Some((SLURMCTLD_PORT, SLURMCTLD_PORT)), |it| port_range(it));
        if ports.is_none() {
            conf.warnings
                .push("The path to slurmctld is not tried, as SlurmctldPort is unclear.".into());
        }
        // With SlurmctldAddr, nodes call only that address, whichever controller holds it.
        let shared = reading.scalars.get("slurmctldaddr");
        conf.slurmctld_addr = shared.zip(ports).map(|(host, (port, _))| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        });
        let ports = ports.filter(|_| shared.is_none());
        conf.controllers.iter_mut().for_each(|host| host.slurmctld_ports = ports);
        for node in &mut conf.nodes {
            node.host.slurmd_port.get_or_insert(conf.limits.slurmd_port);
        }
        Ok(conf)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.places.get(name).map(|place| &self.nodes[*place])
    }

    /// Every value that was given to `key`, which must be in lower case.
    pub fn settings(&self, key: &str) -> &[String] {
        self.kept.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings(key).last().map(String::as_str)
    }

    /// Whether a list such as `PrologFlags=` holds a flag.
    pub fn has_flag(&self, key: &str, flag: &str) -> bool {
        self.setting(key)
            .is_some_and(|flags| flags.split(',').any(|own| own.eq_ignore_ascii_case(flag)))
    }

    /// What to add to an error that a missing include may have caused.
    pub fn caveat(&self) -> String {
        self.skipped
            .first()
            .map_or(String::new(), |why| format!(" (an Include was passed over: {why})"))
    }

    pub fn partition_names(&self) -> impl Iterator<Item = &String> {
        self.partitions.iter().map(|(name, ..)| name)
    }

    /// The nodes of a partition, without repeats.
    pub fn partition(&self, name: &str) -> Result<Vec<String>> {
        let Some((_, nodes, place)) = self.partitions.iter().rfind(|(known, ..)| known == name)
        else {
            let known = words::list(self.partitions.iter().map(|(name, ..)| name));
            bail!(
                "slurm.conf has no partition {name:?}{}; it has {}",
                self.caveat(),
                if known.is_empty() { "none" } else { &known }
            );
        };
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        let mut items = hostlist::expand(nodes).with_context(|| place.to_string())?;
        items.retain(|item| seen.insert(item.clone()));
        seen.clear();
        let mut allowance = Allowance::default();
        for item in items {
            let members = self.members(item, &mut allowance).with_context(|| place.to_string())?;
            names.extend(members.into_iter().filter(|name| seen.insert(name.clone())));
        }
        Ok(names)
    }

    /// The nodes that a name in a list stands for:
    /// all, a node set's, those with a feature, or itself.
    pub(super) fn members(&self, item: String, allowance: &mut Allowance) -> Result<Vec<String>> {
        let having = |wanted: &dyn Fn(&Node) -> bool| {
            self.nodes
                .iter()
                .filter(|node| wanted(node))
                .map(|node| node.host.name.clone())
                .collect::<Vec<_>>()
        };
        let featuring =
            |feature: &str| having(&|node| node.features.split(',').any(|own| own == feature));
        if let Some(feature) = item.strip_prefix("feature{").and_then(|rest| rest.strip_suffix('}'))
        {
            self.nodes.iter().try_for_each(|node| allowance.spend(&node.features))?;
            return Ok(featuring(feature));
        }
        ensure!(!item.contains('{'), "only slurmctld can say which nodes {item} stands for");
        let Some(set) = self.node_sets.get(&item) else {
            return Ok(if item.eq_ignore_ascii_case("all") {
                having(&|_| true)
            } else {
                vec![item]
            });
        };
        // Charged to the allowance, because each set may scan every node.
        self.nodes.iter().try_for_each(|node| allowance.spend(&node.features))?;
        let mut names = match set.value("Nodes").unwrap_or_default() {
            all if all.eq_ignore_ascii_case("all") => having(&|_| true),
            listed => allowance.expand(listed).with_context(|| set.place.to_string())?,
        };
        if let Some(feature) = set.value("Feature") {
            names.extend(featuring(feature));
        }
        Ok(names)
    }

    fn take_line(&mut self, line: &Line, reading: &mut Reading) -> Result<()> {
        let (key, value) = &line.pairs[0];
        let is_default = value.eq_ignore_ascii_case("default");
        match key.as_str() {
            "nodename" if is_default => {
                reading.node_defaults.extend(line.pairs[1..].iter().cloned())
            }
            "nodename" => self.take_nodes(line, reading)?,
            "partitionname" => {
                let nodes = line.value("Nodes").unwrap_or(&reading.partition_default).to_owned();
                reading.allowance.spend(&nodes)?;
                self.has_several_topologies |= line.value("Topology").is_some();
                if is_default {
                    reading.partition_default = nodes;
                } else {
                    self.partitions.push((value.clone(), nodes, line.place.clone()));
                }
            }
            "nodeset" => drop(self.node_sets.insert(value.clone(), line.clone())),
            _ => line
                .pairs
                .iter()
                .try_for_each(|(key, value)| self.take_setting(key, value, reading))?,
        }
        Ok(())
    }

    fn take_setting(&mut self, key: &str, value: &str, reading: &mut Reading) -> Result<()> {
        if KEPT.contains(&key) {
            self.kept.entry(key.into()).or_default().push(value.into());
        }
        let number = |name: &str| match value.to_ascii_lowercase().as_str() {
            "unlimited" | "infinite" => Ok(u16::MAX),
            digits => digits.parse().ok().with_context(|| {
                format!("{name} must be a whole number up to 65535, not {value:?}")
            }),
        };
        let seconds =
            |name| number(name).map(|seconds: u16| Duration::from_secs(seconds.max(1).into()));
        match key {
            "messagetimeout" => self.limits.message_timeout = seconds("MessageTimeout")?,
            "slurmdport" => {
                self.limits.slurmd_port = value.parse().unwrap_or(self.limits.slurmd_port)
            }
            "tcptimeout" => self.limits.tcp_timeout = seconds("TCPTimeout")?,
            // Slurm takes 0 for its default.
            "treewidth" => {
                self.limits.tree_width = Some(number("TreeWidth")?.into())
                    .filter(|width| *width > 0)
                    .unwrap_or(SlurmLimits::default().tree_width)
            }
            "srunportrange" => {
                let range = value
                    .split_once('-')
                    .and_then(|(first, last)| Some((first.parse().ok()?, last.parse().ok()?)));
                let range = range.filter(|(first, last)| first <= last).with_context(|| {
                    format!("SrunPortRange must be two ports, as in 60001-63000, not {value:?}")
                })?;
                self.limits.srun_ports = Some(range).filter(|(first, _)| *first > 0);
            }
            "slurmctldhost" => {
                self.controllers.extend(value.split(',').filter(|entry| !entry.is_empty()).map(
                    |entry| match entry.split_once('(') {
                        Some((name, address)) => {
                            controller(name, Some(address.trim_end_matches(')')))
                        }
                        None => controller(entry, None),
                    },
                ))
            }
            "schedulerparameters" => self.scheduler_parameters = value.into(),
            "maxdbdmsgs" => self.max_dbd_messages = value.parse().ok(),
            "slurmctldport" | "slurmctldaddr" | "controlmachine" | "controladdr"
            | "backupcontroller" | "backupaddr" => {
                drop(reading.scalars.insert(key.into(), value.into()))
            }
            _ => {}
        }
        Ok(())
    }

    fn take_nodes(&mut self, line: &Line, reading: &mut Reading) -> Result<()> {
        let Reading { node_defaults, allowance, .. } = reading;
        let default = |key: &str| node_defaults.get(&key.to_ascii_lowercase()).map(String::as_str);
        let value = |key: &str| line.value(key).or_else(|| default(key));
        let names = allowance.expand(&line.pairs[0].1).context("NodeName")?;
        ensure!(
            !names.is_empty() && !line.pairs[0].1.contains('='),
            "NodeName has no value; name the nodes"
        );
        ensure!(
            self.nodes.len() + names.len() <= hostlist::MAX_HOSTS,
            "there are over {} nodes by here; narrow the ranges",
            hostlist::MAX_HOSTS
        );
        let mut paired = |key: &'static str| -> Result<Vec<String>> {
            let values = allowance.expand(value(key).unwrap_or_default()).context(key)?;
            ensure!(
                values.len() <= 1 || values.len() >= names.len(),
                "{key} lists {} for {}; give one for each",
                values.len(),
                words::count(names.len(), "node")
            );
            Ok(values)
        };
        let (addresses, hostnames) = (paired("NodeAddr")?, paired("NodeHostname")?);
        // "17001-17004", "[17001-17004]", "1700[1-4]" or a list.
        let ports = allowance.expand(value("Port").unwrap_or_default()).unwrap_or_default();
        let ports =
            ports.iter().filter_map(|it| port_range(it)).flat_map(|(first, last)| first..=last);
        let ports: Vec<u16> = ports.take(names.len()).collect();
        let features = value("Features").or(value("Feature")).unwrap_or_default().to_owned();
        let gres = value("Gres").unwrap_or_default();
        let traits: BTreeSet<String> = features
            .split(',')
            .chain(gres.split(','))
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect();
        let is = |state| value("State").is_some_and(|own| own.eq_ignore_ascii_case(state));
        let (is_virtual, topology) =
            (is("future") || is("cloud"), value("Topology").unwrap_or_default());
        let is_absent = is_virtual || is("down");
        for (place, name) in names.into_iter().enumerate() {
            // One value serves all, where several slurmd share a host.
            let own = |values: &[String]| values.get(place).or(values.first()).cloned();
            allowance.spend(&features)?;
            traits.iter().try_for_each(|it| allowance.spend(it))?;
            // Some sites give each node its own name as a feature.
            let host = Host {
                features: traits.iter().filter(|it| **it != name).cloned().collect(),
                slurmd_port: ports.get(place).or(ports.first()).copied(),
                ..Host::slurm_node(&name, own(&hostnames), own(&addresses))
            };
            ensure!(
                self.places.insert(name.clone(), self.nodes.len()).is_none(),
                "the node {name} is defined twice; remove one"
            );
            allowance.spend(topology)?;
            self.nodes.push(Node {
                host,
                features: features.clone(),
                is_absent,
                is_virtual,
                is_future: is("future"),
                topology: topology.into(),
            });
        }
        Ok(())
    }
}

/// "6817", or "6817-6820"
fn port_range(text: &str) -> Option<(u16, u16)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last)
}

fn controller(name: &str, address: Option<&str>) -> Host {
    Host::slurm_node(name, None, address.map(Into::into))
}
