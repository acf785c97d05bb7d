//! The `[agent]` table of the config file.

use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Defaults to the certificate's name or, with a shared identity, the short host name.
    pub name: Option<String>,
    pub control_port: u16,
    pub probe_port: u16,
    /// ARP frames of every kind. 0 turns netcheck's own ARP frames off.
    pub arp_per_second: u32,
    /// Broadcast frames, ARP or UDP. 0 turns the broadcast probes off.
    pub broadcasts_per_second: u32,
    pub probes_per_second: u32,
    /// Where a node identity may aim the agent, besides its subnets and specific routes.
    pub cluster_networks: Vec<IpNet>,
    pub sysfs: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            control_port: netcheck_proto::CONTROL_PORT,
            probe_port: netcheck_proto::PROBE_PORT,
            // Enough for a unicast ARP to 255 peers on each of eight rails, and for a burst.
            arp_per_second: 4096,
            broadcasts_per_second: 2000,
            // 40 Mbit/s at the usual size; larger probes count for more.
            probes_per_second: 50_000,
            cluster_networks: Vec::new(),
            sysfs: "/sys".into(),
        }
    }
}
