//! `config-drift`, as `info`: one finding for everything unusual that is taken to be intended.

use std::collections::BTreeSet;

use netcheck_core::faults::{Exception, Intended};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{HardwareClass, HostId, Kind, LeftOut, NetId, Severity, Why, grouped};

use crate::probes::broadcasts::bursts::with_static_entries;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let is_news = |it: &&LeftOut| matches!(it.why, Why::Tunnel | Why::Bmc | Why::Internal);
    let interfaces = evidence.record.left_out.iter().filter(is_news);
    let mut exceptions: Vec<_> = interfaces
        .map(|it| (Exception::Interface(it.interface.clone(), it.why), it.hosts.clone()))
        .collect();
    let faulty = causes.0.iter().filter(|it| {
        matches!(it.kind, Kind::RdmaPort | Kind::ConfigDrift) && it.severity > Severity::Info
    });
    let faulty: BTreeSet<&HostId> = faulty.flat_map(|it| &it.hosts).collect();
    let sound = evidence
        .classes
        .groups
        .iter()
        .filter(|class| !class.hosts.iter().all(|host| faulty.contains(host)));
    let lacks =
        sound.flat_map(|class| lacks(evidence, class).into_iter().map(|lack| (lack, &class.hosts)));
    let mut by_lack = std::collections::BTreeMap::<Exception, Vec<HostId>>::new();
    lacks.for_each(|(lack, hosts)| by_lack.entry(lack).or_default().extend(hosts));
    exceptions.extend(by_lack);
    let exempt = evidence.fabrics.iter().flat_map(|it| {
        with_static_entries(it).into_iter().map(|host| (Exception::StaticNeighbours(it.net), host))
    });
    exceptions.extend(grouped(exempt));
    let cause = (!exceptions.is_empty())
        .then(|| Observed::of_hosts(Intended(exceptions), Kind::ConfigDrift, Severity::Info, []));
    cause.into_iter().collect()
}

fn lacks(evidence: &Evidence, class: &HardwareClass) -> Vec<Exception> {
    let record = evidence.record;
    let absent =
        evidence.fabrics.iter().filter(|it| class.hosts.iter().all(|host| it.end(*host).is_none()));
    let nets: Vec<NetId> = absent.map(|it| it.net).collect();
    let mut spare: Vec<String> = record
        .rdma_ports(class.hosts[0])
        .filter(|it| !it.is_active())
        .map(|it| it.label())
        .collect();
    spare.retain(|label| {
        class
            .hosts
            .iter()
            .flat_map(|host| record.active_rdma_ports(*host))
            .all(|it| it.label() != *label)
    });
    let lacks = [
        (!nets.is_empty()).then_some(Exception::Networks(nets)),
        (!spare.is_empty()).then_some(Exception::SparePorts(spare)),
    ];
    lacks.into_iter().flatten().collect()
}
