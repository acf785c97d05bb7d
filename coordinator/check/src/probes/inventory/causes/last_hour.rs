//! `flapping`: a link that works now, but that its agent has seen drop or count
//! errors in the last hour. What the rest of the day adds is only `info`.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::UnstableLink;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::thresholds::{DROPS_AN_HOUR, ERRORS_AN_HOUR, SYMBOL_ERRORS_AN_HOUR};
use netcheck_core::model::{Agent, HostId, Kind, NetId, Severity};
use netcheck_proto::inventory::PortEvents;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let mut by_port = BTreeMap::<_, (Vec<HostId>, &PortEvents)>::new();
    for (host, agent) in evidence.record.agents() {
        let mut port_events: Vec<_> = agent
            .inventory
            .last_hour
            .iter()
            .filter(|it| it.count.max(it.in_a_day) >= too_many(it))
            .collect();
        // Report drops first: a link that drops also counts errors, on its interface and RDMA port.
        port_events.sort_by_key(|it| (it.count < too_many(it), it.counter.is_some()));
        let mut cables = BTreeSet::new();
        for it in port_events {
            let Some(net) = network_of(evidence, host, agent, &it.port) else { continue };
            let says_more = |cause: &Cause| {
                matches!(
                    cause.kind,
                    Kind::Flapping | Kind::Unreachable | Kind::RdmaPort | Kind::Loss
                ) && cause.severity > Severity::Info
                    && net.is_none_or(|net| cause.nets.contains(&net))
                    && cause.hosts.contains(&host)
            };
            if cables.insert(net.ok_or(&it.port)) && !causes.0.iter().any(says_more) {
                let severity =
                    if it.count >= too_many(it) { Severity::Warn } else { Severity::Info };
                let (hosts, worst) = by_port
                    .entry((&it.port, &it.counter, net, severity))
                    .or_insert((Vec::new(), it));
                hosts.push(host);
                *worst = std::cmp::max_by_key(*worst, it, |it| (it.count, it.in_a_day));
            }
        }
    }
    let cause = |((_, _, net, severity), (hosts, worst)): (
        (_, _, Option<NetId>, _),
        (Vec<HostId>, &PortEvents),
    )| {
        Observed::of_hosts(UnstableLink(worst.clone()), Kind::Flapping, severity, hosts).on(net)
    };
    by_port.into_iter().map(cause).collect()
}

fn too_many(port_events: &PortEvents) -> u64 {
    match port_events.counter.as_deref() {
        None | Some("link_downed") => DROPS_AN_HOUR,
        Some("symbol_error") => SYMBOL_ERRORS_AN_HOUR,
        Some(_) => ERRORS_AN_HOUR,
    }
}

/// `None` for a port that carries nothing, and `Some(None)` for an RDMA port on no IP network.
fn network_of(
    evidence: &Evidence,
    host: HostId,
    agent: &Agent,
    port: &str,
) -> Option<Option<NetId>> {
    let rdma = evidence.record.active_rdma_ports(host).find(|it| it.label() == port);
    let is_it = |name: &String| name == port || rdma.is_some_and(|it| it.interfaces.contains(name));
    let carrying = evidence.fabrics.iter().find(|fabric| {
        let Some(cable) = fabric.interface(host).map(|it| agent.port_of(it)) else { return false };
        let uplinks = cable.uplinks.iter().filter_map(|index| agent.inventory.interface(*index));
        [cable].into_iter().chain(agent.members_of(cable)).chain(uplinks).any(|it| is_it(&it.name))
    });
    carrying.map(|fabric| Some(fabric.net)).or(rdma.map(|_| None))
}
