//! `config-drift`: a wrong netmask, or a route that the other nodes have.

use std::collections::BTreeMap;

use super::{are_few, grouped};
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity, slurm_network};
use crate::networks::routes;
use crate::record::{End, HostId};
use crate::words::agree;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let of_view = |view| {
        let unrouted = unrouted(view);
        let mut causes = netmasks(view, &unrouted);
        causes.extend(missing_routes(view, &unrouted));
        causes
    };
    case.views.iter().flat_map(of_view).collect()
}

/// Nodes that have no route to a peer that they could not reach, each with one such peer.
fn unrouted<'a>(view: &View<'a>) -> BTreeMap<HostId, &'a End> {
    let silent = view.pairs.iter().filter(|(_, pair)| pair.is_silent());
    let both_ways = silent.flat_map(|(&(a, b), _)| [(a, b), (b, a)]);
    let lacks_route = |(host, peer): (HostId, HostId)| {
        let (interface, peer) = (view.interface(host)?, view.end(peer)?);
        (interface.is_live() && !routes(interface, peer.address.addr())).then_some((host, peer))
    };
    // The controller is in no pair, but a netmask that leaves it out cuts the node off from Slurm.
    let carries_slurm = slurm_network::current(view.record) == Some(view.net);
    let controller = view.network.controller.iter().filter(|_| carries_slurm);
    let masked = view.network.ends.iter().filter(|end| has_wrong_netmask(end));
    let to_controller =
        masked.flat_map(|end| controller.clone().map(|controller| (end.host, controller.host)));
    to_controller.chain(both_ways).filter_map(lacks_route).collect()
}

fn has_wrong_netmask(end: &End) -> bool {
    end.address.prefix_len() != end.subnet.prefix_len()
}

fn netmasks(view: &View, unrouted: &BTreeMap<HostId, &End>) -> Vec<Cause> {
    let wrong = view.network.ends.iter().filter(|end| has_wrong_netmask(end));
    let groups = grouped(wrong.map(|end| {
        (
            (end.address.prefix_len(), end.subnet.prefix_len(), unrouted.contains_key(&end.host)),
            end.host,
        )
    }));
    let cause = |((own, usual, is_cut), hosts): ((u8, u8, bool), Vec<HostId>)| {
        let summary = format!(
            "{} {} the netmask /{own} on {} where the other nodes have /{usual}{}",
            names(view.record, hosts.iter().copied()),
            agree(hosts.len(), "has", "have"),
            view.label,
            if is_cut { ", and so no route to peers outside it" } else { "" }
        );
        let advice = format!(
            "Correct the prefix to /{usual} in the configuration of {}",
            view.interface_of(hosts[0])
        );
        let severity = if is_cut { Severity::Fail } else { Severity::Warn };
        let finding = Finding::new(Kind::ConfigDrift, severity, summary, advice)
            .with("prefix", own)
            .with("usual_prefix", usual);
        let drain = are_few(hosts.len(), view.network.ends.len());
        Cause::of_hosts(finding, hosts)
            .on(view.net)
            .claiming(is_cut.then_some(view.net))
            .draining(drain)
    };
    groups.into_iter().map(cause).collect()
}

fn missing_routes(view: &View, unrouted: &BTreeMap<HostId, &End>) -> Option<Cause> {
    let lacking = unrouted
        .iter()
        .filter(|(host, _)| view.end(**host).is_some_and(|end| !has_wrong_netmask(end)));
    let (hosts, peers): (Vec<HostId>, Vec<&End>) =
        lacking.map(|(host, peer)| (*host, *peer)).unzip();
    let (subnet, drain) = (peers.first()?.subnet, are_few(hosts.len(), view.network.ends.len()));
    let summary = format!(
        "{} {} no route to {subnet} through {}",
        names(view.record, hosts.iter().copied()),
        agree(hosts.len(), "has", "have"),
        view.interface_of(hosts[0])
    );
    let advice = "Compare `ip route` there with a working node, and restore the missing route";
    let finding = Finding::new(Kind::ConfigDrift, Severity::Fail, summary, advice)
        .with("no_route_to", subnet);
    Some(Cause::of_hosts(finding, hosts).on(view.net).claiming([view.net]).draining(drain))
}
