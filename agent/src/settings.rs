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
    /// The ARP frames that a port may send for netcheck, the kernel's included. With 0 the agent
    /// makes none of its own, and holds the kernel to the default.
    pub arp_per_second: u32,
    /// Broadcast frames, ARP or UDP. 0 turns the broadcast probes off.
    pub broadcasts_per_second: u32,
    pub probes_per_second: u32,
    /// Where a node identity may aim the agent, besides its subnets and specific routes.
    pub cluster_networks: Vec<IpNet>,
    pub sysfs: PathBuf,
    /// The config's `services`, which are all that a node identity may have the agent try.
    #[serde(skip)]
    pub services: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: None,
            control_port: netcheck_proto::CONTROL_PORT,
            probe_port: netcheck_proto::PROBE_PORT,
            arp_per_second: netcheck_proto::arp::FRAMES_PER_SECOND,
            broadcasts_per_second: 2000,
            // 40 Mbit/s at the usual size; larger probes count for more.
            probes_per_second: 50_000,
            cluster_networks: Vec::new(),
            sysfs: "/sys".into(),
            services: Vec::new(),
        }
    }
}
