//! `config-drift`: a node lacks a network that more than three quarters of the nodes have.

use std::collections::BTreeMap;

use super::changes::unchanged_on;
use crate::infer::blame::Rival;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::{Agent, HostId, Kind, NetId, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{Wording, agree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    Hardware,
    Link,
    Address,
    /// The interface has an address, but in no subnet that another node shares.
    RightAddress,
    /// The interface serves another network.
    ExtraAddress,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    // Nodes that could not be asked may be the very ones that were built without it.
    let nodes = evidence
        .record
        .nodes()
        .filter(|(_, host)| host.agent.is_some() || host.is_unknown())
        .count();
    let mut lacks = BTreeMap::<HostId, Vec<(NetId, Lack)>>::new();
    for fabric in evidence.fabrics.iter().filter(|fabric| 4 * fabric.network.ends.len() > 3 * nodes)
    {
        let lacking = evidence
            .record
            .agents()
            .filter(|(host, _)| fabric.end(*host).is_none() && !causes.troubles(fabric, *host));
        for (host, agent) in lacking {
            lacks.entry(host).or_default().push((fabric.net, lack(evidence, fabric, host, agent)));
        }
    }
    let groups = grouped(lacks.into_iter().map(|(host, lacks)| (lacks, host)));
    groups.into_iter().map(|(lacks, hosts)| cause(evidence, &lacks, hosts)).collect()
}

fn lack(evidence: &Evidence, fabric: &Fabric, host: HostId, agent: &Agent) -> Lack {
    let Some(interface) =
        agent.inventory.interfaces.iter().find(|it| it.name == fabric.network.interface)
    else {
        return Lack::Hardware;
    };
    match interface {
        _ if evidence
            .fabrics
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

fn cause(evidence: &Evidence, lacks: &[(NetId, Lack)], hosts: Vec<HostId>) -> Cause {
    // A node without several whole adapters is more likely another model than broken.
    let is_another_model = lacks.iter().filter(|(_, lack)| *lack == Lack::Hardware).count() > 1;
    let is_harmless = is_another_model || lacks.iter().all(|(_, lack)| *lack == Lack::ExtraAddress);
    let severity = if is_harmless { Severity::Warn } else { Severity::Fail };
    let nets = lacks.iter().map(|(net, _)| *net);
    let seen = unchanged_on(&evidence.fabrics[lacks[0].0], &hosts);
    let rival = Rival::site_setup(hosts.len(), evidence.record.agents().count());
    Cause::of_hosts(lacks[0].1, Kind::ConfigDrift, severity, hosts)
        .on(nets.clone())
        .claiming(nets)
        .during(seen)
        .against([rival])
}

impl Fault for Lack {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, hosts) = (cause.fabric(evidence), &cause.hosts);
        let (interface, id) = (&fabric.network.interface, &fabric.network.id);
        let (what, advice) = match self {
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
            names(evidence.record, hosts),
            agree(hosts.len(), "has", "have"),
            fabric.network.ends.len()
        );
        Wording::new(summary, advice)
    }
}
