//! A real lldpd for each leaf switch.

use super::layout::Place;
use super::{Lab, Network, wait_until};

impl Lab {
    /// Makes each leaf of `net` announce itself as `IFACE-LEAF` on its nodes' ports, every
    /// second. Needs root.
    pub fn start_lldp(&self, net: Network) {
        for (index, rack) in self.layout.racks.iter().enumerate() {
            let ports: Vec<String> = rack.nodes.iter().map(|node| self.port(node, net)).collect();
            let (name, ports) = (format!("{}-{}", net.iface, rack.name), ports.join(","));
            let config = format!("/run/lab/lldpd.{}", self.layout.bridge(Place::Leaf(index), net));
            self.write(
                &config,
                &format!(
                    "configure system hostname {name}\nconfigure lldp portidsubtype \
                     ifname\nconfigure lldp tx-interval 1\nconfigure lldp tx-hold 100\n"
                ),
            );
            self.switch_sh(&format!(
                "mkdir -p /run/lldpd; setsid --fork lldpd -d -u {config}.socket -O {config} -I \
                 {ports} -C {ports} >{config}.log 2>&1"
            ));
        }
    }

    /// Waits until `netcheck cabling` lists so many cables.
    pub fn wait_for_cables(&self, count: usize) {
        wait_until("the nodes have heard their switches", || {
            self.cabling(&[]).stdout.matches("-leaf").count() >= count
        });
    }

    pub fn cabling(&self, args: &[&str]) -> super::Outcome {
        let mut argv = self.netcheck().without_topology().args(args).argv();
        argv.insert(1, "cabling".into());
        self.run(super::CTL, &argv.iter().map(String::as_str).collect::<Vec<_>>())
    }
}
