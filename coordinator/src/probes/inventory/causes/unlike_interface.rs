//! `config-drift`: an interface that works, but is named otherwise, slower, or short of a bond member.

use std::collections::BTreeMap;

use netcheck_proto::inventory::InterfaceKind;

use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::statistics::commonest;
use crate::model::thresholds::are_odd;
use crate::model::{HostId, Kind, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording, speed};

/// The nodes of each name but the usual one.
#[derive(Debug)]
struct Renamed(BTreeMap<String, Vec<HostId>>);

#[derive(Debug)]
struct Slower {
    slowest: u32,
    usual: u32,
}

#[derive(Debug)]
struct DeadMember {
    bond: String,
    member: String,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let bonds = degraded_bonds(evidence);
    // These have said why the link is slower.
    let reasons =
        || bonds.iter().chain(causes.0.iter().filter(|cause| cause.kind == Kind::RdmaPort));
    let is_explained = |host: HostId| reasons().any(|cause| cause.hosts.contains(&host));
    let mut found: Vec<_> =
        evidence.fabrics.iter().filter_map(|fabric| slower(fabric, is_explained)).collect();
    found.extend(evidence.fabrics.iter().filter_map(renamed));
    found.extend(bonds);
    found
}

fn renamed(fabric: &Fabric) -> Option<Cause> {
    let usual = &fabric.network.interface;
    let odd = grouped(
        fabric
            .network
            .ends
            .iter()
            .filter(|end| end.interface != *usual)
            .map(|end| (end.interface.clone(), end.host)),
    );
    let hosts: Vec<HostId> = odd.values().flatten().copied().collect();
    hosts.first()?;
    // Several generations of hardware have several names, and their site knows it.
    let severity = if are_odd(hosts.len(), fabric.network.ends.len()) {
        Severity::Warn
    } else {
        Severity::Info
    };
    Some(Cause::of_hosts(Renamed(odd), Kind::ConfigDrift, severity, hosts).on([fabric.net]))
}

fn slower(fabric: &Fabric, is_explained: impl Fn(HostId) -> bool) -> Option<Cause> {
    let live = fabric.network.hosts().filter_map(|host| {
        Some((host, fabric.interface(host).filter(|it| it.is_live())?.speed_mbit?))
    });
    let speeds: Vec<(HostId, u32)> = live.collect();
    let (usual, _) = commonest(speeds.iter().map(|(_, speed)| *speed))?;
    let (hosts, slow): (Vec<HostId>, Vec<u32>) = speeds
        .iter()
        .copied()
        .filter(|(host, speed)| *speed < usual && !is_explained(*host))
        .unzip();
    let slowest = slow.into_iter().min()?;
    let severity = if are_odd(hosts.len(), speeds.len()) { Severity::Warn } else { Severity::Info };
    Some(
        Cause::of_hosts(Slower { slowest, usual }, Kind::ConfigDrift, severity, hosts)
            .on([fabric.net]),
    )
}

fn degraded_bonds(evidence: &Evidence) -> Vec<Cause> {
    let mut dead_members = Vec::new();
    for (host, agent) in evidence.record.agents() {
        for member in agent.inventory.interfaces.iter().filter(|it| !it.is_live()) {
            let bond = member.master.and_then(|index| agent.inventory.interface(index));
            let Some(bond) = bond.filter(|bond| bond.kind == InterfaceKind::Bond && bond.is_live())
            else {
                continue;
            };
            let rides_on_it = |fabric: &&Fabric| {
                fabric
                    .interface(host)
                    .is_some_and(|it| it.index == bond.index || it.lower == Some(bond.index))
            };
            let net = evidence.fabrics.iter().find(rides_on_it).map(|fabric| fabric.net);
            dead_members.push(((&bond.name, &member.name, net), host));
        }
    }
    let cause = |((bond, member, net), hosts): ((&String, &String, Option<usize>), Vec<HostId>)| {
        let fault = DeadMember { bond: bond.clone(), member: member.clone() };
        Cause::of_hosts(fault, Kind::ConfigDrift, Severity::Warn, hosts).on(net)
    };
    grouped(dead_members).into_iter().map(cause).collect()
}

impl Fault for Renamed {
    fn scope(&self) -> Scope {
        Scope::Interfaces
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let usual = &cause.fabric(evidence).network.interface;
        let parts = self
            .0
            .iter()
            .map(|(name, hosts)| format!("{name} on {}", names(evidence.record, hosts)));
        let advice = "Rename it with a systemd .link file, or have MPI, UCX and \
 NCCL choose by subnet and not by name";
        Wording::new(
            format!("The interface that other nodes call {usual} is {}", words::list(parts)),
            advice,
        )
    }
}

impl Fault for Slower {
    fn scope(&self) -> Scope {
        Scope::Interfaces
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} runs at {} on {}, against {} on the other nodes",
            cause.fabric(evidence).label,
            speed(self.slowest),
            names(evidence.record, &cause.hosts),
            speed(self.usual)
        );
        let advice = "The link may have negotiated down: reseat or replace its \
 cable, and compare `ethtool` with a good node";
        Wording::new(summary, advice)
            .with("speed_mbit", self.slowest)
            .with("usual_speed_mbit", self.usual)
    }
}

impl Fault for DeadMember {
    fn subject(&self) -> &str {
        &self.member
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, Self { bond, member }) = (names(evidence.record, &cause.hosts), self);
        Wording::new(
            format!("On {nodes}, {bond} runs without its member {member}, which has no link"),
            format!(
                "Check the cable and switch port of {member}; /proc/net/bonding/{bond} shows its state"
            ),
        )
    }
}
