//! `rdma-port`: a port that is down, slower than its peers, in another partition, or counting errors.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_proto::inventory::{Inventory, RdmaPort};

use super::changes::unchanged;
use crate::infer::blame::Rival;
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::statistics::commonest;
use crate::model::thresholds::are_odd;
use crate::model::{Agent, HostId, Kind, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording, speed};

/// The bit of a partition key that makes a port a full member. Two limited members cannot talk.
const FULL_MEMBER: u16 = 0x8000;

#[derive(Debug)]
struct BadPort {
    label: String,
    state: State,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Inactive { state: String, physical: String },
    Partition { own: BTreeSet<u16>, usual: BTreeSet<u16>, is_apart: bool },
    Slower { own: u32, usual: u32 },
    Errors(Vec<String>),
}

#[derive(Debug)]
struct MissingPorts {
    usual: usize,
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

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
    let record = evidence.record;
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
        .map(|((fault, label, interfaces), hosts)| {
            cause(evidence, BadPort { label, state: fault }, interfaces, hosts)
        })
        .collect();
    let short = record
        .agents()
        .filter(|(host, agent)| active(agent) < most_active && !faulty.contains(host));
    causes.extend(missing_ports(evidence, short.map(|(host, _)| host).collect(), most_active));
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

fn fault(agent: &Agent, port: &RdmaPort, usual: &Usual, has_too_few: bool) -> Option<State> {
    let latest = agent.latest_inventory().rdma_ports.iter().find(|it| it.label() == port.label());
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
        // Where it has come back, its interface's carrier says so.
        let has_come_back = latest.is_some_and(RdmaPort::is_active) && has_address;
        return (is_needed && !has_come_back).then_some(State::Inactive {
            state: port.state.clone(),
            physical: port.physical_state.clone(),
        });
    }
    let own = partitions(port);
    let can_talk = |key: &u16| {
        own.iter().any(|other| {
            other | FULL_MEMBER == key | FULL_MEMBER && (other | key) & FULL_MEMBER != 0
        })
    };
    if usual.partitions.iter().any(|key| key & FULL_MEMBER != 0 && !can_talk(key)) {
        let is_apart = !usual.partitions.iter().any(can_talk);
        return Some(State::Partition { own, usual: usual.partitions.clone(), is_apart });
    }
    if port.rate_mbit < usual.rate_mbit && are_odd(usual.active - usual.at_that_rate, usual.active)
    {
        return Some(State::Slower { own: port.rate_mbit, usual: usual.rate_mbit });
    }
    let after = agent.rdma_after.iter().find(|after| after.label() == port.label())?;
    let rose = |(name, now): &&(String, u64)| {
        port.errors.iter().any(|(same, before)| same == name && now > before)
    };
    let risen: Vec<String> =
        after.errors.iter().filter(rose).map(|(name, _)| name.clone()).collect();
    (!risen.is_empty()).then_some(State::Errors(risen))
}

fn cause(evidence: &Evidence, fault: BadPort, interfaces: &[String], hosts: Vec<HostId>) -> Cause {
    let is_cut =
        matches!(fault.state, State::Inactive { .. } | State::Partition { is_apart: true, .. });
    // A node whose port is down may have lost the address, and with it its place in the network.
    let on_port = evidence
        .fabrics
        .iter()
        .filter(|fabric| interfaces.iter().any(|name| name == fabric.interface_of(hosts[0])));
    let nets: Vec<_> = on_port.map(|fabric| fabric.net).collect();
    let state = |_, inventory: &Inventory| {
        let port = inventory.rdma_ports.iter().find(|port| port.label() == fault.label)?;
        Some((port.is_active(), partitions(port)))
    };
    let seen = unchanged(evidence.record, &hosts, state);
    let rival = Rival::site_setup(hosts.len(), evidence.record.agents().count());
    let cause = Cause::of_hosts(
        fault,
        Kind::RdmaPort,
        if is_cut { Severity::Fail } else { Severity::Warn },
        hosts,
    );
    cause
        .on(nets.clone())
        .claiming(nets.into_iter().filter(|_| is_cut))
        .during(seen)
        .against([rival])
}

impl Fault for BadPort {
    fn subject(&self) -> &str {
        &self.label
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let keys = |keys: &BTreeSet<u16>| {
            if keys.is_empty() {
                "none".into()
            } else {
                words::list(keys.iter().map(|key| format!("{key:#06x}")))
            }
        };
        let (state, advice) = match &self.state {
            State::Inactive { state, physical } if physical == "LinkUp" => (
                format!("has a link but is {state}: no subnet manager has set it up"),
                "Check that the subnet manager runs (`sminfo`), and read its log",
            ),
            State::Inactive { state, physical } => (
                format!("is {state} ({physical})"),
                "Check its cable and switch port; `ibstat` shows the state",
            ),
            State::Partition { own, usual, .. } => (
                format!(
                    "has the partition keys {}, where its peers have {}",
                    keys(own),
                    keys(usual)
                ),
                "Add its GUID to the partition in the subnet manager's partitions.conf",
            ),
            State::Slower { own, usual } => (
                format!("runs at {}, against {} on its peers", speed(*own), speed(*usual)),
                "The link came up narrow or slow: reseat or replace its cable",
            ),
            State::Errors(counters) => (
                format!("counted errors during the check: {}", words::list(counters)),
                "Watch them with `perfquery`; if they keep rising, replace the cable",
            ),
        };
        let summary = format!(
            "The RDMA port {} on {} {state}",
            self.label,
            names(evidence.record, &cause.hosts)
        );
        Wording::new(summary, advice).with("port", &self.label)
    }
}

/// An adapter that fell off the bus leaves no port to be down.
fn missing_ports(evidence: &Evidence, mut hosts: Vec<HostId>, usual: usize) -> Option<Cause> {
    let is_odd = are_odd(hosts.len(), evidence.record.agents().count());
    // Where an IP interface went with it, the rule for those speaks.
    hosts.retain(|host| evidence.fabrics.iter().all(|fabric| fabric.end(*host).is_some()));
    hosts.first().filter(|_| is_odd)?;
    Some(Cause::of_hosts(MissingPorts { usual }, Kind::RdmaPort, Severity::Warn, hosts))
}

impl Fault for MissingPorts {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let usual = self.usual;
        let summary = format!(
            "Fewer RDMA ports are active on {} than the {usual} on the other nodes",
            names(evidence.record, &cause.hosts)
        );
        let advice = "See whether every adapter is there (`ibstat`, `lspci`) and its driver loaded";
        Wording::new(summary, advice)
    }
}
