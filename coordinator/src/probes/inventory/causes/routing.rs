//! `config-drift`: a wrong netmask, or a route that the other nodes have.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::changes::unchanged_on;
use crate::infer::blame::Rival;
use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::{Endpoint, HostId, Kind, Severity};
use crate::networks::routes;
use crate::probes::phrases::{grouped, names};
use crate::words::{Wording, agree};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct WrongNetmask {
    own: u8,
    usual: u8,
    /// It leaves out a peer or the controller.
    is_cut: bool,
}

#[derive(Debug)]
struct NoRoute(IpNet);

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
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

fn netmasks(fabric: &Fabric, unrouted: &BTreeMap<HostId, &Endpoint>) -> Vec<Cause> {
    let wrong = fabric.network.ends.iter().filter(|end| has_wrong_netmask(end));
    let groups = grouped(wrong.map(|end| {
        let (own, usual) = (end.address.prefix_len(), end.subnet.prefix_len());
        (WrongNetmask { own, usual, is_cut: unrouted.contains_key(&end.host) }, end.host)
    }));
    groups.into_iter().map(|(fault, hosts)| cause(fabric, fault.is_cut, fault, hosts)).collect()
}

fn cause(fabric: &Fabric, is_cut: bool, fault: impl Fault, hosts: Vec<HostId>) -> Cause {
    let (seen, rival) =
        (unchanged_on(fabric, &hosts), Rival::site_setup(hosts.len(), fabric.network.ends.len()));
    let cause = Cause::of_hosts(
        fault,
        Kind::ConfigDrift,
        if is_cut { Severity::Fail } else { Severity::Warn },
        hosts,
    );
    cause.on([fabric.net]).claiming(is_cut.then_some(fabric.net)).during(seen).against([rival])
}

fn missing_routes(fabric: &Fabric, unrouted: &BTreeMap<HostId, &Endpoint>) -> Option<Cause> {
    let lacking = unrouted
        .iter()
        .filter(|(host, _)| fabric.end(**host).is_some_and(|end| !has_wrong_netmask(end)));
    let (hosts, peers): (Vec<HostId>, Vec<&Endpoint>) =
        lacking.map(|(host, peer)| (*host, *peer)).unzip();
    Some(cause(fabric, true, NoRoute(peers.first()?.subnet), hosts))
}

impl Fault for WrongNetmask {
    fn scope(&self) -> Scope {
        Scope::Network
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, hosts, Self { own, usual, is_cut }) =
            (cause.fabric(evidence), &cause.hosts, self);
        let summary = format!(
            "{} {} the netmask /{own} on {} where the other nodes have /{usual}{}",
            names(fabric.record, hosts),
            agree(hosts.len(), "has", "have"),
            fabric.label,
            if *is_cut { ", and so no route to peers outside it" } else { "" }
        );
        let advice = format!(
            "Correct the prefix to /{usual} in the configuration of {}",
            fabric.interface_of(hosts[0])
        );
        Wording::new(summary, advice).with("prefix", own).with("usual_prefix", usual)
    }
}

impl Fault for NoRoute {
    fn scope(&self) -> Scope {
        Scope::Network
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} {} no route to {} through {}",
            names(evidence.record, &cause.hosts),
            agree(cause.hosts.len(), "has", "have"),
            self.0,
            cause.fabric(evidence).interface_of(cause.hosts[0])
        );
        let advice = "Compare `ip route` there with a working node, and restore the missing route";
        Wording::new(summary, advice).with("no_route_to", self.0)
    }
}
