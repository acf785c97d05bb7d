//! `rdma-port`: a port that is down, slower than its peers, in another partition, or counting errors.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_proto::inventory::RdmaPort;

use super::{are_few, are_odd, grouped};
use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::networks::commonest;
use crate::record::{Agent, HostId};
use crate::words::{self, speed};

/// The bit of a partition key that makes a port a full member. Two limited members cannot talk.
const FULL_MEMBER: u16 = 0x8000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fault<'a> {
    Inactive { state: &'a str, physical: &'a str },
    Partition { own: BTreeSet<u16>, usual: BTreeSet<u16>, is_apart: bool },
    Slower { own: u32, usual: u32 },
    Errors(Vec<&'a str>),
}

/// What the ports of one name are like on most nodes.
#[derive(Default)]
struct Usual {
    ports: usize,
    active: usize,
    rate_mbit: u32,
    at_that_rate: usize,
    partitions: BTreeSet<u16>,
}

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let record = case.record;
    let mut by_label = BTreeMap::<String, Vec<&RdmaPort>>::new();
    for port in record.agents().flat_map(|(_, agent)| &agent.inventory.rdma_ports) {
        by_label.entry(port.label()).or_default().push(port);
    }
    let usual: BTreeMap<&String, Usual> =
        by_label.iter().map(|(label, ports)| (label, Usual::of(ports))).collect();
    let active =
        |agent: &Agent| agent.inventory.rdma_ports.iter().filter(|port| port.is_active()).count();
    let most_active = commonest(record.agents().map(|(_, agent)| std::cmp::Reverse(active(agent))))
        .map_or(0, |(count, _)| count.0);

    let mut faults = Vec::new();
    for (host, agent) in record.agents() {
        for port in &agent.inventory.rdma_ports {
            let fault = fault(agent, port, &usual[&port.label()], active(agent) < most_active);
            faults.extend(fault.map(|fault| ((fault, port.label(), &port.interfaces), host)));
        }
    }
    let faulty: BTreeSet<HostId> = faults.iter().map(|(_, host)| *host).collect();
    let mut causes: Vec<_> = grouped(faults)
        .into_iter()
        .map(|((fault, label, interfaces), hosts)| cause(case, &fault, &label, interfaces, hosts))
        .collect();
    let short = record
        .agents()
        .filter(|(host, agent)| active(agent) < most_active && !faulty.contains(host));
    causes.extend(missing_ports(case, short.map(|(host, _)| host).collect(), most_active));
    causes
}

impl Usual {
    fn of(ports: &[&RdmaPort]) -> Self {
        let active = || ports.iter().filter(|port| port.is_active());
        let (rate_mbit, at_that_rate) =
            commonest(active().map(|port| port.rate_mbit)).unwrap_or_default();
        let partitions = commonest(active().map(|port| partitions(port)))
            .filter(|(_, count)| 2 * count > active().count());
        Self {
            ports: ports.len(),
            active: active().count(),
            rate_mbit,
            at_that_rate,
            partitions: partitions.unwrap_or_default().0,
        }
    }
}

fn partitions(port: &RdmaPort) -> BTreeSet<u16> {
    port.partitions.iter().copied().collect()
}

