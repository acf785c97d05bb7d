//! The state that all connections share.

use netcheck_proto::calls::Refusal;

use crate::host::inventory::Snapshot;
use crate::{Rc, Settings, caps, host, net, responder, run};

/// The ports that an agent listens on.
#[derive(Clone, Copy, Debug)]
pub struct Ports {
    pub control: u16,
    pub probe: u16,
}

pub struct Agent {
    pub name: String,
    pub instance: u64,
    pub started: std::time::Instant,
    pub ports: Ports,
    pub settings: Settings,
    pub caps: caps::Caps,
    pub runs: Rc<run::Runs>,
    pub responder: Rc<responder::udp::Responder>,
    /// Absent without CAP_NET_RAW.
    pub frames: Option<Rc<net::frames::Sender>>,
    pub switch_ports: Rc<crate::switch_ports::SwitchPorts>,
    pub port_events: host::port_events::Journal,
    pub cables: host::cables::Cables,
    /// The file that outlasts a restart.
    pub memory: Option<std::path::PathBuf>,
}

impl Agent {
    /// The host as it is now, with what the agent has seen of its links between checks.
    pub async fn read_host(&self) -> Result<Snapshot, Refusal> {
        let mut host = host::inventory::take(&self.settings.sysfs).await?;
        host.inventory.last_hour = self.port_events.sum_up(&host.inventory);
        host.inventory.cables = self.cables.of(&host.inventory.interfaces);
        self.switch_ports.add_to(&mut host.inventory);
        Ok(host)
    }

    /// `None` if the agent cannot or may not make ARP frames of its own.
    pub fn arp_sender(&self) -> Option<&net::frames::Sender> {
        self.frames.as_deref().filter(|_| self.settings.arp_per_second > 0)
    }
}
