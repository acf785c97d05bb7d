//! `duplicate-address`: two nodes hold one address, or a stranger answers for a node's.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_proto::inventory::Mac;

use super::grouped;
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::{HostId, Record};
use crate::words;

/// A MAC that answers for this many nodes is a proxy, and holds none of their addresses.
const PROXY: usize = 3;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let mut causes = Vec::new();
    for view in &case.views {
        let shared = held_twice(view);
        let reported: BTreeSet<HostId> =
            shared.iter().flat_map(|cause| cause.hosts.clone()).collect();
        causes.extend(shared);
        for (mac, hosts) in strangers(view) {
            if hosts.len() >= PROXY {
                causes.push(proxy(view, mac, hosts));
            } else {
                causes.extend(
                    hosts.difference(&reported).filter_map(|host| squatter(view, mac, *host)),
                );
            }
        }
    }
    causes
}

fn held_twice(view: &View) -> Vec<Cause> {
    let holders = grouped(view.network.ends.iter().map(|end| (end.address.addr(), end.host)));
    let cause = |(address, hosts): (std::net::IpAddr, Vec<HostId>)| {
        let summary = format!(
            "{} have the same address, {address}, on {}",
            names(view.record, hosts.iter().copied()),
            view.label
        );
        let advice =
            "Give each its own address; /etc/hosts or the provisioning system tells whose it is";
        let finding = Finding::new(Kind::DuplicateAddress, Severity::Fail, summary, advice)
            .with("address", address);
        Cause::of_hosts(finding, hosts).on(view.net).claiming([view.net])
    };
    holders.into_iter().filter(|(_, hosts)| hosts.len() > 1).map(cause).collect()
}

/// Each foreign MAC, with the nodes whose addresses it answered for.
fn strangers<'a>(view: &View<'a>) -> BTreeMap<&'a Mac, BTreeSet<HostId>> {
    let mut strangers = BTreeMap::<_, BTreeSet<_>>::new();
    let bursts = view.record.bursts.iter().filter(|burst| burst.net == view.net);
    for (host, mac) in bursts.flat_map(|burst| &burst.strangers) {
        if view.record.hosts[*host].interface_with(mac).is_none() {
            strangers.entry(mac).or_default().insert(*host);
        }
    }
    strangers
}

fn describe(record: &Record, mac: &Mac) -> String {
    let owner = record.hosts.iter().find_map(|host| Some((host, host.interface_with(mac)?)));
    owner.map_or(format!("a host with the MAC {mac}"), |(host, interface)| {
        format!("{} of {}", interface.name, host.name)
    })
}

/// The node is the victim, so it is not drained.
fn squatter(view: &View, mac: &Mac, host: HostId) -> Option<Cause> {
    let address = view.end(host)?.address.addr();
    let summary = format!(
        "The address of {} on {}, {address}, is also claimed by {}",
        view.record.name(host),
        view.label,
        describe(view.record, mac)
    );
    let advice =
        format!("Find {mac} in the switches' MAC tables, and give that host another address");
    let finding = Finding::new(Kind::DuplicateAddress, Severity::Fail, summary, advice)
        .with("address", address)
        .with("mac", mac);
    Some(Cause::of_hosts(finding, [host]).on(view.net).claiming([view.net]))
}

fn proxy(view: &View, mac: &Mac, hosts: BTreeSet<HostId>) -> Cause {
    let summary = format!(
        "On {}, {} answers ARP for {} besides their owners",
        view.label,
        describe(view.record, mac),
        words::count(hosts.len(), "node")
    );
    let advice =
        "Turn proxy ARP off there, or correct its netmask: whoever answers last gets the traffic";
    let finding =
        Finding::new(Kind::DuplicateAddress, Severity::Warn, summary, advice).with("mac", mac);
    Cause::of_hosts(finding, hosts).on(view.net)
}
