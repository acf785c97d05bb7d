//! `config-drift`: an interface that works, but is named otherwise, slower, or short of a bond member.

use netcheck_proto::inventory::InterfaceKind;

use super::{are_odd, grouped, merged};
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::networks::commonest;
use crate::record::HostId;
use crate::words::{self, speed};

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let bonds = degraded_bonds(case);
    // These have said why the link is slower.
    let reasons =
        || bonds.iter().chain(causes.0.iter().filter(|cause| cause.finding.kind == Kind::RdmaPort));
    let is_explained = |host: HostId| reasons().any(|cause| cause.hosts.contains(&host));
    let mut found = merged(case.views.iter().filter_map(|view| slower(view, is_explained)));
    found.extend(merged(case.views.iter().filter_map(renamed)));
    found.extend(bonds);
    found
}

fn renamed(view: &View) -> Option<Cause> {
    let usual = &view.network.interface;
    let odd = grouped(
        view.network
            .ends
            .iter()
            .filter(|end| end.interface != *usual)
            .map(|end| (&end.interface, end.host)),
    );
    let hosts: Vec<HostId> = odd.values().flatten().copied().collect();
    hosts.first()?;
    let parts = odd
        .iter()
        .map(|(name, hosts)| format!("{name} on {}", names(view.record, hosts.iter().copied())));
    let summary = format!("The interface that other nodes call {usual} is {}", words::list(parts));
    let advice = "Rename it with a systemd .link file, or have MPI, UCX and \
        NCCL choose by subnet and not by name";
    // Several generations of hardware have several names, and their site knows it.
    let severity =
        if are_odd(hosts.len(), view.network.ends.len()) { Severity::Warn } else { Severity::Info };
    Some(
        Cause::of_hosts(Finding::new(Kind::ConfigDrift, severity, summary, advice), hosts)
            .on(view.net),
    )
}

fn slower(view: &View, is_explained: impl Fn(HostId) -> bool) -> Option<Cause> {
    let live = view.network.hosts().filter_map(|host| {
        Some((host, view.interface(host).filter(|it| it.is_live())?.speed_mbit?))
    });
    let speeds: Vec<(HostId, u32)> = live.collect();
    let (usual, _) = commonest(speeds.iter().map(|(_, speed)| *speed))?;
    let (hosts, slow): (Vec<HostId>, Vec<u32>) = speeds
        .iter()
        .copied()
        .filter(|(host, speed)| *speed < usual && !is_explained(*host))
        .unzip();
    let slowest = slow.into_iter().min()?;
    let summary = format!(
        "{} runs at {} on {}, against {} on the other nodes",
        view.label,
        speed(slowest),
        names(view.record, hosts.iter().copied()),
        speed(usual)
    );
    let advice = "The link may have negotiated down: reseat or replace its \
        cable, and compare `ethtool` with a good node";
    let severity = if are_odd(hosts.len(), speeds.len()) { Severity::Warn } else { Severity::Info };
    let finding = Finding::new(Kind::ConfigDrift, severity, summary, advice)
        .with("speed_mbit", slowest)
        .with("usual_speed_mbit", usual);
    Some(Cause::of_hosts(finding, hosts).on(view.net))
}

fn degraded_bonds(case: &Case) -> Vec<Cause> {
    let mut dead_members = Vec::new();
    for (host, agent) in case.record.agents() {
        for member in agent.inventory.interfaces.iter().filter(|it| !it.is_live()) {
            let bond = member.master.and_then(|index| agent.inventory.interface(index));
            let Some(bond) = bond.filter(|bond| bond.kind == InterfaceKind::Bond && bond.is_live())
            else {
                continue;
            };
            let rides_on_it = |view: &&View| {
                view.interface(host)
                    .is_some_and(|it| it.index == bond.index || it.lower == Some(bond.index))
            };
            let net = case.views.iter().find(rides_on_it).map(|view| view.net);
            dead_members.push(((&bond.name, &member.name, net), host));
        }
    }
    let cause = |((bond, member, net), hosts): ((&String, &String, Option<usize>), Vec<HostId>)| {
        let summary = format!(
            "On {}, {bond} runs without its member {member}, which has no link",
            names(case.record, hosts.iter().copied())
        );
        let advice = format!(
            "Check the cable and switch port of {member}; /proc/net/bonding/{bond} shows its state"
        );
        let finding = Finding::new(Kind::ConfigDrift, Severity::Warn, summary, advice);
        Cause { nets: net.into_iter().collect(), ..Cause::of_hosts(finding, hosts) }
    };
    grouped(dead_members).into_iter().map(cause).collect()
}
