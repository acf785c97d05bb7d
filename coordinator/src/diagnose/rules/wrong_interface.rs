//! `wrong-interface`: ARP flux, where another NIC of the same node answers for an address.

use std::collections::BTreeMap;

use netcheck_proto::inventory::Interface;

use super::merged;
use crate::diagnose::scene::names;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::HostId;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    merged(case.views.iter().filter_map(cause))
}

fn cause(view: &View) -> Option<Cause> {
    let usurpers = usurpers(view);
    let (first, other) = usurpers.first_key_value()?;
    let summary = format!(
        "On {}, {} answers for the address of {}, so traffic may come in by the wrong port",
        names(view.record, usurpers.keys().copied()),
        other.name,
        view.interface_of(*first)
    );
    let advice = "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 there, and route \
        by source address; or put the interfaces in different VLANs";
    let finding = Finding::new(Kind::WrongInterface, Severity::Warn, summary, advice)
        .with("answered_by", &other.name);
    Some(Cause::of_hosts(finding, usurpers.into_keys()).on(view.net))
}

/// For each node, an interface that stood in for its own on this network.
fn usurpers<'a>(view: &View<'a>) -> BTreeMap<HostId, &'a Interface> {
    let record = view.record;
    let replies = record
        .bursts
        .iter()
        .filter(|burst| burst.net == view.net)
        .flat_map(|burst| &burst.strangers);
    let cached =
        record.wrong_entries.iter().filter(|entry| entry.net == view.net && !entry.permanent);
    let macs =
        replies.map(|(host, mac)| (*host, mac)).chain(cached.map(|entry| (entry.peer, &entry.mac)));
    let others = macs
        .filter_map(|(host, mac)| Some((host, record.hosts[host].interface_with(mac)?)))
        .chain(strays(view));
    // Members of one bond or bridge stand in for each other by design.
    others.filter(|(host, other)| other.master.is_none() && record.hosts[*host].in_job).collect()
}

/// Where probes came in by another NIC, which shows flux to agents that send no ARP of their own.
fn strays<'a>(view: &View<'a>) -> impl Iterator<Item = (HostId, &'a Interface)> {
    let samples = view.record.samples.iter().filter(|sample| sample.net == view.net);
    samples.filter_map(|sample| {
        let (index, host) = (sample.strayed_to?, sample.to);
        let other = view.record.hosts[host].agent.as_ref()?.inventory.interface(index)?;
        // A router may choose any way in, and a VRF or a tunnel is no second NIC.
        let is_direct = view.end(sample.from)?.shares_link(view.end(host)?);
        let is_nic = other.kind == view.interface(host)?.kind && !other.addresses.is_empty();
        (is_direct && is_nic).then_some((host, other))
    })
}
