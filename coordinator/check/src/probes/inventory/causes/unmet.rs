//! Nodes that fall short of what the config says their group must have.
//! Only this rule can find a fault that a whole rack shares.

use std::collections::BTreeMap;

use netcheck_core::faults::{Shortfall, UnmetExpectation};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{
    ExpectedInterface, ExpectedPorts, HostId, Kind, Record, grouped, matches_any, matches_port,
};
use netcheck_proto::inventory::{Inventory, RdmaPort};

use super::changes::unchanged;

type Shortfalls = Vec<(Shortfall, String)>;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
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
            unmet.extend(own.into_iter().map(|(shortfall, of)| {
                (UnmetExpectation { group: group.name.clone(), shortfall, of }, host)
            }));
        }
    }
    let cause = |(fault, hosts): (UnmetExpectation, Vec<HostId>)| {
        let (kind, severity) = fault.shortfall.finding();
        let in_use = |_, it: &Inventory| {
            (
                it.rdma_ports.iter().filter(|port| port.is_active()).count(),
                it.interfaces.iter().filter(|it| it.is_live()).count(),
            )
        };
        let seen = unchanged(record, &hosts, in_use);
        Observed::of_hosts(fault, kind, severity, hosts).during(seen)
    };
    grouped(unmet).into_iter().map(cause).collect()
}

/// Whether the comparison with the host's class, or its traffic, has already found this.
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

/// The shortfall, if both values are known and `own` is the lower.
fn below(
    own: Option<u32>,
    wanted: Option<u32>,
    shortfall: fn(u32, u32) -> Shortfall,
) -> Option<Shortfall> {
    own.zip(wanted).filter(|(own, wanted)| own < wanted).map(|(own, wanted)| shortfall(own, wanted))
}

/// Reports nothing if `count` ports meet the expectation, whatever other ports the node has.
fn unless_enough(of_each: Vec<Shortfalls>, count: usize) -> Shortfalls {
    let sound = of_each.iter().filter(|it| it.is_empty()).count();
    if sound < count { of_each.concat() } else { Vec::new() }
}
