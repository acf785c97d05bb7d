//! Words for faults of RDMA traffic.

use netcheck_core::faults::{RdmaIndex, RdmaPath};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::model::{HostId, Rail, grouped};
use netcheck_core::words;
use netcheck_core::words::{names, percent, thousands};

use super::describe::{Describe, Wording};
use super::places::DescribeBlame;

impl Describe for RdmaPath {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, fabric, blame) = (evidence.record, cause.fabric(evidence), &cause.blames[0]);
        let rail = record.rail(fabric.net);
        let (is_roce, is_iwarp) =
            (rail.is_some_and(|it| !it.is_infiniband()), rail.is_some_and(Rail::is_iwarp));
        let traffic = |side: &Side| Blame { side: *side, ..blame.clone() }.traffic(fabric);
        let (what, look_for) = match self {
            Self::Silent(side) => (
                format!("No RDMA traffic gets through {}", traffic(side)),
                if is_roce {
                    "a rule that drops RoCE (UDP port 4791) or its traffic class"
                } else {
                    "a partition or a route that the subnet manager has wrong (`ibtracert`)"
                },
            ),
            Self::Lossy(side, count) => (
                format!(
                    "{} of {} RDMA datagrams {} are lost",
                    percent(count.share()),
                    thousands(count.sent as usize),
                    traffic(side)
                ),
                if is_roce {
                    "drops in this traffic class; `--traffic-class` probes the lossless one"
                } else {
                    "error counters that rise (`perfquery`)"
                },
            ),
            Self::NoWrite { is_corrupt: false } if is_iwarp => (
                format!("RDMA writes over iWARP {} fail", traffic(&Side::Both)),
                "a rule that drops its TCP connections, or an MTU below that of the ports (`rping`)",
            ),
            Self::NoWrite { is_corrupt: false } => (
                format!(
                    "Full-size RDMA writes {} fail, though small datagrams pass,",
                    traffic(&Side::Both)
                ),
                "an MTU below that of the ports (`ibv_devinfo`)",
            ),
            Self::NoWrite { is_corrupt: true } => (
                format!("RDMA writes {} come back changed", traffic(&Side::Both)),
                "a failing adapter, or failing memory",
            ),
        };
        let has_ip = !fabric.pairs.is_empty()
            && blame.pairs.iter().all(|(a, b)| fabric.works(*a) && fabric.works(*b));
        let summary =
            format!("{what} on {}{}", fabric.label, if has_ip { ", where IP works" } else { "" });
        let mut advice = format!("Check {}: look for {look_for}", blame.suspect(fabric));
        if (matches!(self, Self::Silent(_)) || is_iwarp)
            && blame.passing_pairs == 0
            && matches!(blame.part, Part::Network | Part::Switch(_))
        {
            advice += "; if no job uses RDMA there, list its ports in `ignore_rdma_ports`";
        }
        let managers = grouped(
            rail.iter()
                .flat_map(|it| &it.ends)
                .filter(|_| !is_roce)
                .map(|end| (end.manager_lid, end.host)),
        );
        let mut summary = summary;
        if managers.len() > 1 && matches!(self, Self::Silent(_)) {
            let part = |(lid, hosts): (&u16, &Vec<HostId>)| {
                format!("LID {lid} for {}", names(record, hosts))
            };
            summary +=
                &format!(": the subnet manager is {}", words::list(managers.iter().map(part)));
            advice = "These ports are in different fabrics: look for a cable in the wrong switch, \
                      or for a cut that has split the fabric (`sminfo`, `iblinkinfo`)"
                .into();
        }
        let wording = Wording::new(summary, advice);
        match self {
            Self::Lossy(_, count) => {
                wording.with("loss_percent", (count.share() * 1000.0).round() / 10.0)
            }
            _ => wording,
        }
    }
}

impl Describe for RdmaIndex {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, network) =
            (names(evidence.record, &cause.hosts), &cause.fabric(evidence).label);
        match *self {
            Self::Gid { own, usual } => Wording::new(
                format!(
                    "The RoCE v2 address of {nodes} has GID index {own}, against {usual} on nodes \
                     of its class, on {network}"
                ),
                "A job with a fixed NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX fails there: unset it, \
                 or take the interface down and up",
            )
            .with("gid_index", own)
            .with("usual_gid_index", usual),
            Self::Partition { key, index, is_key_common, is_index_common } => Wording::new(
                format!(
                    "The partition key at index 0 does not join {nodes} to all peers, and \
                     {key:#06x} at index {index} does, on {network}"
                ),
                format!(
                    "Jobs {}need NCCL_IB_PKEY={index} and UCX_IB_PKEY={:#06x}",
                    if is_key_common && is_index_common { "" } else { "that keep to these ports " },
                    key & 0x7fff
                ),
            )
            .with("partition_key", key)
            .with("partition_index", index),
        }
    }
}
