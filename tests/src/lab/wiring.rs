//! Switches, routers and cables.

use std::net::IpAddr;

use super::hosts::in_parallel;
use super::layout::Place;
use super::sandbox::must;
use super::{Lab, Network, wait_until};

impl Lab {
    /// Gives `host` one more interface on its own switch, as in `ETH.via("eth1")`.
    pub fn add_nic(&self, host: &str, net: Network, address: IpAddr) {
        self.plug(host, self.layout.seat(host).0, net, address);
    }

    /// Adds a host with no agent, on the leaf of `rack` or else on the spine.
    pub fn add_bystander(&self, name: &str, rack: Option<&str>, net: Network, address: IpAddr) {
        self.boot(name, &self.layout.hosts_file());
        self.plug(name, self.place(rack), net, address);
    }

    /// An unused address that suits the leaf of `rack`, or else the spine.
    pub fn spare_address(&self, rack: Option<&str>, net: Network) -> IpAddr {
        let place = self.place(rack);
        let taken = |address: &IpAddr| self.path(&format!("/run/lab/spare/{address}")).exists();
        let mut spares = (0..).map(|number| self.layout.spare_address(place, net, number));
        let address = spares.find(|address| !taken(address)).expect("the range is endless");
        self.write(&format!("/run/lab/spare/{address}"), "");
        address
    }

    /// The name of the switch port that `host` is plugged into.
    pub fn port(&self, host: &str, net: Network) -> String {
        let port = self.ports.lock().unwrap().get(&(host.to_owned(), net.iface)).cloned();
        port.unwrap_or_else(|| panic!("{host} has no {}", net.iface))
    }

    /// Runs a script that must succeed in the namespace of the switches.
    pub fn switch_sh(&self, script: &str) -> String {
        must(self.sandbox.enter().args(["sh", "-ec", script]), "")
    }

    /// Waits until the switches have noticed every change of carrier.
    pub fn settle(&self) {
        wait_until("every switch port with a carrier forwards", || {
            let ports = must(self.sandbox.enter().args(["bridge", "link", "show"]), "");
            ports.lines().all(|port| port.contains("LOWER_UP") == port.contains("forwarding"))
        });
    }

    pub(super) fn wire(&self) {
        let layout = &self.layout;
        let hosts = self.hosts();
        let hosts_file = layout.hosts_file();
        in_parallel(&hosts, |host| self.boot(host, &hosts_file));

        let mut fabric = String::new();
        for &net in &layout.networks {
            if layout.routed {
                self.boot(&layout.router(net), &hosts_file);
            }
            fabric += &self.switches(net);
            for host in &hosts {
                fabric += &self.cable(host, layout.seat(host).0, net);
            }
        }
        self.switch_ip(&fabric);

        in_parallel(&hosts, |host| {
            let place = layout.seat(host).0;
            let nic = |&net| self.nic(place, net, layout.address(host, net));
            self.host_ip(host, &layout.networks.iter().map(nic).collect::<String>());
        });
        if layout.routed {
            in_parallel(&layout.networks, |&net| self.start_router(net));
        }
        self.settle();
    }

    pub(super) fn place(&self, rack: Option<&str>) -> Place {
        rack.map_or(Place::Spine, |rack| Place::Leaf(self.layout.rack_index(rack)))
    }

    pub(super) fn switch_ip(&self, batch: &str) {
        must(self.sandbox.enter().args(["ip", "-batch", "-"]), batch);
    }

    fn host_ip(&self, host: &str, batch: &str) {
        must(self.enter(host).args(["ip", "-batch", "-"]), batch);
    }

    fn plug(&self, host: &str, place: Place, net: Network, address: IpAddr) {
        self.switch_ip(&self.cable(host, place, net));
        self.host_ip(host, &self.nic(place, net, address));
        self.settle();
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        [Place::Spine].into_iter().chain((0..self.layout.racks.len()).map(Place::Leaf))
    }

    /// The `ip` commands that make the switches of `net` and join them.
    fn switches(&self, net: Network) -> String {
        let mut batch = String::new();
        let (spine, mtu) = (self.layout.bridge(Place::Spine, net), net.mtu);
        for place in self.places() {
            let bridge = self.layout.bridge(place, net);
            let (near, far) = self.layout.uplink(place, net);
            let uplink = format!(
                "link add {near} up mtu {mtu} master {bridge} type veth peer name {far} mtu {mtu}"
            );
            // With snooping and no querier, IPv6 neighbour discovery would be unreliable.
            batch += &format!("link add {bridge} up type bridge mcast_snooping 0\n");
            if self.layout.routed {
                batch += &format!("{uplink} netns {}\n", self.holder(&self.layout.router(net)));
            } else if place != Place::Spine {
                batch += &format!("{uplink}\nlink set {far} master {spine} up\n");
            }
        }
        batch
    }

    /// The `ip` command that joins `host` to a new port of a switch.
    fn cable(&self, host: &str, place: Place, net: Network) -> String {
        let Network { iface, mtu, .. } = net;
        let (port, bridge) = (self.sandbox.unique("port"), self.layout.bridge(place, net));
        self.ports.lock().unwrap().insert((host.to_owned(), iface), port.clone());
        format!(
            "link add {port} up mtu {mtu} master {bridge} type veth peer name {iface} mtu {mtu} \
             netns {}\n",
            self.holder(host)
        )
    }

    /// The `ip` commands that bring up a host's end of a cable.
    fn nic(&self, place: Place, net: Network, address: IpAddr) -> String {
        let mut batch = self.interface(net.iface, place, net, address);
        if self.layout.routed {
            let gateway = self.layout.gateway(place, net);
            batch += &format!("route append {} via {gateway} dev {}\n", net.subnet, net.iface);
        }
        batch
    }

    fn interface(&self, name: &str, place: Place, net: Network, address: IpAddr) -> String {
        let length = self.layout.link_subnet(place, net).prefix_len();
        // Without a link-local address an IPv4 interface sends nothing of its own accord.
        let (link_local, flags) =
            if net.is_ipv6() { ("eui64", "nodad") } else { ("none", "brd +") };
        format!(
            "link set {name} addrgenmode {link_local}\naddress add {address}/{length} dev {name} \
             {flags}\nlink set {name} up\n"
        )
    }

    fn start_router(&self, net: Network) {
        let router = self.layout.router(net);
        let setting = if net.is_ipv6() { "ipv6/conf/all/forwarding" } else { "ipv4/ip_forward" };
        self.sh(&router, &format!("echo 1 >/proc/sys/net/{setting}"));
        let leg = |place| {
            let (_, name) = self.layout.uplink(place, net);
            self.interface(&name, place, net, self.layout.gateway(place, net))
        };
        self.host_ip(&router, &self.places().map(leg).collect::<String>());
    }
}
