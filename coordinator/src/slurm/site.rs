//! Finds the site's Slurm files the way Slurm does, so that nothing is configured twice.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::client::Client;
use super::conf::Conf;
use crate::model::Host;

/// Where builds of Slurm keep it, and then where a configless slurmd caches it.
const USUAL_PATHS: [&str; 5] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// The `[slurm]` table of the config file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub conf: Option<PathBuf>,
    /// The folder of scontrol, sinfo, squeue and sdiag.
    pub bin: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// Where slurm.conf is, if there is one.
    pub path: Option<PathBuf>,
    /// Empty without a slurm.conf.
    pub conf: Conf,
    bin: Option<PathBuf>,
}

impl Site {
    pub fn load(named: Option<&Path>, settings: &Settings) -> Result<Self> {
        let from_environment =
            std::env::var_os("SLURM_CONF").filter(|path| !path.is_empty()).map(PathBuf::from);
        // Slurm passes over a SLURM_CONF that does not exist.
        let found = || {
            from_environment
                .into_iter()
                .chain(USUAL_PATHS.map(PathBuf::from))
                .find(|path| path.exists())
        };
        let path = named.map(Path::to_owned).or(settings.conf.clone()).or_else(found);
        let conf = path.as_deref().map(Conf::read).transpose()?.unwrap_or_default();
        Ok(Self { path, conf, bin: settings.bin.clone() })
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

    /// The topology file beside slurm.conf. Slurm ignores topology.conf where there is a topology.yaml.
    pub fn topology_path(&self) -> Option<PathBuf> {
        let conf = self.path.as_ref()?;
        ["topology.yaml", "topology.conf"]
            .map(|name| conf.with_file_name(name))
            .into_iter()
            .find(|path| path.exists())
    }

    /// A node as slurm.conf has it, or else under its own name.
    pub fn host(&self, name: &str) -> Host {
        let controller = || self.conf.controllers.iter().find(|host| host.name == name);
        self.conf
            .node(name)
            .map(|node| &node.host)
            .or_else(controller)
            .cloned()
            .unwrap_or_else(|| Host::node(name))
    }

    /// A node as slurmctld has it, with what only slurm.conf says.
    pub(crate) fn with_settings(&self, host: Host) -> Host {
        let Host { features, slurmd_port, .. } = self.host(&host.name);
        Host { features, slurmd_port, ..host }
    }

    pub fn client(&self, timeout: std::time::Duration) -> Client {
        Client::new(self.bin.clone(), self.path.clone(), timeout)
    }
}
