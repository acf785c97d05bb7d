//! Splits a subnet into rails where hosts have several interfaces in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;

use super::addresses::Address;
use super::group::Group;
use crate::model::HostId;

/// One group for each subnet or, where two or more hosts have several interfaces
/// in it, for each rail.
pub fn by_subnet(addresses: Vec<Address<'_>>) -> Vec<Group<'_>> {
    let mut subnets = BTreeMap::<IpNet, Vec<Address>>::new();
    for address in addresses {
        subnets.entry(address.subnet).or_default().push(address);
    }
    subnets.into_values().flat_map(rails).collect()
}

fn rails(addresses: Vec<Address<'_>>) -> Vec<Group<'_>> {
    let railed: BTreeSet<HostId> =
        addresses.iter().filter(|it| it.pinned).map(|it| it.host).collect();
    let (mut by_name, mut firsts) = (BTreeMap::<&str, Vec<Address>>::new(), HashMap::new());
    for address in &addresses {
        by_name.entry(&address.interface.name).or_default().push(*address);
        firsts.entry(address.host).or_insert(address.interface.index);
    }
    if railed.len() < 2 || by_name.values().all(|named| named.len() < 2) {
        return Group::new(None, addresses).into_iter().collect();
    }
    let mut named: Vec<Group> =
        by_name.into_values().filter_map(|it| Group::new(None, it)).collect();
    named.sort_by_key(|group| Reverse(group.members.len()));
    // Different models are joined on their first interface, which unsteered traffic uses.
    // Their other rails are not joined, because a site may keep those apart.
    let comes_first = |group: &Group| {
        let first = group.members.values().filter(|it| firsts[&it.host] == it.interface.index);
        2 * first.count() > group.members.len()
    };
    let mut rails = Vec::<Group>::new();
    for group in named {
        let is_stray = group.members.len() < 2;
        let free = rails.iter_mut().filter(|rail| rail.is_apart_from(&group));
        let fits = free.map(|rail| {
            let both_first = comes_first(&group) && comes_first(rail);
            ((both_first, rail.shares_a_slot_with(&group) && is_stray), rail)
        });
        match fits
            .filter(|((both_first, _), _)| *both_first || is_stray)
            .min_by_key(|((first, slot), _)| Reverse((*slot, *first)))
        {
            Some((_, rail)) => rail.absorb(group),
            None if is_stray => {}
            None => rails.push(group),
        }
    }
    rails
}
