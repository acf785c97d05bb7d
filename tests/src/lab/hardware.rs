//! Made-up hardware: each node's agent reads a sysfs that the test writes.

use super::{AgentOptions, Lab};

impl Lab {
    /// Starts the agents of a lab that was built without them, each on an empty sysfs of its own.
    pub fn with_made_up_hardware(self) -> Self {
        self.issue_identities();
        for node in self.nodes() {
            let config = format!("[agent]\nsysfs = '{}'", self.sysfs(node));
            self.start_agents(&[node], &AgentOptions::default().config(&config));
        }
        self
    }

    pub fn sysfs(&self, node: &str) -> String {
        format!("/run/lab/sysfs/{node}")
    }

    pub fn write_sysfs(&self, node: &str, file: &str, text: &str) {
        self.write(&format!("{}/{file}", self.sysfs(node)), &format!("{text}\n"));
    }

    pub fn set_product(&self, nodes: &[&str], product: &str) {
        nodes.iter().for_each(|node| self.write_sysfs(node, "class/dmi/id/product_name", product));
    }

    /// An adapter with one active InfiniBand port at 200 Gb/s, but for the files in `changes`.
    pub fn set_adapter(&self, node: &str, device: &str, changes: &[(&str, &str)]) {
        let usual = [
            ("ports/1/state", "4: ACTIVE"),
            ("ports/1/phys_state", "5: LinkUp"),
            ("ports/1/link_layer", "InfiniBand"),
            ("ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("ports/1/pkeys/0", "0xffff"),
            ("ports/1/gids/0", "fe80:0000:0000:0000:0c42:a103:0001:0002"),
            ("fw_ver", "20.39.1002"),
            ("device/current_link_width", "16"),
            ("device/current_link_speed", "16.0 GT/s PCIe"),
        ];
        for (file, text) in usual.iter().chain(changes) {
            self.write_sysfs(node, &format!("class/infiniband/{device}/{file}"), text);
        }
    }
}
