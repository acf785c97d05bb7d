//! Finds the site's Slurm files the way Slurm does, so that nothing is configured twice.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use netcheck_core::model::{Host, SlurmLimits};
use serde::Deserialize;

use super::client::{Client, NodeState};
use super::conf::Conf;
use super::version::Version;

/// Where builds of Slurm keep slurm.conf, and then where a configless slurmd caches it.
const USUAL_PATHS: [&str; 5] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// Slurm's defaults for `cred_expire`, and for a token of auth/slurm.
const CREDENTIAL_LIFE: std::time::Duration = std::time::Duration::from_secs(120);
const TOKEN_LIFE: std::time::Duration = std::time::Duration::from_secs(60);

/// The `[slurm]` table of the config file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub conf: Option<PathBuf>,
    /// The folder of scontrol and Slurm's other commands.
    pub bin: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// Where slurm.conf is, if there is one.
    pub path: Option<PathBuf>,
    /// Empty without a slurm.conf.
    pub conf: Conf,
    bin: Option<PathBuf>,
    version: OnceLock<Option<Version>>,
    /// Nodes as slurmctld has them, where it was asked.
    live: HashMap<String, Host>,
}

impl Site {
    pub fn load(named: Option<&Path>, settings: &Settings) -> Result<Self> {
        let from_environment =
            std::env::var_os("SLURM_CONF").filter(|path| !path.is_empty()).map(PathBuf::from);
        // Slurm uses SLURM_CONF even if there is no such file.
        let found = || {
            from_environment
                .or_else(|| USUAL_PATHS.map(PathBuf::from).into_iter().find(|path| path.exists()))
        };
        let path = named.map(Path::to_owned).or(settings.conf.clone()).or_else(found);
        let conf = path.as_deref().map(Conf::read).transpose()?.unwrap_or_default();
        Ok(Self { path, conf, bin: settings.bin.clone(), ..Self::default() })
    }

    /// For work that can do without slurm.conf: a bad one that nobody named is only a warning.
    pub fn load_if_sound(named: Option<&Path>, settings: &Settings) -> Result<Self> {
        match Self::load(named, settings) {
            Err(error) if named.is_none() && settings.conf.is_none() => {
                Ok(Self::without_conf(settings, format!("slurm.conf was not used: {error:#}.")))
            }
            loaded => loaded,
        }
    }

    /// A site whose slurm.conf could not be read.
    pub fn without_conf(settings: &Settings, warning: String) -> Self {
        let mut site = Self { bin: settings.bin.clone(), ..Self::default() };
        site.conf.warnings.push(warning);
        site
    }

    /// The topology file beside slurm.conf.
    /// Slurm ignores topology.conf where there is a topology.yaml.
    pub fn topology_path(&self) -> Option<PathBuf> {
        let conf = self.path.as_ref()?;
        ["topology.yaml", "topology.conf"]
            .map(|name| conf.with_file_name(name))
            .into_iter()
            .find(|path| path.exists())
    }

    /// Why Slurm ignores this topology file, if it does although the file lies beside slurm.conf.
    pub fn ignores_topology(&self, path: &Path) -> Option<String> {
        let is_flat = self.conf.setting("topologyplugin").is_none_or(|plugin| {
            ["none", "default", "flat"].iter().any(|flat| plugin.ends_with(flat))
        });
        (is_flat
            && path.ends_with("topology.conf")
            && self.topology_path().as_deref() == Some(path))
        .then(|| {
            format!(
                "Slurm does not use {}, as slurm.conf sets no TopologyPlugin that reads it{}",
                path.display(),
                self.conf.caveat()
            )
        })
    }

    /// The version of the local Slurm commands. It costs no RPC.
    pub fn version(&self) -> Option<Version> {
        *self.version.get_or_init(|| self.client(std::time::Duration::from_secs(1)).version().ok())
    }

    /// The limits for a launch on so many nodes. The version is asked for only where it matters.
    pub fn limits(&self, nodes: usize) -> SlurmLimits {
        let mut limits = self.conf.limits.clone();
        let configured = self.conf.setting("authinfo").and_then(|it| {
            it.split(',')
                .find_map(|it| it.to_ascii_lowercase().strip_prefix("cred_expire=")?.parse().ok())
        });
        limits.credential_life =
            Some(configured.map_or(CREDENTIAL_LIFE, std::time::Duration::from_secs));
        limits.token_life = self
            .conf
            .setting("authtype")
            .filter(|it| it.to_ascii_lowercase().ends_with("slurm"))
            .map(|_| TOKEN_LIFE);
        limits.uses_munge = self.path.is_some()
            && self
                .conf
                .setting("authtype")
                .is_none_or(|it| it.to_ascii_lowercase().ends_with("munge"))
            && !self.conf.setting("authinfo").is_some_and(|it| it.contains('/'));
        let is_default =
            self.path.is_some() && self.conf.setting("treewidth").is_none_or(|width| width == "0");
        if is_default
            && nodes > limits.tree_width + 1
            && let Some(version) = self.version()
        {
            limits.tree_width = version.tree_width();
        }
        limits
    }

    pub fn node_of(&self, hostname: &str) -> Option<String> {
        let mut hosts = self.conf.nodes.iter().map(|it| &it.host);
        hosts
            .find(|it| it.hostname.as_ref().unwrap_or(&it.name) == hostname)
            .map(|it| it.name.clone())
    }

    /// A node as slurm.conf has it, or else under its own name.
    pub fn host(&self, name: &str) -> Host {
        let controller = || self.conf.controllers.iter().find(|host| host.name == name);
        self.live
            .get(name)
            .or(self.conf.node(name).map(|node| &node.host))
            .or_else(controller)
            .cloned()
            .unwrap_or_else(|| Host::node(name))
    }

    /// Whether Slurm is known to have no such node. With MaxNodeCount, nodes can come at any time.
    pub fn is_foreign(&self, name: &str) -> bool {
        let lists_all = !self.conf.nodes.is_empty()
            && self.conf.setting("maxnodecount").is_none()
            && self.conf.caveat().is_empty();
        self.conf.node(name).is_none()
            && !self.live.contains_key(name)
            && (lists_all || name.parse::<std::net::IpAddr>().is_ok())
    }

    /// A node as slurmctld has it, with what only slurm.conf says.
    pub fn with_settings(&self, host: Host) -> Host {
        let Host { features, slurmd_port, .. } = self.host(&host.name);
        Host { features, slurmd_port, ..host }
    }

    pub fn with_live(&self, nodes: Vec<NodeState>) -> Self {
        let live =
            nodes.into_iter().map(|node| (node.host.name.clone(), self.with_settings(node.host)));
        Self { live: live.collect(), ..self.clone() }
    }

    pub fn client(&self, timeout: std::time::Duration) -> Client {
        Client::new(self.bin.clone(), self.path.clone(), timeout)
    }
}
