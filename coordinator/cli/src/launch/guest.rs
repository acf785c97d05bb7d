//! The node's side of a launch: an agent whose identity comes on standard input and
//! never touches a disk.

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use netcheck_agent::{Ports, Settings, StartError};
use netcheck_proto::identity::{Identity, Pem};
use serde::{Deserialize, Serialize};

/// Starts each line that the coordinator is to act on.
pub const TAG: &str = "netcheck-launch";
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A connection that is cut, and not closed, leaves standard input open but silent.
const ABANDONED: Duration = Duration::from_secs(30);

/// One line of JSON.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub identity: Pem,
    pub settings: Settings,
}

/// `own` are the node's settings, whose caps hold for a launched agent too.
pub fn serve(own: &Settings) -> Result<()> {
    // A copied binary runs under the number of a file descriptor, which would puzzle
    // whoever sees it in `ps`.
    rustix::thread::set_name(c"netcheck")?;
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let Orders { identity, settings } =
        serde_json::from_str(&line).context("no orders came on standard input")?;
    let node = std::env::var("SLURMD_NODENAME").ok();
    let settings = Settings {
        name: None,
        arp_per_second: settings.arp_per_second.min(own.arp_per_second),
        broadcasts_per_second: settings.broadcasts_per_second.min(own.broadcasts_per_second),
        probes_per_second: settings.probes_per_second.min(own.probes_per_second),
        sysfs: own.sysfs.clone(),
        ..settings
    };
    let serve = |settings| {
        netcheck_agent::serve_with(Identity::from_pem(&identity)?, settings, |ports| {
            attend(node.as_deref(), ports)
        })
    };
    Ok(match serve(settings.clone()) {
        Err(StartError::PortInUse { .. }) => {
            serve(Settings { control_port: 0, probe_port: 0, ..settings })
        }
        served => served,
    }?)
}

/// Says where the agent listens, and returns when the coordinator is gone.
async fn attend(node: Option<&str>, ports: Ports) {
    if writeln!(std::io::stdout(), "{TAG} {} {}", node.unwrap_or("-"), ports.control).is_err() {
        return;
    }
    let beat = || tokio::task::spawn_blocking(|| std::io::stdin().read(&mut [0; 64]));
    while let Ok(Ok(Ok(1..))) = tokio::time::timeout(ABANDONED, beat()).await {}
}
