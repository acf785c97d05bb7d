//! `rdma-port`: a port that is down, counts errors, or differs from its class in set-up or speed.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{BadRdmaPorts, Need, RdmaPortState};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::{AGREEING_NODES, are_odd};
use netcheck_core::model::{Agent, HardwareClass, HostId, Kind, PortPlaces, Record, Severity};
use netcheck_proto::inventory::{Inventory, LinkLayer, RdmaPort};

use super::changes::unchanged;
use crate::probes::rdma::rails::FULL_MEMBER;

/// Where InfiniBand's narrow error counters stop.
const MAXIMA: [(&str, u64); 6] = [
    ("link_downed", 0xff),
    ("link_error_recovery", 0xff),
    ("symbol_error", 0xffff),
    ("port_rcv_errors", 0xffff),
    ("local_link_integrity_errors", 0xf),
    ("excessive_buffer_overrun_errors", 0xf),
];

/// The usual state of the ports in one place, within a hardware class.
struct Usual<'a> {
    ports: usize,
    active: usize,
    layer: Option<LinkLayer>,
    /// The standard rate for each model of card.
    rates: BTreeMap<Option<&'a str>, u32>,
    partitions: BTreeSet<u16>,
}

/// Whether a node has fewer active ports than others of its class.
#[derive(Clone, Copy)]
struct Short {
    of_ports: bool,
    of_infiniband: bool,
}

/// The hosts with one fault, and their ports that have it.
type Affected<'a> = (BTreeSet<HostId>, Vec<&'a RdmaPort>);

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let everywhere =
        by_label(record, record.agents().map(|(host, _)| host), |_, port| port.label());
    let everywhere: BTreeMap<_, _> =
        everywhere.into_iter().map(|(label, ports)| (label, usual_partitions(&ports))).collect();
    let mut faults = BTreeMap::<(RdmaPortState, Vec<String>), Affected>::new();
    for class in evidence.classes.groups.iter().filter(|_| !everywhere.is_empty()) {
        let places = PortPlaces::of(record, &class.hosts);
        let usual = |(label, ports): (String, Vec<_>)| {
            let mut usual = Usual::of(class, &ports);
            // Partitions follow cabling, not hardware, so a tiny class is compared with all nodes.
            if class.hosts.len() <= AGREEING_NODES
                && ports.iter().all(|it: &&RdmaPort| !it.interfaces.is_empty())
            {
                usual.partitions = everywhere.get(&label).cloned().unwrap_or_default();
            }
            (label, usual)
        };
        let usual: BTreeMap<String, Usual> =
            by_label(record, class.hosts.iter().copied(), |host, port| places.label(host, port))
                .into_iter()
                .map(usual)
                .collect();
        let most_active = class.hosts.iter().map(|host| record.active_adapters(*host).count());
        let most_active = usual_count(class, most_active.collect());
        let infiniband = |host: &HostId| {
            record.active_adapters(*host).filter(|it| it.may_be_infiniband()).count()
        };
        let most_infiniband = usual_count(class, class.hosts.iter().map(infiniband).collect());
        for &host in &class.hosts {
            let short = Short {
                of_ports: record.active_adapters(host).count() < most_active,
                of_infiniband: infiniband(&host) < most_infiniband,
            };
            let mut own = BTreeMap::<RdmaPortState, Vec<&RdmaPort>>::new();
            for port in record.rdma_ports(host) {
                if let Some(state) =
                    fault(record, host, port, &usual[&places.label(host, port)], short)
                {
                    own.entry(state).or_default().push(port);
                }
            }
            for (state, ports) in own {
                // A missing subnet manager is one finding, whatever the ports' names.
                let named =
                    ports.iter().filter(|_| !matches!(state, RdmaPortState::NoManager { .. }));
                let affected = faults
                    .entry((state.clone(), named.map(|it| it.label()).collect()))
                    .or_default();
                affected.0.insert(host);
                affected.1.extend(ports);
            }
        }
    }
    faults.into_iter().map(|((state, _), affected)| cause(evidence, state, affected)).collect()
}

