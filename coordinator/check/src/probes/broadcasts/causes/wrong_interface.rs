//! `wrong-interface`: ARP flux, where another NIC of the same node answers for an address.

use std::collections::BTreeMap;

use netcheck_core::faults::ArpFlux;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HostId, Kind, Severity};
use netcheck_proto::inventory::Interface;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let cause = |fabric: &Fabric| {
        let other_interfaces = other_interfaces(fabric);
        let fault = ArpFlux { answered_by: other_interfaces.first_key_value()?.1.name.clone() };
        Some(
            Observed::of_hosts(
                fault,
                Kind::WrongInterface,
                Severity::Warn,
                other_interfaces.into_keys(),
            )
            .on([fabric.net]),
        )
    };
    evidence.fabrics.iter().filter_map(cause).collect()
}

/// For each node, another of its interfaces that answered for its address on this network.
fn other_interfaces<'a>(fabric: &Fabric<'a>) -> BTreeMap<HostId, &'a Interface> {
    let record = fabric.record;
    let replies = record
        .bursts
        .iter()
        .filter(|burst| burst.net == fabric.net)
        .flat_map(|burst| &burst.strangers);
    let cached =
        record.wrong_entries.iter().filter(|entry| entry.net == fabric.net && !entry.permanent);
    let macs =
        replies.map(|(host, mac)| (*host, mac)).chain(cached.map(|entry| (entry.peer, &entry.mac)));
    let others = macs
        .filter_map(|(host, mac)| Some((host, record.hosts[host].interface_with(mac)?)))
        .chain(strays(fabric));
    // Members of one bond or bridge answer for each other by design.
    others.filter(|(host, other)| other.master.is_none() && record.hosts[*host].in_job).collect()
}

/// Probes that arrived on another NIC. This shows flux even if the agents cannot send ARP.
fn strays<'a>(fabric: &Fabric<'a>) -> impl Iterator<Item = (HostId, &'a Interface)> {
    let samples = fabric.record.samples.iter().filter(|sample| sample.net == fabric.net);
    samples.filter_map(|sample| {
        let (index, host) = (sample.strayed_to?, sample.to);
        let other = fabric.record.hosts[host].agent.as_ref()?.inventory.interface(index)?;
        // A router may deliver to any interface, and a VRF or a tunnel is not a second NIC.
        let is_direct = fabric.end(sample.from)?.shares_link(fabric.end(host)?);
        let is_nic = other.kind == fabric.interface(host)?.kind && !other.addresses.is_empty();
        (is_direct && is_nic).then_some((host, other))
    })
}
