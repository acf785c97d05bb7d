//! `config-drift`: a wrong netmask, or a missing route that the other nodes have.

use std::collections::BTreeMap;

use netcheck_core::faults::{Fault, NoRoute, WrongNetmask};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Endpoint, HostId, Kind, Severity, grouped};
use netcheck_core::networks::routes;

use super::changes::unchanged_on;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let of_fabric = |fabric: &Fabric| {
        let unrouted = unrouted(fabric, evidence.slurm_net == Some(fabric.net));
        let mut causes = netmasks(fabric, &unrouted);
        causes.extend(missing_routes(fabric, &unrouted));
        causes
    };
    evidence.fabrics.iter().flat_map(of_fabric).collect()
}

/// Nodes that have no route to a peer that they could not reach, each with one such peer.
fn unrouted<'a>(fabric: &Fabric<'a>, carries_slurm: bool) -> BTreeMap<HostId, &'a Endpoint> {
    let silent = fabric.pairs.iter().filter(|(_, pair)| pair.is_silent());
    let both_directions = silent.flat_map(|(&(a, b), _)| [(a, b), (b, a)]);
    let lacks_route = |(host, peer): (HostId, HostId)| {
        let (interface, peer) = (fabric.interface(host)?, fabric.end(peer)?);
        (interface.is_live() && !routes(interface, peer.address.addr())).then_some((host, peer))
    };
    // The controller is in no pair, but a netmask that leaves it out cuts the node off from Slurm.
    let controller = fabric.network.controller.iter().filter(|_| carries_slurm);
    let masked = fabric.network.ends.iter().filter(|end| has_wrong_netmask(end));
    let to_controller =
        masked.flat_map(|end| controller.clone().map(|controller| (end.host, controller.host)));
    to_controller.chain(both_directions).filter_map(lacks_route).collect()
}

fn has_wrong_netmask(end: &Endpoint) -> bool {
    end.address.prefix_len() != end.subnet.prefix_len()
}

fn netmasks(fabric: &Fabric, unrouted: &BTreeMap<HostId, &Endpoint>) -> Vec<Observed> {
    let wrong = fabric.network.ends.iter().filter(|end| has_wrong_netmask(end));
    let groups = grouped(wrong.map(|end| {
        let (own, usual) = (end.address.prefix_len(), end.subnet.prefix_len());
        (WrongNetmask { own, usual, is_cut: unrouted.contains_key(&end.host) }, end.host)
    }));
    groups.into_iter().map(|(fault, hosts)| cause(fabric, fault.is_cut, fault, hosts)).collect()
}

fn cause(fabric: &Fabric, is_cut: bool, fault: impl Into<Fault>, hosts: Vec<HostId>) -> Observed {
    let seen = unchanged_on(fabric, &hosts);
    let cause = Observed::of_hosts(
        fault,
        Kind::ConfigDrift,
        if is_cut { Severity::Fail } else { Severity::Warn },
        hosts,
    );
    cause.on([fabric.net]).claiming(is_cut.then_some(fabric.net)).during(seen)
}

fn missing_routes(fabric: &Fabric, unrouted: &BTreeMap<HostId, &Endpoint>) -> Option<Observed> {
    let lacking = unrouted
        .iter()
        .filter(|(host, _)| fabric.end(**host).is_some_and(|end| !has_wrong_netmask(end)));
    let (hosts, peers): (Vec<HostId>, Vec<&Endpoint>) =
        lacking.map(|(host, peer)| (*host, *peer)).unzip();
    Some(cause(fabric, true, NoRoute(peers.first()?.subnet), hosts))
}
