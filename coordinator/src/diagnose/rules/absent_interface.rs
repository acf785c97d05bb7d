//! `config-drift`: a node lacks a network that more than three quarters of the nodes have.

use std::collections::BTreeMap;

use super::{are_few, grouped};
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::{Agent, HostId, NetId};
use crate::words::agree;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    Hardware,
    Link,
    Address,
    /// The interface has an address, but in no subnet that another node shares.
    RightAddress,
    /// The interface serves another network.
    ExtraAddress,
}

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    // Nodes that could not be asked may be the very ones that were built without it.
    let nodes =
        case.record.nodes().filter(|(_, host)| host.agent.is_some() || host.is_unknown()).count();
    let mut lacks = BTreeMap::<HostId, Vec<(NetId, Lack)>>::new();
    for view in case.views.iter().filter(|view| 4 * view.network.ends.len() > 3 * nodes) {
        let lacking = case
            .record
            .agents()
            .filter(|(host, _)| view.end(*host).is_none() && !causes.troubles(view, *host));
        for (host, agent) in lacking {
            lacks.entry(host).or_default().push((view.net, lack(case, view, host, agent)));
        }
    }
    let groups = grouped(lacks.into_iter().map(|(host, lacks)| (lacks, host)));
    groups.into_iter().map(|(lacks, hosts)| cause(case, &lacks, hosts)).collect()
}

fn lack(case: &Case, view: &View, host: HostId, agent: &Agent) -> Lack {
    let Some(interface) =
        agent.inventory.interfaces.iter().find(|it| it.name == view.network.interface)
    else {
        return Lack::Hardware;
    };
    match interface {
        _ if case
            .views
            .iter()
            .any(|other| other.end(host).is_some_and(|end| end.index == interface.index)) =>
        {
            Lack::ExtraAddress
        }
        _ if !interface.is_live() => Lack::Link,
        _ if interface.addresses.is_empty() => Lack::Address,
        _ => Lack::RightAddress,
    }
}

fn cause(case: &Case, lacks: &[(NetId, Lack)], hosts: Vec<HostId>) -> Cause {
    let (view, lack) = (&case.views[lacks[0].0], lacks[0].1);
    let (interface, id) = (&view.network.interface, &view.network.id);
    let (what, advice) = match lack {
        Lack::Hardware => (
            format!("no {interface}"),
            "See whether the adapter is there (`lspci`) and its driver loaded (`dmesg`)".into(),
        ),
        Lack::Link => (
            format!("no link and no address on {interface}"),
            format!("Check the cable of {interface}, then bring it up with its address"),
        ),
        Lack::Address => (
            format!("no address on {interface}"),
            format!("Configure {interface}, or see why DHCP gave it nothing"),
        ),
        Lack::RightAddress => (
            format!("an address on {interface} that is outside {id}"),
            format!("Correct the address of {interface}"),
        ),
        Lack::ExtraAddress => (
            format!("no address in {id} on {interface}"),
            format!("Add the address to {interface}, if these nodes need it"),
        ),
    };
    let summary = format!(
        "{} {} {what}, unlike the other {} nodes",
        names(case.record, hosts.iter().copied()),
        agree(hosts.len(), "has", "have"),
        view.network.ends.len()
    );
    // A node without several whole adapters is more likely another model than broken.
    let is_another_model = lacks.iter().filter(|(_, lack)| *lack == Lack::Hardware).count() > 1;
    let is_harmless = is_another_model || lacks.iter().all(|(_, lack)| *lack == Lack::ExtraAddress);
    let finding = Finding::new(
        Kind::ConfigDrift,
        if is_harmless { Severity::Warn } else { Severity::Fail },
        summary,
        advice,
    );
    let drain = are_few(hosts.len(), case.record.agents().count());
    let nets = lacks.iter().map(|(net, _)| *net);
    Cause { nets: nets.clone().collect(), ..Cause::of_hosts(finding, hosts) }
        .claiming(nets)
        .draining(drain)
}
