//! Switches that police what their ports send.
use std::time::Duration;

use super::faults::Counter;
use super::{Lab, Network};

/// Cisco's and Dell's default limit for ARP inspection.
const INSPECTION_LIMIT: u32 = 15;
/// The kernel probes an entry five seconds after its use.
const LAST_PROBE: Duration = Duration::from_millis(6500);

/// For each node's port, the ARP frames over the limit.
pub struct Inspection<'a>(Vec<(String, Counter<'a>)>);

impl Lab {
    pub fn inspect_arp(&self) -> Inspection<'_> {
        let ports = self
            .nodes()
            .into_iter()
            .flat_map(|node| self.layout.networks.iter().map(move |net| (node, *net)));
        let count = |(node, net): (&str, Network)| {
            let over = format!("limit rate over 12/second burst {INSPECTION_LIMIT} packets");
            (
                format!("{} of {node}", net.iface),
                self.count(&format!("iifname \"{}\" ether type arp {over}", self.port(node, net))),
            )
        };
        Inspection(ports.map(count).collect())
    }

    /// A node's port that sends more than `per_second` such frames passes nothing from then on.
    pub fn shut_ports_above(&self, matching: &str, net: Network, per_second: u32) {
        self.nft("add set bridge lab shut { type ifname; flags dynamic; }");
        self.drop_frames("iifname @shut");
        for node in self.nodes() {
            let over = format!("limit rate over {per_second}/second burst {per_second} packets");
            self.drop_frames(&format!(
                "iifname \"{}\" {matching} {over} add @shut {{ iifname }}",
                self.port(node, net)
            ));
        }
    }
}

impl Inspection<'_> {
    pub fn offenders(&self) -> Vec<&str> {
        std::thread::sleep(LAST_PROBE);
        self.0
            .iter()
            .filter(|(_, counter)| counter.frames() > 0)
            .map(|(port, _)| port.as_str())
            .collect()
    }

    pub fn shut_nothing(&self) {
        assert_eq!(self.offenders(), [""; 0], "these ports sent too much ARP");
    }
}
