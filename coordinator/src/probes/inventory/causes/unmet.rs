//! Nodes that fall short of what the config says their group must have. This alone can fault a rack
//! that is wrong throughout.

use std::collections::BTreeMap;

use netcheck_proto::inventory::{Inventory, LinkLayer, RdmaPort};

use super::changes::unchanged;
use super::class_peers::meant_to_differ;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{
    ExpectedInterface, ExpectedPorts, HostId, Kind, Record, Severity, matches_any, matches_port,
};
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording, agree, speed};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unmet {
    group: String,
    shortfall: Shortfall,
    /// The ports or interfaces that fall short.
    of: Vec<String>,
}

/// What there is, and then what there should be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shortfall {
    Ports(Option<LinkLayer>, usize, usize),
    Rate(u32, u32),
    Lanes(u32, u32),
    Transfers(u32, u32),
    Firmware(String, String),
    Interfaces(usize, usize),
    Mtu(u32, u32),
    Speed(u32, u32),
}

type Shortfalls = Vec<(Shortfall, String)>;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let (record, mut unmet) = (evidence.record, Vec::new());
    for (class, group) in
        evidence.classes.groups.iter().filter_map(|class| Some((class, class.group?)))
    {
        for &host in &class.hosts {
            let of_ports = group.rdma.iter().flat_map(|expected| of_ports(record, host, expected));
            let of_interfaces =
                group.interface.iter().flat_map(|expected| of_interfaces(record, host, expected));
            let mut own = BTreeMap::<Shortfall, Vec<String>>::new();
            of_ports
                .chain(of_interfaces)
                .for_each(|(shortfall, name)| own.entry(shortfall).or_default().push(name));
            own.retain(|shortfall, _| !is_said(causes, host, shortfall));
            unmet.extend(
                own.into_iter().map(|(shortfall, of)| {
                    (Unmet { group: group.name.clone(), shortfall, of }, host)
                }),
            );
        }
    }
    let cause = |(fault, hosts): (Unmet, Vec<HostId>)| {
        let (kind, severity) = fault.shortfall.finding();
        let in_use = |_, it: &Inventory| {
            (
                it.rdma_ports.iter().filter(|port| port.is_active()).count(),
                it.interfaces.iter().filter(|it| it.is_live()).count(),
            )
        };
        // Where all fall short alike, the config may be what is wrong.
        let (seen, rivals) = (unchanged(record, &hosts, in_use), meant_to_differ(evidence, &hosts));
        Cause::of_hosts(fault, kind, severity, hosts).during(seen).against(rivals)
    };
    grouped(unmet).into_iter().map(cause).collect()
}

/// The comparison with its like, or its traffic, has already found as much.
fn is_said(causes: &Causes, host: HostId, shortfall: &Shortfall) -> bool {
    let (kind, severity) = shortfall.finding();
    let kinds = match shortfall {
        Shortfall::Interfaces(..) | Shortfall::Speed(..) => {
            &[kind, Kind::RdmaPort, Kind::Unreachable][..]
        }
        Shortfall::Ports(..) => &[kind, Kind::ConfigDrift],
        _ => &[kind],
    };
    causes
        .0
        .iter()
        .any(|it| kinds.contains(&it.kind) && it.severity >= severity && it.hosts.contains(&host))
}

fn thousandfold(number: f64) -> u32 {
    (1000.0 * number).round() as u32
}

fn of_ports(record: &Record, host: HostId, expected: &ExpectedPorts) -> Shortfalls {
    if record.hosts[host].agent.as_ref().is_none_or(|it| it.inventory.sysfs_stalled) {
        return Vec::new();
    }
    let counts = |rdma: &&RdmaPort| {
        rdma.link_layer.zip(expected.link_layer).is_none_or(|(own, wanted)| own == wanted)
            && (expected.devices.is_empty() || matches_port(&expected.devices, rdma))
    };
    let ports: Vec<&RdmaPort> = record.active_rdma_ports(host).filter(counts).collect();
    if ports.len() < expected.count {
        return vec![(
            Shortfall::Ports(expected.link_layer, ports.len(), expected.count),
            expected.devices.join(","),
        )];
    }
    let shortfalls = |rdma: &&RdmaPort| {
        let pcie = rdma.adapter.pcie;
        let firmware = Some(&rdma.adapter.firmware).filter(|it| !it.is_empty());
        let found = [
            below(Some(rdma.rate_mbit), expected.rate_gbit.map(thousandfold), Shortfall::Rate),
            below(pcie.map(|it| it.lanes), expected.pcie_lanes, Shortfall::Lanes),
            below(
                pcie.map(|it| it.megatransfers).filter(|it| *it > 0),
                expected.pcie_speed.map(thousandfold),
                Shortfall::Transfers,
            ),
            firmware
                .zip(expected.firmware.as_ref())
                .filter(|(own, wanted)| own != wanted)
                .map(|(own, wanted)| Shortfall::Firmware(own.clone(), wanted.clone())),
        ];
        found.into_iter().flatten().map(|it| (it, rdma.label())).collect()
    };
    unless_enough(ports.iter().map(shortfalls).collect(), expected.count)
}

