//! The config file. Every key has a default, and an unknown key is an error.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use netcheck_check::job::{Job, Pairs, Probe};
use netcheck_core::model::{Environment, Group, Kind, Silence, Thresholds};
use netcheck_core::networks::{Named, Naming};
use netcheck_proto::hostlist;
use netcheck_slurm::text_file::read_text;
use netcheck_store::silences;
use netcheck_store::silences::Silences;
use serde::Deserialize;

pub const DEFAULT_PATH: &str = "/etc/netcheck/netcheck.toml";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub operator_identity: PathBuf,
    pub node_identity: PathBuf,
    #[serde(with = "humantime_serde")]
    pub deadline: Option<Duration>,
    pub probes: Vec<Probe>,
    pub pairs: Pairs,
    /// Each as `[NETWORK=]FILE`.
    pub topology: Vec<String>,
    pub controller: Option<String>,
    pub ignore_interfaces: Vec<String>,
    pub ignore_rdma_ports: Vec<String>,
    /// Each as HOST:PORT.
    pub services: Vec<String>,
    /// The variables that the site gives every job.
    pub environment: Environment,
    pub agent: netcheck_agent::Settings,
    pub slurm: netcheck_slurm::Settings,
    pub rdma: netcheck_check::job::RdmaSettings,
    pub prolog: netcheck_slurm::hooks::Settings,
    pub health: netcheck_slurm::hooks::health::Settings,
    pub history: netcheck_store::history::History,
    pub thresholds: Thresholds,
    pub network: Vec<Named>,
    pub group: Vec<Group>,
    silence: Vec<SilenceEntry>,
    /// The file in which `netcheck silence` keeps its silences.
    #[serde(skip)]
    pub(crate) silence_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct SilenceEntry {
    kind: Kind,
    nodes: Option<String>,
    network: Option<String>,
    /// A TOML date, or the same in quotes.
    until: toml::Value,
    #[serde(default)]
    reason: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            operator_identity: "/etc/netcheck/pki/operator".into(),
            node_identity: "/etc/netcheck/node".into(),
            deadline: None,
            probes: Job::default_probes(),
            rdma: Default::default(),
            pairs: Pairs::Auto,
            topology: Vec::new(),
            controller: None,
            ignore_interfaces: Vec::new(),
            ignore_rdma_ports: Vec::new(),
            services: Vec::new(),
            environment: Environment::new(),
            agent: Default::default(),
            slurm: Default::default(),
            prolog: Default::default(),
            health: Default::default(),
            history: Default::default(),
            thresholds: Default::default(),
            network: Vec::new(),
            group: Vec::new(),
            silence: Vec::new(),
            silence_file: None,
        }
    }
}

