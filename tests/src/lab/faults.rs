//! Breaking the network, and counting what crosses it.

use super::sandbox::must;
use super::{Lab, Network};

/// Matches Ethernet broadcasts.
pub const BROADCASTS: &str = "ether daddr ff:ff:ff:ff:ff:ff";
/// Matches packets to netcheck's probe port.
pub const PROBES: &str = "meta l4proto { tcp, udp } th dport 7818";

impl Lab {
    /// The switch sends to `host` at no more than this rate.
    pub fn shape_port(&self, host: &str, net: Network, mbit: u32) {
        self.shape(&self.port(host, net), mbit);
    }

    pub fn shape_uplink(&self, rack: &str, net: Network, mbit: u32) {
        let (near, far) = self.layout.uplink(self.place(Some(rack)), net);
        [near, far].iter().for_each(|end| self.shape(end, mbit));
    }

    fn shape(&self, link: &str, mbit: u32) {
        self.switch_sh(&format!(
            "tc qdisc replace dev {link} root tbf rate {mbit}mbit burst 64k latency 10ms"
        ));
    }

    /// Gives each node a software RDMA device of this type, `rxe` or `siw`, which needs the kernel of `make kernel`.
    pub fn add_soft_rdma(&self, kind: &str, net: Network) {
        for node in self.nodes() {
            self.sh(node, &format!("rdma link add {kind}-{node} type {kind} netdev {}", net.iface));
        }
    }

    /// Pulls the cable: the interface of `host` loses its carrier.
    pub fn unplug(&self, host: &str, net: Network) {
        self.set_link(&self.port(host, net), "down");
    }

    pub fn replug(&self, host: &str, net: Network) {
        self.set_link(&self.port(host, net), "up");
    }

    /// Cuts `rack` off from the rest of `net`; its nodes still reach each other.
    pub fn cut_uplink(&self, rack: &str, net: Network) {
        self.set_link(&self.uplink(rack, net), "down");
    }

    /// The switch port drops frames above `mtu`, and the host is not told.
    pub fn port_mtu(&self, host: &str, net: Network, mtu: u32) {
        self.set_link(&self.port(host, net), &format!("mtu {mtu}"));
    }

    /// The uplink of `rack` drops frames above `mtu`, and no host is told.
    pub fn uplink_mtu(&self, rack: &str, net: Network, mtu: u32) {
        self.set_link(&self.uplink(rack, net), &format!("mtu {mtu}"));
    }

    /// The carrier stays up, but no frame from `host` gets through.
    pub fn black_hole(&self, host: &str, net: Network) {
        self.drop_from(host, net, "");
    }

    /// Drops packets in one direction. Address resolution still works.
    pub fn block(&self, from: &str, to: &str, net: Network) {
        let target = self.address(to, net);
        if net.is_ipv6() {
            self.drop_from(from, net, &format!("ip6 daddr {target} meta l4proto != 58"));
            // Types 135 and 136 are neighbour discovery.
            self.drop_from(from, net, &format!("ip6 daddr {target} icmpv6 type != 135-136"));
        } else {
            self.drop_from(from, net, &format!("ip daddr {target}"));
        }
    }

    /// Limits the broadcasts and multicasts that each of `hosts` may send.
    pub fn storm_control(&self, hosts: &[&str], net: Network, per_second: u32, burst: u32) {
        let flooded = "ether daddr & 01:00:00:00:00:00 == 01:00:00:00:00:00";
        let excess = format!("{flooded} limit rate over {per_second}/second burst {burst} packets");
        for host in hosts {
            self.drop_from(host, net, &excess);
        }
    }

    /// Loses a random share of the frames that `host` sends.
    pub fn lossy_port(&self, host: &str, net: Network, percent: u32) {
        self.drop_from(host, net, &format!("numgen random mod 100 < {percent}"));
    }

    /// Loses a random share of the frames that enter `rack`.
    pub fn lossy_uplink(&self, rack: &str, net: Network, percent: u32) {
        let uplink = self.uplink(rack, net);
        self.drop_frames(&format!("iifname {uplink:?} numgen random mod 100 < {percent}"));
    }

    /// Hashes the flows that enter `rack` over `members` links, one of which is dead.
    pub fn dead_lag_member(&self, rack: &str, net: Network, members: u32) {
        let (uplink, ip) = (self.uplink(rack, net), if net.is_ipv6() { "ip6" } else { "ip" });
        self.drop_frames(&format!(
            "iifname {uplink:?} meta l4proto {{ tcp, udp }} jhash {ip} saddr . {ip} daddr . th \
             sport . th dport mod {members} seed 1 == 0"
        ));
    }

    /// Every switch drops the frames that match an nftables expression.
    pub fn drop_frames(&self, matching: &str) {
        self.nft(&format!("add rule bridge lab faults {matching} drop"));
    }

    /// Undoes every fault that drops frames in a switch: black holes, blocks, limits and loss.
    pub fn stop_dropping(&self) {
        self.nft("flush chain bridge lab faults");
    }

    /// Replaces the nftables rules for the packets that `host` receives.
    pub fn firewall(&self, host: &str, rules: &[&str]) {
        let mut script = String::from(
            "add table inet lab
             add chain inet lab input { type filter hook input priority 0; }
             flush chain inet lab input\n",
        );
        script.extend(rules.iter().map(|rule| format!("add rule inet lab input {rule}\n")));
        must(self.enter(host).args(["nft", "-f", "-"]), &script);
    }

    /// Starts counting the frames that hosts send and that match an nftables expression.
    /// Frames that a fault then drops are counted too.
    pub fn count(&self, matching: &str) -> Counter<'_> {
        let name = self.sandbox.unique("frames");
        self.nft(&format!(
            "add counter bridge lab {name}
             add rule bridge lab counters iifname \"port*\" {matching} counter name {name}"
        ));
        Counter { lab: self, name }
    }

    fn drop_from(&self, host: &str, net: Network, matching: &str) {
        self.drop_frames(&format!("iifname {:?} {matching}", self.port(host, net)));
    }

    /// The leaf's end of the uplink of `rack`.
    fn uplink(&self, rack: &str, net: Network) -> String {
        self.layout.uplink(self.place(Some(rack)), net).0
    }

    fn set_link(&self, name: &str, change: &str) {
        self.switch_ip(&format!("link set {name} {change}\n"));
        self.settle();
    }

    pub(super) fn nft(&self, script: &str) -> String {
        must(self.sandbox.enter().args(["nft", "-f", "-"]), &format!("{script}\n"))
    }
}

/// A running count of frames.
pub struct Counter<'a> {
    lab: &'a Lab,
    name: String,
}

impl Counter<'_> {
    pub fn frames(&self) -> u64 {
        let listing = self.lab.nft(&format!("list counter bridge lab {}", self.name));
        let count = listing.split_whitespace().skip_while(|&word| word != "packets").nth(1);
        count.and_then(|word| word.parse().ok()).expect("nft lists a packet count")
    }
}
