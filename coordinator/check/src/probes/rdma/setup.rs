//! GID and partition indexes that differ.
//! netcheck looks them up, but a job that is given one index for all nodes would fail.

use netcheck_core::faults::RdmaIndex;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::{HostId, Kind, Rail, RailEnd, RdmaAddress, Severity, grouped};
use std::collections::BTreeSet;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let of_rail = |rail| {
        [gid_indexes(evidence, rail), partitions(rail, &evidence.record.rdma.rails)].concat()
    };
    evidence.record.rdma.rails.iter().flat_map(of_rail).collect()
}

fn gid_indexes(evidence: &Evidence, rail: &Rail) -> Vec<Observed> {
    let index = |host: &HostId| match rail.end(*host)?.address {
        RdmaAddress::Roce { gid_index, .. } => Some((gid_index, *host)),
        RdmaAddress::Infiniband { .. } | RdmaAddress::Iwarp { .. } => None,
    };
    let mut odd = Vec::new();
    for class in &evidence.classes.groups {
        let all: Vec<_> = class.hosts.iter().filter_map(index).collect();
        let usual = commonest(all.iter().map(|(index, _)| *index));
        if let Some((usual, _)) =
            usual.filter(|(_, count)| class.are_exceptions(all.len() - count, all.len()))
        {
            odd.extend(
                all.into_iter()
                    .filter(|(own, _)| *own != usual)
                    .map(|(own, host)| ((own, usual), host)),
            );
        }
    }
    let cause = |((own, usual), hosts): (_, Vec<HostId>)| {
        Observed::of_hosts(RdmaIndex::Gid { own, usual }, Kind::ConfigDrift, Severity::Warn, hosts)
            .on([rail.net])
    };
    grouped(odd).into_iter().map(cause).collect()
}

fn partitions(rail: &Rail, all: &[Rail]) -> Vec<Observed> {
    let partition = |end: &RailEnd| match end.address {
        RdmaAddress::Infiniband { partition, partition_index, .. } => {
            Some((partition, partition_index))
        }
        _ => None,
    };
    let used: BTreeSet<_> = all.iter().flat_map(|it| &it.ends).filter_map(partition).collect();
    let elsewhere =
        rail.ends.iter().filter_map(|end| Some((partition(end).filter(|it| it.1 > 0)?, end.host)));
    let cause = |((key, index), hosts): (_, Vec<HostId>)| {
        Observed::of_hosts(
            RdmaIndex::Partition {
                key,
                index,
                is_key_common: used.iter().all(|it| it.0 == key),
                is_index_common: used.iter().all(|it| it.1 == index),
            },
            Kind::RdmaPort,
            Severity::Info,
            hosts,
        )
        .on([rail.net])
    };
    grouped(elsewhere).into_iter().map(cause).collect()
}
