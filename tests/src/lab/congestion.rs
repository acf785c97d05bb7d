//! Delay made as real networks make it, by a queue. That needs no netem, which some kernels lack.

use std::time::Duration;

use super::{Lab, Network, traffic_bin, wait_until};

/// The shaped rate: low enough to cost little processor time, and high enough that probes add
/// little to the queue.
const BYTES_PER_SECOND: u32 = 2_500_000;

impl Lab {
    /// Keeps a queue of about `delay` on the uplink into `rack`, for two minutes. Nothing is lost.
    pub fn congest(&self, rack: &str, net: Network, delay: Duration) {
        let (source, sink) = (self.sandbox.unique("source"), self.sandbox.unique("sink"));
        let target = self.spare_address(Some(rack), net);
        self.add_bystander(&source, None, net, self.spare_address(None, net));
        self.add_bystander(&sink, Some(rack), net, target);

        let (_, link) = self.layout.uplink(self.place(Some(rack)), net);
        let shape = format!(
            "tc qdisc add dev {link} root tbf rate {BYTES_PER_SECOND}bps burst 10k limit 50m"
        );
        if self.layout.routed {
            self.sh(&self.layout.router(net), &shape);
        } else {
            self.switch_sh(&shape);
        }

        let backlog = ((f64::from(BYTES_PER_SECOND) * delay.as_secs_f64()) as u64).to_string();
        let (traffic, target) = (traffic_bin(), target.to_string());
        for (host, argv) in [
            (&sink, &[&traffic, "sink", &target][..]),
            (&source, &[&traffic, "bulk", &target, &backlog][..]),
        ] {
            let process = self.spawn(host, argv);
            wait_until("the bulk traffic flows", || {
                assert!(process.is_running(), "{argv:?} ended: {}", process.log());
                process.log().contains("ready")
            });
        }
    }
}