fn of_interfaces(record: &Record, host: HostId, expected: &ExpectedInterface) -> Shortfalls {
    let all = record.hosts[host].agent.iter().flat_map(|agent| &agent.inventory.interfaces);
    let live: Vec<_> =
        all.filter(|it| it.is_live() && matches_any(&[&expected.name], &it.name)).collect();
    let count = expected.count.unwrap_or(1);
    if live.len() < count {
        return vec![(Shortfall::Interfaces(live.len(), count), expected.name.clone())];
    }
    let shortfalls = live.into_iter().map(|it| {
        let mtu = expected.mtu.filter(|mtu| *mtu != it.mtu).map(|mtu| Shortfall::Mtu(it.mtu, mtu));
        let speed = below(it.speed_mbit, expected.speed_gbit.map(thousandfold), Shortfall::Speed);
        mtu.into_iter().chain(speed).map(|shortfall| (shortfall, it.name.clone())).collect()
    });
    unless_enough(shortfalls.collect(), count)
}

/// What is unknown is not judged.
fn below(
    own: Option<u32>,
    wanted: Option<u32>,
    shortfall: fn(u32, u32) -> Shortfall,
) -> Option<Shortfall> {
    own.zip(wanted).filter(|(own, wanted)| own < wanted).map(|(own, wanted)| shortfall(own, wanted))
}

/// Beyond the `count` that are as they should be, a node may have any others.
fn unless_enough(of_each: Vec<Shortfalls>, count: usize) -> Shortfalls {
    let sound = of_each.iter().filter(|it| it.is_empty()).count();
    if sound < count { of_each.concat() } else { Vec::new() }
}

impl Shortfall {
    fn finding(&self) -> (Kind, Severity) {
        match self {
            Self::Ports(..) => (Kind::RdmaPort, Severity::Fail),
            Self::Interfaces(..) => (Kind::ConfigDrift, Severity::Fail),
            Self::Mtu(..) => (Kind::Mtu, Severity::Warn),
            Self::Speed(..) => (Kind::ConfigDrift, Severity::Warn),
            _ => (Kind::RdmaPort, Severity::Warn),
        }
    }
}

impl Fault for Unmet {
    fn subject(&self) -> &str {
        match self.shortfall {
            Shortfall::Ports(..) => "ports",
            Shortfall::Rate(..) => "rate_gbit",
            Shortfall::Lanes(..) => "pcie_lanes",
            Shortfall::Transfers(..) => "pcie_speed",
            Shortfall::Firmware(..) => "firmware",
            Shortfall::Interfaces(..) => "interfaces",
            Shortfall::Mtu(..) => "mtu",
            Shortfall::Speed(..) => "speed_gbit",
        }
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, of) = (names(evidence.record, &cause.hosts), words::list(&self.of));
        let nodes_have = format!("{nodes} {}", agree(cause.hosts.len(), "has", "have"));
        let ports_have = format!("{of} on {nodes} {}", agree(self.of.len(), "has", "have"));
        let transfers = |millions: &u32| format!("{} GT/s", f64::from(*millions) / 1000.0);
        let (state, wanted, step) = match &self.shortfall {
            Shortfall::Ports(layer, own, wanted) => {
                let noun = format!("active {} port", layer.map_or("RDMA", words::link_layer));
                let among = if of.is_empty() { of } else { format!(" among {of}") };
                (
                    format!("{nodes_have} {}{among}", words::count(*own, &noun)),
                    wanted.to_string(),
                    "See `ibstat` and `lspci`",
                )
            }
            Shortfall::Interfaces(own, wanted) => (
                format!("{nodes_have} {} named {of} with a link", words::count(*own, "interface")),
                wanted.to_string(),
                "See `ip link`",
            ),
            Shortfall::Rate(own, wanted) | Shortfall::Speed(own, wanted) => (
                format!("{ports_have} a rate of {}", speed(*own)),
                speed(*wanted),
                "Check the cables and the switch ports' speed",
            ),
            Shortfall::Lanes(own, wanted) => (
                format!("{ports_have} a PCIe link of x{own}"),
                format!("x{wanted}"),
                "See LnkSta in `lspci -vv`",
            ),
            Shortfall::Transfers(own, wanted) => (
                format!("{ports_have} a PCIe link at {}", transfers(own)),
                transfers(wanted),
                "See LnkSta in `lspci -vv`",
            ),
            Shortfall::Firmware(own, wanted) => {
                (format!("{ports_have} the firmware {own}"), wanted.clone(), "Update the firmware")
            }
            Shortfall::Mtu(own, wanted) => {
                (format!("{ports_have} an MTU of {own}"), wanted.to_string(), "Set the MTU")
            }
        };
        let group = &self.group;
        let wording = Wording::new(
            format!("{state}, where the group {group} must have {wanted}"),
            format!("{step}, or correct that [[group]] in the config"),
        );
        let wording = wording.with("group", group).with("unmet", self.subject());
        match self.shortfall {
            Shortfall::Mtu(own, wanted) => wording.with("path_mtu", own).with("mtu", wanted),
            _ => wording,
        }
    }
}
