//! Which interfaces are no part of the cluster's networks, and why.

use std::sync::LazyLock;

use netcheck_proto::inventory::{Interface, InterfaceKind, LinkRole};
use wildmatch::WildMatch;

use super::naming::{Named, Naming};
use crate::model::{Agent, Why, matches_any};

/// What container and VM managers call the interfaces that they make.
const PRIVATE_NAMES: [&str; 12] = [
    "docker*",
    "br-????????????",
    "virbr*",
    "podman*",
    "cni*",
    "lxcbr*",
    "lxdbr*",
    "incusbr*",
    "flannel*",
    "kube-*",
    "cilium_*",
    "vboxnet*",
];
/// What the kernel, udev and vendors call a USB link to a BMC. Not every one shows as USB in sysfs.
const USB_NAMES: [&str; 4] = ["usb*", "enp*u*", "idrac", "bmc*"];

impl Naming {
    pub fn ignores(&self, interface: &Interface) -> bool {
        matches_any(&self.ignored, &interface.name) || is_host_private(interface)
    }
}

pub fn is_host_private(interface: &Interface) -> bool {
    static PATTERNS: LazyLock<[WildMatch; 12]> =
        LazyLock::new(|| PRIVATE_NAMES.map(WildMatch::new));
    PATTERNS.iter().any(|pattern| pattern.matches(&interface.name))
}

/// Why an interface is left out, judging by its host alone.
/// One that carries Slurm's traffic counts as a network, even if it is a tunnel.
pub fn why_left_out(
    naming: &Naming,
    agent: &Agent,
    interface: &Interface,
    is_dialled: bool,
) -> Option<Why> {
    let holds = |named: &&Named| interface.addresses.iter().any(|own| named.holds(interface, own));
    let mut named = naming.named.iter().filter(holds);
    if matches_any(&naming.ignored, &interface.name) {
        return Some(Why::Ignored);
    } else if is_host_private(interface) {
        return named.all(|it| it.interfaces.is_empty()).then_some(Why::Private);
    } else if is_dialled || named.next().is_some() {
        return None;
    }
    let port = agent.port_of(interface);
    match port.role {
        LinkRole::Tunnel => Some(Why::Tunnel),
        LinkRole::Usb => Some(Why::Bmc),
        _ if matches_any(&USB_NAMES, &port.name) => Some(Why::Bmc),
        LinkRole::Internal | LinkRole::Vrf => Some(Why::Internal),
        // A bridge without members.
        _ if port.kind == InterfaceKind::Bridge => Some(Why::Internal),
        LinkRole::Wired | LinkRole::Loopback => None,
    }
}
