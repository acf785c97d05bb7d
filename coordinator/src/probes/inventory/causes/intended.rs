//! `config-drift`, as `info`: all that is unusual and was taken to be intended, said once.

use std::collections::BTreeSet;

use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::{HardwareClass, HostId, Kind, LeftOut, NetId, Severity, Why};
use crate::probes::broadcasts::bursts::with_static_entries;
use crate::probes::phrases::{grouped, labels, names};
use crate::words::{self, Wording};

#[derive(Debug)]
struct Intended(Vec<(Exception, Vec<HostId>)>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exception {
    Interface(String, Why),
    /// Networks that all of some like nodes lack.
    Networks(Vec<NetId>),
    /// RDMA ports that are down on all of them.
    SparePorts(Vec<String>),
    StaticNeighbours(NetId),
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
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
        .then(|| Cause::of_hosts(Intended(exceptions), Kind::ConfigDrift, Severity::Info, []));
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

impl Fault for Intended {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let part = |(exception, hosts): &(Exception, Vec<HostId>)| {
            let what = match exception {
                Exception::Interface(name, why) => format!("{name}, {},", words::why(*why)),
                Exception::Networks(nets) => format!("the lack of {}", labels(evidence, nets)),
                Exception::SparePorts(ports) => format!(
                    "the unused RDMA {} {}",
                    words::agree(ports.len(), "port", "ports"),
                    words::list(ports)
                ),
                Exception::StaticNeighbours(net) => format!(
                    "static neighbours, which need no ARP burst on {},",
                    labels(evidence, &[*net])
                ),
            };
            format!("{what} on {}", names(evidence.record, hosts))
        };
        let parts: Vec<String> = self.0.iter().map(part).collect();
        Wording::new(
            format!("Taken as intended and not checked: {}", words::list(&parts)),
            "`netcheck inventory` shows what netcheck believes, and the config can correct it",
        )
        .with("intended", parts)
    }
}