fn by_label(
    record: &Record,
    hosts: impl Iterator<Item = HostId>,
    label: impl Fn(HostId, &RdmaPort) -> String,
) -> BTreeMap<String, Vec<&RdmaPort>> {
    let mut by_label = BTreeMap::<String, Vec<&RdmaPort>>::new();
    for (host, port) in hosts.flat_map(|host| record.rdma_ports(host).map(move |port| (host, port)))
    {
        by_label.entry(label(host, port)).or_default().push(port);
    }
    by_label
}

/// How many active ports a node should have. A few with more, such as gateways, set no standard.
fn usual_count(class: &HardwareClass, mut counts: Vec<usize>) -> usize {
    counts.sort_unstable();
    let runs = counts.chunk_by(usize::eq).filter(|run| run.len() >= AGREEING_NODES);
    let usual = match class.is_known() {
        true => runs.filter(|run| !are_odd(run.len(), counts.len())).max_by_key(|run| run[0]),
        false => runs.max_by_key(|run| run.len()),
    };
    usual.map_or(0, |run| run[0])
}

impl<'a> Usual<'a> {
    fn of(class: &HardwareClass, ports: &[&'a RdmaPort]) -> Self {
        let active = || ports.iter().filter(|it| it.is_active());
        let mut rates = BTreeMap::<_, Vec<u32>>::new();
        active().for_each(|it| rates.entry(model(it)).or_default().push(it.rate_mbit));
        let layer = commonest(active().filter_map(|it| it.link_layer));
        Self {
            ports: ports.len(),
            active: active().count(),
            layer: layer
                .filter(|(_, count)| {
                    are_odd(ports.len() - count, ports.len()) && *count >= AGREEING_NODES
                })
                .map(|(layer, _)| layer),
            rates: rates
                .into_iter()
                .filter_map(|(model, rates)| Some((model, class.standard(rates)?)))
                .collect(),
            partitions: usual_partitions(ports),
        }
    }
}

fn model(port: &RdmaPort) -> Option<&str> {
    Some(port.adapter.model.as_str()).filter(|model| !model.is_empty())
}

fn usual_partitions(ports: &[&RdmaPort]) -> BTreeSet<u16> {
    let active = ports.iter().filter(|it| it.is_active() && it.may_be_infiniband());
    let usual = commonest(active.clone().map(|it| partitions(it)));
    usual.filter(|(_, count)| 2 * count > active.count()).unwrap_or_default().0
}

fn partitions(port: &RdmaPort) -> BTreeSet<u16> {
    port.partitions.iter().copied().collect()
}

fn fault(
    record: &Record,
    host: HostId,
    port: &RdmaPort,
    usual: &Usual,
    short: Short,
) -> Option<RdmaPortState> {
    let agent = record.hosts[host].agent.as_ref()?;
    if let Some((own, usual)) = port.link_layer.zip(usual.layer).filter(|(own, usual)| own != usual)
    {
        // An extra card can take the usual card's name, so this is a fault only if one is missing.
        return short.of_infiniband.then_some(RdmaPortState::Layer { own, usual });
    } else if !port.is_active() {
        let has_infiniband = record.active_rdma_ports(host).any(RdmaPort::may_be_infiniband);
        return inactive(agent, port, usual, short.of_ports && !port.is_virtual, has_infiniband);
    }
    let own = partitions(port);
    let can_talk = |key: &u16| {
        own.iter().any(|other| {
            other | FULL_MEMBER == key | FULL_MEMBER && (other | key) & FULL_MEMBER != 0
        })
    };
    if port.may_be_infiniband()
        && usual.partitions.iter().any(|key| key & FULL_MEMBER != 0 && !can_talk(key))
    {
        let is_apart = !usual.partitions.iter().any(can_talk);
        return Some(RdmaPortState::Partition { own, usual: usual.partitions.clone(), is_apart });
    }
    let mut keys =
        record.active_rdma_ports(host).flat_map(|it| &it.partitions).chain(&usual.partitions);
    if !own.is_empty() && keys.all(|key| key & FULL_MEMBER == 0) {
        return Some(RdmaPortState::LimitedMember);
    }
    if let Some(usual) = usual.rates.get(&model(port)).filter(|usual| port.rate_mbit < **usual) {
        return Some(RdmaPortState::Slower { own: port.rate_mbit, usual: *usual });
    }
    let after = agent.rdma_after.iter().find(|after| after.label() == port.label()).unwrap_or(port);
    let rose = |(name, now): &&(String, u64)| {
        port.errors.iter().any(|(same, before)| same == name && now > before)
    };
    let risen: Vec<String> =
        after.errors.iter().filter(rose).map(|(name, _)| name.clone()).collect();
    let stuck = port.errors.iter().filter(|(name, count)| MAXIMA.contains(&(name, *count)));
    let stuck: Vec<String> = stuck.map(|(name, _)| name.clone()).collect();
    (!risen.is_empty())
        .then_some(RdmaPortState::Errors(risen))
        .or((!stuck.is_empty()).then_some(RdmaPortState::Saturated(stuck)))
}

/// A spare port with no cable is no fault, on one node or on all.
fn inactive(
    agent: &Agent,
    port: &RdmaPort,
    usual: &Usual,
    has_too_few: bool,
    has_infiniband: bool,
) -> Option<RdmaPortState> {
    let RdmaPort { state, physical_state, interfaces, .. } = port;
    let mut own = agent.inventory.interfaces.iter().filter(|it| interfaces.contains(&it.name));
    let has_address = own.any(|it| it.up && !it.addresses.is_empty());
    let mut latest = agent.latest_inventory().rdma_ports.iter();
    // If the port has come back, its interface's carrier drop is reported instead.
    if has_address && latest.any(|it| it.label() == port.label() && it.is_active()) {
        return None;
    }
    let awaits_manager = physical_state == "LinkUp" && port.may_be_infiniband();
    let need = match () {
        _ if has_address || awaits_manager && !has_infiniband => Some(Need::Own),
        _ if !has_too_few || usual.active < AGREEING_NODES => None,
        _ if 2 * usual.active >= usual.ports && (port.may_be_infiniband() || !has_infiniband) => {
            Some(Need::Most)
        }
        _ => Some(Need::Some),
    };
    Some(match awaits_manager {
        true => RdmaPortState::NoManager { state: state.clone(), need },
        false => RdmaPortState::Inactive {
            state: state.clone(),
            physical: physical_state.clone(),
            need: need?,
        },
    })
}

fn cause(evidence: &Evidence, state: RdmaPortState, (hosts, ports): Affected) -> Observed {
    let hosts: Vec<HostId> = hosts.into_iter().collect();
    let is_cut = matches!(state.need(), Some(Need::Own | Need::Most));
    let interfaces: BTreeSet<&str> =
        ports.iter().flat_map(|it| &it.interfaces).map(String::as_str).collect();
    let classes = evidence.classes.class(hosts[0]).map_or(&[][..], |class| &class.hosts);
    // A node whose port is down may have lost the address, and with it its place in the network.
    let on_ports = evidence.fabrics.iter().filter(|fabric| {
        let own = fabric.end(hosts[0]).map(|end| end.interface.as_str());
        own.or_else(|| Some(fabric.usual_among(classes)?.0))
            .is_some_and(|name| interfaces.contains(name))
    });
    let nets: Vec<_> = on_ports.map(|fabric| fabric.net).collect();
    let labels: BTreeSet<String> = ports.iter().map(|port| port.label()).collect();
    let states = |_, inventory: &Inventory| {
        let ports = inventory.rdma_ports.iter().filter(|port| labels.contains(&port.label()));
        ports.map(|port| (port.is_active(), partitions(port))).collect::<Vec<_>>()
    };
    let seen = unchanged(evidence.record, &hosts, states);
    let severity = match state {
        _ if is_cut => Severity::Fail,
        RdmaPortState::Saturated(_) => Severity::Info,
        _ => Severity::Warn,
    };
    let fault = BadRdmaPorts { labels: labels.into_iter().collect(), state };
    Observed::of_hosts(fault, Kind::RdmaPort, severity, hosts)
        .on(nets.clone())
        .claiming(nets.into_iter().filter(|_| is_cut))
        .during(seen)
}
