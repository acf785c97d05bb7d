//! A card whose PCIe link or firmware differs from the same card's in other nodes of its class:
//! `rdma-port`, or `config-drift` for a card without RDMA.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{AdapterMismatch, Difference};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::AGREEING_NODES;
use netcheck_core::model::{HardwareClass, HostId, Kind, PortPlaces, Record, Severity, grouped};
use netcheck_proto::inventory::{Adapter, Pcie};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let mut odd = BTreeMap::<(Kind, Difference, HostId), Vec<String>>::new();
    for class in &evidence.classes.groups {
        let places = PortPlaces::of(evidence.record, &class.hosts);
        let mut same = BTreeMap::<_, Vec<(HostId, &Adapter)>>::new();
        let mut names = BTreeMap::new();
        for &host in &class.hosts {
            for ((kind, place), (name, adapter)) in cards_in_use(evidence.record, &places, host) {
                names.insert((host, place.clone()), name);
                same.entry((kind, place, &adapter.model)).or_default().push((host, adapter));
            }
        }
        for ((kind, place, _), cards) in same {
            for (host, difference) in differences(class, &cards) {
                odd.entry((kind, difference, host))
                    .or_default()
                    .push(names[&(host, place.clone())].into());
            }
        }
    }
    let odd = grouped(
        odd.into_iter().map(|((kind, difference, host), cards)| ((kind, difference, cards), host)),
    );
    let cause = |((kind, difference, cards), hosts): (_, Vec<HostId>)| {
        Observed::of_hosts(AdapterMismatch { cards, difference }, kind, Severity::Warn, hosts)
    };
    odd.into_iter().map(cause).collect()
}

/// Each card's own name, by the name that its place has on most nodes.
fn cards_in_use<'a>(
    record: &'a Record,
    places: &PortPlaces,
    host: HostId,
) -> BTreeMap<(Kind, String), (&'a str, &'a Adapter)> {
    let rdma = record.active_adapters(host).map(|it| {
        let place = places.label(host, it).replacen(&format!(":{}", it.port), "", 1);
        ((Kind::RdmaPort, place), (it.device.as_str(), &it.adapter))
    });
    let on_rdma: BTreeSet<&String> =
        record.all_rdma_ports(host).flat_map(|it| &it.interfaces).collect();
    let plain = record.hosts[host].agent.iter().flat_map(|agent| {
        let live = agent
            .inventory
            .interfaces
            .iter()
            .filter(|it| it.is_live() && !on_rdma.contains(&it.name));
        live.map(|it| ((Kind::ConfigDrift, it.name.clone()), (it.name.as_str(), &it.adapter)))
    });
    rdma.chain(plain).collect()
}

fn differences(class: &HardwareClass, cards: &[(HostId, &Adapter)]) -> Vec<(HostId, Difference)> {
    let by_capacity =
        |pcie: Pcie| (u64::from(pcie.lanes) * u64::from(pcie.megatransfers.max(1)), pcie);
    let standard =
        class.standard(cards.iter().filter_map(|(_, it)| it.pcie).map(by_capacity).collect());
    let narrower = cards.iter().filter_map(|(host, it)| {
        let (own, (capacity, usual)) = (it.pcie?, standard?);
        (by_capacity(own).0 < capacity).then_some((*host, Difference::Pcie { own, usual }))
    });
    let versions = cards
        .iter()
        .filter(|(_, it)| !it.firmware.is_empty())
        .map(|(host, it)| (*host, &it.firmware));
    let all = versions.clone().count();
    let usual = commonest(versions.clone().map(|(_, version)| std::cmp::Reverse(version)));
    let usual = usual.filter(|(_, count)| {
        *count >= AGREEING_NODES && (class.is_known() || class.are_exceptions(all - count, all))
    });
    let other = versions.filter_map(|(host, own)| {
        let usual = usual?.0.0;
        (own != usual)
            .then(|| (host, Difference::Firmware { own: own.clone(), usual: usual.clone() }))
    });
    narrower.chain(other).collect()
}
