//! `duplicate-address`: two nodes hold one address, or a stranger answers for a node's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netcheck_proto::inventory::Mac;

use crate::infer::blame::{Explanation, Rival};
use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::model::thresholds::PROXY_ADDRESSES;
use crate::model::{HostId, Kind, Record, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::{self, Wording};

#[derive(Debug)]
enum Duplicate {
    HeldTwice(IpAddr),
    Squatter(IpAddr, Mac),
    Proxy(Mac),
}

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
    let mut causes = Vec::new();
    for fabric in &evidence.fabrics {
        // The node may be the victim, so it is not drained.
        let failure = |fault: Duplicate, hosts: Vec<HostId>| {
            let cause = Cause::of_hosts(fault, Kind::DuplicateAddress, Severity::Fail, hosts);
            cause
                .on([fabric.net])
                .claiming([fabric.net])
                .against([Rival::open(Explanation::OtherHost)])
        };
        let mut holders =
            grouped(fabric.network.ends.iter().map(|end| (end.address.addr(), end.host)));
        holders.retain(|_, hosts| hosts.len() > 1);
        let reported: BTreeSet<HostId> = holders.values().flatten().copied().collect();
        causes.extend(
            holders
                .into_iter()
                .map(|(address, hosts)| failure(Duplicate::HeldTwice(address), hosts)),
        );
        for (mac, hosts) in strangers(fabric) {
            if hosts.len() >= PROXY_ADDRESSES {
                let fault = Duplicate::Proxy(mac.clone());
                causes.push(
                    Cause::of_hosts(fault, Kind::DuplicateAddress, Severity::Warn, hosts)
                        .on([fabric.net]),
                );
            } else {
                let ends = hosts.difference(&reported).filter_map(|host| fabric.end(*host));
                causes.extend(ends.map(|end| {
                    failure(Duplicate::Squatter(end.address.addr(), mac.clone()), vec![end.host])
                }));
            }
        }
    }
    causes
}

/// Each foreign MAC, with the nodes whose addresses it answered for.
fn strangers<'a>(fabric: &Fabric<'a>) -> BTreeMap<&'a Mac, BTreeSet<HostId>> {
    let mut strangers = BTreeMap::<_, BTreeSet<_>>::new();
    let bursts = fabric.record.bursts.iter().filter(|burst| burst.net == fabric.net);
    for (host, mac) in bursts.flat_map(|burst| &burst.strangers) {
        if fabric.record.hosts[*host].interface_with(mac).is_none() {
            strangers.entry(mac).or_default().insert(*host);
        }
    }
    strangers
}

fn owner(record: &Record, mac: &Mac) -> String {
    let owner = record.hosts.iter().find_map(|host| Some((host, host.interface_with(mac)?)));
    owner.map_or(format!("a host with the MAC {mac}"), |(host, interface)| {
        format!("{} of {}", interface.name, host.name)
    })
}

impl Fault for Duplicate {
    fn scope(&self) -> Scope {
        Scope::Network
    }

    fn could_show_in(&self, record: &Record) -> bool {
        matches!(self, Self::HeldTwice(_)) || !record.bursts.is_empty()
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, network) = (evidence.record, &cause.fabric(evidence).label);
        let nodes = names(record, &cause.hosts);
        match self {
            Self::HeldTwice(address) => Wording::new(
                format!("{nodes} have the same address, {address}, on {network}"),
                "Give each its own address; /etc/hosts or the provisioning system tells whose it \
                 is",
            )
            .with("address", address),
            Self::Squatter(address, mac) => Wording::new(
                format!(
                    "The address of {nodes} on {network}, {address}, is also claimed by {}",
                    owner(record, mac)
                ),
                format!(
                    "Find {mac} in the switches' MAC tables, and give that host another address"
                ),
            )
            .with("address", address)
            .with("mac", mac),
            Self::Proxy(mac) => Wording::new(
                format!(
                    "On {network}, {} answers ARP for {} besides their owners",
                    owner(record, mac),
                    words::count(cause.hosts.len(), "node")
                ),
                "Turn proxy ARP off there, or correct its netmask: whoever answers last gets the \
                 traffic",
            )
            .with("mac", mac),
        }
    }
}
