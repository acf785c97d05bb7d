//! Addresses that work for netcheck, which looks them up, and would fail a job that is given one index for all.

use crate::infer::cause::{Cause, Fault, Scope};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::statistics::commonest;
use crate::model::{HostId, Kind, Rail, RdmaAddress, Record, Severity};
use crate::probes::phrases::{grouped, names};
use crate::words::Wording;

#[derive(Debug)]
enum Index {
    Gid { own: u8, usual: u8 },
    Partition { key: u16, index: u16 },
}

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
    let of_rail = |rail| [gid_indexes(evidence, rail), partitions(rail)].concat();
    evidence.record.rdma.rails.iter().flat_map(of_rail).collect()
}

fn gid_indexes(evidence: &Evidence, rail: &Rail) -> Vec<Cause> {
    let index = |host: &HostId| match rail.end(*host)?.address {
        RdmaAddress::Roce { gid_index, .. } => Some((gid_index, *host)),
        RdmaAddress::Infiniband { .. } => None,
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
        Cause::of_hosts(Index::Gid { own, usual }, Kind::ConfigDrift, Severity::Warn, hosts)
            .on([rail.net])
    };
    grouped(odd).into_iter().map(cause).collect()
}

fn partitions(rail: &Rail) -> Vec<Cause> {
    let elsewhere = rail.ends.iter().filter_map(|end| match end.address {
        RdmaAddress::Infiniband { partition, partition_index: index @ 1.., .. } => {
            Some(((partition, index), end.host))
        }
        _ => None,
    });
    let cause = |((key, index), hosts): (_, Vec<HostId>)| {
        Cause::of_hosts(Index::Partition { key, index }, Kind::RdmaPort, Severity::Info, hosts)
            .on([rail.net])
    };
    grouped(elsewhere).into_iter().map(cause).collect()
}

impl Fault for Index {
    fn scope(&self) -> Scope {
        Scope::Interfaces
    }

    fn could_show_in(&self, record: &Record) -> bool {
        !record.rdma.rails.is_empty()
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, network) =
            (names(evidence.record, &cause.hosts), &cause.fabric(evidence).label);
        match *self {
            Self::Gid { own, usual } => Wording::new(
                format!(
                    "The RoCE v2 address of {nodes} has GID index {own}, against {usual} on like \
                     nodes, on {network}"
                ),
                "A job with a fixed NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX fails there: unset it, \
                 or take the interface down and up",
            )
            .with("gid_index", own)
            .with("usual_gid_index", usual),
            Self::Partition { key, index } => Wording::new(
                format!(
                    "The partition key at index 0 does not join {nodes} to all peers, and \
                     {key:#06x} at index {index} does, on {network}"
                ),
                format!("Jobs need NCCL_IB_PKEY={index} and UCX_IB_PKEY={key:#06x}"),
            )
            .with("partition_key", key)
            .with("partition_index", index),
        }
    }
}