fn fault<'a>(
    agent: &'a Agent,
    port: &'a RdmaPort,
    usual: &Usual,
    has_too_few: bool,
) -> Option<Fault<'a>> {
    if !port.is_active() {
        // A spare port with no cable is no fault, on one node or on all.
        let has_address = agent
            .inventory
            .interfaces
            .iter()
            .any(|it| port.interfaces.contains(&it.name) && it.up && !it.addresses.is_empty());
        let awaits_manager = port.physical_state == "LinkUp"
            && usual.active == 0
            && !agent.inventory.rdma_ports.iter().any(RdmaPort::is_active);
        let is_needed =
            has_address || awaits_manager || has_too_few && 2 * usual.active >= usual.ports;
        return is_needed
            .then_some(Fault::Inactive { state: &port.state, physical: &port.physical_state });
    }
    let own = partitions(port);
    let can_talk = |key: &u16| {
        own.iter().any(|other| {
            other | FULL_MEMBER == key | FULL_MEMBER && (other | key) & FULL_MEMBER != 0
        })
    };
    if usual.partitions.iter().any(|key| key & FULL_MEMBER != 0 && !can_talk(key)) {
        let is_apart = !usual.partitions.iter().any(can_talk);
        return Some(Fault::Partition { own, usual: usual.partitions.clone(), is_apart });
    }
    if port.rate_mbit < usual.rate_mbit && are_odd(usual.active - usual.at_that_rate, usual.active)
    {
        return Some(Fault::Slower { own: port.rate_mbit, usual: usual.rate_mbit });
    }
    let after = agent.rdma_after.iter().find(|after| after.label() == port.label())?;
    let rose = |(name, now): &&(String, u64)| {
        port.errors.iter().any(|(same, before)| same == name && now > before)
    };
    let risen: Vec<&str> =
        after.errors.iter().filter(rose).map(|(name, _)| name.as_str()).collect();
    (!risen.is_empty()).then_some(Fault::Errors(risen))
}

fn cause(
    case: &Case,
    fault: &Fault,
    label: &str,
    interfaces: &[String],
    hosts: Vec<HostId>,
) -> Cause {
    let keys = |keys: &BTreeSet<u16>| {
        if keys.is_empty() {
            "none".into()
        } else {
            words::list(keys.iter().map(|key| format!("{key:#06x}")))
        }
    };
    let (severity, state, advice) = match fault {
        Fault::Inactive { state, physical: "LinkUp" } => (
            Severity::Fail,
            format!("has a link but is {state}: no subnet manager has set it up"),
            "Check that the subnet manager runs (`sminfo`), and read its log",
        ),
        Fault::Inactive { state, physical } => (
            Severity::Fail,
            format!("is {state} ({physical})"),
            "Check its cable and switch port; `ibstat` shows the state",
        ),
        Fault::Partition { own, usual, is_apart } => (
            if *is_apart { Severity::Fail } else { Severity::Warn },
            format!("has the partition keys {}, where its peers have {}", keys(own), keys(usual)),
            "Add its GUID to the partition in the subnet manager's partitions.conf",
        ),
        Fault::Slower { own, usual } => (
            Severity::Warn,
            format!("runs at {}, against {} on its peers", speed(*own), speed(*usual)),
            "The link came up narrow or slow: reseat or replace its cable",
        ),
        Fault::Errors(counters) => (
            Severity::Warn,
            format!("counted errors during the check: {}", words::list(counters)),
            "Watch them with `perfquery`; if they keep rising, replace the cable",
        ),
    };
    let summary =
        format!("The RDMA port {label} on {} {state}", names(case.record, hosts.iter().copied()));
    let finding = Finding::new(Kind::RdmaPort, severity, summary, advice).with("port", label);
    // A node whose port is down may have lost the address, and with it its place in the network.
    let on_port = case
        .views
        .iter()
        .filter(|view| interfaces.iter().any(|name| name == view.interface_of(hosts[0])));
    let nets: Vec<_> = on_port.map(|view| view.net).collect();
    let drain = are_few(hosts.len(), case.record.agents().count());
    let cause = Cause { nets: nets.clone(), ..Cause::of_hosts(finding, hosts).draining(drain) };
    cause.claiming(nets.into_iter().filter(|_| severity == Severity::Fail))
}

/// An adapter that fell off the bus leaves no port to be down.
fn missing_ports(case: &Case, mut hosts: Vec<HostId>, usual: usize) -> Option<Cause> {
    let is_odd = are_odd(hosts.len(), case.record.agents().count());
    // Where an IP interface went with it, the rule for those speaks.
    hosts.retain(|host| case.views.iter().all(|view| view.end(*host).is_some()));
    hosts.first().filter(|_| is_odd)?;
    let summary = format!(
        "Fewer RDMA ports are active on {} than the {usual} on the other nodes",
        names(case.record, hosts.iter().copied())
    );
    let advice = "See whether every adapter is there (`ibstat`, `lspci`) and its driver loaded";
    Some(Cause::of_hosts(Finding::new(Kind::RdmaPort, Severity::Warn, summary, advice), hosts))
}