impl Config {
    /// Reads the file that was named, or the default one if it exists.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(DEFAULT_PATH.as_ref());
        let config = match named.is_none() && !path.exists() {
            true => Self::default(),
            false => Self::parse(&read_text(path, MAX_BYTES)?)
                .with_context(|| format!("in {}", path.display()))?,
        };
        Ok(Self { silence_file: Some(path.with_file_name(silences::FILE)), ..config })
    }

    /// The config's own, and those of `netcheck silence` as they are now.
    pub(crate) fn all_silences(&self) -> Result<Vec<Silence>> {
        let added =
            self.silence_file.as_deref().map(Silences::read).transpose()?.unwrap_or_default();
        Ok([self.silences()?, added.in_force()?].concat())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let config: Self = netcheck_store::files::from_toml(text)?;
        config.silences()?;
        config.group_members()?;
        config.services.iter().try_for_each(|it| {
            service(it).map(drop).with_context(|| format!("in `services`, {it:?}"))
        })?;
        for network in &config.network {
            let is_defined = !network.subnets.is_empty() || !network.interfaces.is_empty();
            ensure!(
                is_defined,
                "the network {:?} needs `subnets`, `interfaces` or both",
                network.name
            );
        }
        ensure!(
            !config.probes.iter().any(|probe| matches!(probe, Probe::Storm | Probe::All)),
            "the storm cannot be a default: name it with `--probes`"
        );
        ensure!(
            !config.probes.contains(&Probe::Bandwidth),
            "bandwidth cannot be a default: name it with `--probes`"
        );
        ensure!(config.rdma.service_level <= 15, "`service_level` must be from 0 to 15");
        ensure!(config.deadline != Some(Duration::ZERO), "`deadline` must be above zero");
        let usable = Duration::from_secs(1)..=Duration::from_secs(3600);
        ensure!(
            usable.contains(&config.prolog.deadline),
            "the prolog's `deadline` must be from 1s to 1h"
        );
        let limits = &config.thresholds;
        for (key, percent) in [
            ("loss_warn_percent", limits.loss_warn_percent),
            ("loss_fail_percent", limits.loss_fail_percent),
            ("timeout_warn_percent", limits.timeout_warn_percent),
            ("table_full_percent", limits.table_full_percent),
        ] {
            ensure!(percent > 0.0 && percent <= 100.0, "`{key}` must be above 0 and at most 100");
        }
        ensure!(limits.latency_factor >= 1.0, "`latency_factor` must be at least 1");
        let Thresholds { latency_floor, latency_ceiling, .. } = config.thresholds;
        ensure!(
            latency_floor <= latency_ceiling,
            "`latency_floor` is above `latency_ceiling`: raise the ceiling too"
        );
        Ok(config)
    }

    pub fn naming(&self) -> Naming {
        Naming { ignored: self.ignore_interfaces.clone(), named: self.network.clone() }
    }

    /// The name of the group that lists each node.
    pub(crate) fn group_members(&self) -> Result<HashMap<String, &str>> {
        let (mut members, mut names) = (HashMap::new(), HashSet::new());
        for Group { name, nodes, product, .. } in &self.group {
            ensure!(
                !name.is_empty() && names.insert(name),
                "each group needs a name of its own, and {name:?} is not"
            );
            ensure!(
                nodes.is_some() || product.is_some(),
                "the group {name:?} needs `nodes`, `product` or both"
            );
            let listed = nodes
                .as_deref()
                .map(hostlist::expand)
                .transpose()
                .with_context(|| format!("in the group {name:?}"))?;
            for node in listed.into_iter().flatten() {
                if let Some(other) =
                    members.insert(node.clone(), name.as_str()).filter(|other| other != name)
                {
                    bail!("{node} is in both the groups {other:?} and {name:?}");
                }
            }
            ensure!(
                members.len() <= hostlist::MAX_HOSTS,
                "the groups list over {} nodes",
                hostlist::MAX_HOSTS
            );
        }
        Ok(members)
    }

    pub fn silences(&self) -> Result<Vec<Silence>> {
        let silence = |entry: &SilenceEntry| {
            let written =
                entry.until.as_str().map_or_else(|| entry.until.to_string(), str::to_owned);
            let Some(until) = written.parse::<toml::value::Datetime>().ok().and_then(|it| it.date)
            else {
                bail!("`until = {written}` is not a date: write it as YYYY-MM-DD");
            };
            let nodes = entry.nodes.as_deref().map(hostlist::expand).transpose()?;
            Ok(Silence {
                kind: entry.kind,
                nodes,
                network: entry.network.clone(),
                until: until.to_string(),
                reason: entry.reason.clone(),
            })
        };
        self.silence
            .iter()
            .map(|entry| {
                silence(entry).with_context(|| format!("in the silence of {}", entry.kind))
            })
            .collect()
    }
}

/// Checks a HOST:PORT.
pub fn service(text: &str) -> Result<String> {
    let is_sound = text.rsplit_once(':').is_some_and(|(host, port)| {
        let is_name = (1..=255).contains(&host.len())
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        (is_name || text.parse::<std::net::SocketAddr>().is_ok())
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    ensure!(is_sound, "write it as HOST:PORT, such as ldap1:389");
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_shows_the_defaults() {
        let sample = include_str!("../../netcheck.toml");
        // Defaults are commented out without a space, examples and prose with one.
        let active = sample.lines().map(|line| {
            line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line)
        });
        assert_eq!(
            Config::parse(&active.collect::<Vec<_>>().join("\n")).unwrap(),
            Config::default()
        );
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line() {
        let error = Config::parse("\n[agent]\nprobe_prot = 1\n").unwrap_err().to_string();
        assert!(
            error.contains("line 3")
                && error.contains("probe_prot")
                && error.contains("probe_port"),
            "{error}"
        );
    }

    #[test]
    fn a_group_that_cannot_be_meant_is_named() {
        let error = |text: &str| format!("{:#}", Config::parse(text).unwrap_err());
        let group = |name, nodes| format!("[[group]]\nname = '{name}'\nnodes = '{nodes}'\n");
        assert!(error("[[group]]\nname = 'a'").contains("`nodes`, `product` or both"));
        assert!(error(&(group("a", "n[1-2]") + &group("b", "n2"))).contains("n2 is in both"));
        assert!(error(&group("a", "n[1-")).contains("in the group \"a\""));
        assert!(
            error(&(group("a", "n1") + "[[group.rdma]]\ncount = 1\nlink_layer = 'ib'"))
                .contains("infiniband")
        );
    }

    #[test]
    fn a_silence_takes_a_date_with_or_without_quotes() {
        for until in ["2027-01-31", "\"2027-01-31\""] {
            let config = Config::parse(&format!(
                "[[silence]]\r\nkind = 'mtu'\r\nnodes = 'n[1-2]'\r\nuntil = {until}\r\n"
            ))
            .unwrap();
            let silence = &config.silences().unwrap()[0];
            assert_eq!(
                (silence.until.as_str(), silence.nodes.as_ref().unwrap().len()),
                ("2027-01-31", 2)
            );
        }
        assert!(Config::parse("[[silence]]\nkind = 'mtu'\nuntil = '01/02/2027'").is_err());
    }
}
