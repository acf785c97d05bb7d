//! `duplicate-address`: two nodes hold one address, or a stranger answers for a node's.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::DuplicateAddress;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::thresholds::PROXY_ADDRESSES;
use netcheck_core::model::{HostId, Kind, Severity, grouped};
use netcheck_proto::inventory::Mac;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let mut causes = Vec::new();
    for fabric in &evidence.fabrics {
        let failure = |fault: DuplicateAddress, hosts: Vec<HostId>| {
            let cause = Observed::of_hosts(fault, Kind::DuplicateAddress, Severity::Fail, hosts);
            cause.on([fabric.net]).claiming([fabric.net])
        };
        let mut holders =
            grouped(fabric.network.ends.iter().map(|end| (end.address.addr(), end.host)));
        holders.retain(|_, hosts| hosts.len() > 1);
        let reported: BTreeSet<HostId> = holders.values().flatten().copied().collect();
        causes.extend(
            holders
                .into_iter()
                .map(|(address, hosts)| failure(DuplicateAddress::HeldTwice(address), hosts)),
        );
        for (mac, hosts) in strangers(fabric) {
            if hosts.len() >= PROXY_ADDRESSES {
                let fault = DuplicateAddress::Proxy(mac.clone());
                causes.push(
                    Observed::of_hosts(fault, Kind::DuplicateAddress, Severity::Warn, hosts)
                        .on([fabric.net]),
                );
            } else {
                let ends = hosts.difference(&reported).filter_map(|host| fabric.end(*host));
                causes.extend(ends.map(|end| {
                    failure(
                        DuplicateAddress::Squatter(end.address.addr(), mac.clone()),
                        vec![end.host],
                    )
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
