//! Joins the subnets of a routed fabric, where each rack or host has its own.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;

use netcheck_proto::inventory::Interface;

use super::addresses::Address;
use super::group::Group;
use crate::model::statistics::commonest;

/// How many networks a subnet is compared with, and how many hosts are sampled on each side.
const CANDIDATES: usize = 256;
const ASKED: usize = 9;

/// How well a subnet fits a network. Earlier fields weigh more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    both_directions: bool,
    prefix_len: u8,
    same_slot: bool,
}

pub fn join<'a>(mut groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
    // In a rack of two with one renamed interface, only the other racks can tell
    // which name is usual.
    let mut uses = BTreeMap::<&str, usize>::new();
    for address in groups.iter().flat_map(|group| group.members.values()) {
        *uses.entry(&address.interface.name).or_default() += 1;
    }
    let name = |group: &mut Group<'a>| {
        let names = group.members.values().map(|address| address.interface.name.as_str());
        let usual = commonest(names.map(|name| (Reverse(uses[name]), name)));
        group.interface = usual.map_or(group.interface, |((_, name), _)| name);
    };
    groups.iter_mut().for_each(name);
    groups.sort_by_key(|group| Reverse(group.members.len()));
    let mut joined = join_across_names(join_by_name(groups));
    joined.iter_mut().for_each(name);
    joined
}

fn join_by_name(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let mut joined = Vec::<Group>::new();
    for group in groups {
        let namesakes =
            joined.iter_mut().take(CANDIDATES).filter(|it| it.interface == group.interface);
        let fits = namesakes.filter_map(|network| Some((Reverse(fit(network, &group)?), network)));
        match fits.min_by_key(|(fit, _)| *fit) {
            Some((_, network)) => network.absorb(group),
            None => joined.push(group),
        }
    }
    joined
}

/// Joins each network, smallest first, to its single best fit. A tie joins nothing:
/// a guess among rails would fail a site that keeps them apart.
fn join_across_names(mut networks: Vec<Group<'_>>) -> Vec<Group<'_>> {
    networks.sort_by_key(|network| Reverse(network.members.len()));
    for last in (0..networks.len()).rev() {
        let own = &networks[last];
        let others = networks
            .iter()
            .zip(0..)
            .take(CANDIDATES)
            .filter(|(it, _)| it.interface != own.interface);
        let mut fits: Vec<_> =
            others.filter_map(|(other, place)| Some((Reverse(fit(other, own)?), place))).collect();
        fits.sort_unstable();
        if let [(best, place), rest @ ..] = &fits[..]
            && rest.first().is_none_or(|(next, _)| next != best)
        {
            let part = networks.remove(last);
            networks[place - usize::from(*place > last)].absorb(part);
        }
    }
    networks
}

fn fit(network: &Group, group: &Group) -> Option<Fit> {
    let same_name = network.interface == group.interface;
    if !network.is_apart_from(group) {
        return None;
    }
    let routes =
        [(network, group), (group, network)].map(|(from, to)| route_between(from, to, same_name));
    let (prefix_len, both_directions) =
        (routes.into_iter().flatten().min()?, !routes.contains(&None));
    let product = |it: &Group| it.members.values().next()?.agent.inventory.product.clone();
    // A default route alone proves nothing, and an interface name means little across models.
    let is_proven = [network, group].into_iter().all(carries_slurm)
        || match same_name {
            true => both_directions || prefix_len > 0 || product(network) == product(group),
            false => both_directions && prefix_len > 0,
        };
    is_proven.then(|| Fit {
        both_directions,
        prefix_len,
        same_slot: network.shares_a_slot_with(group),
    })
}

fn carries_slurm(group: &Group) -> bool {
    let asked = group.members.values().take(ASKED);
    2 * asked.clone().filter(|address| address.is_dialled).count() > asked.count()
}

/// The prefix length of the route that most hosts of `from` have to `to` on their interface.
/// If the interface names differ, no other interface may have a more specific route.
fn route_between(from: &Group, to: &Group, same_name: bool) -> Option<u8> {
    let target = to.members.values().next()?.own.addr();
    let route = |address: &Address| {
        let own = closest_route(address.interface, target)?;
        let mut others = address.agent.inventory.interfaces.iter();
        (same_name || others.all(|other| closest_route(other, target) <= Some(own))).then_some(own)
    };
    let asked = from.members.values().take(ASKED);
    let routes: Vec<u8> = asked.clone().filter_map(route).collect();
    routes.iter().copied().min().filter(|_| 2 * routes.len() > asked.count())
}

fn closest_route(interface: &Interface, target: IpAddr) -> Option<u8> {
    interface
        .routes
        .iter()
        .filter(|route| route.contains(&target))
        .map(|route| route.prefix_len())
        .max()
}
