//! Has the agents open their RDMA ports, and says where and why they could not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use netcheck_core::model::{HostId, RailEnd, RdmaAddress};
use netcheck_core::words::names;
use netcheck_proto::calls::{ListRdma, Obstacle, OpenRdma, RdmaSetup};
use netcheck_proto::limits::RDMA_ENDS;

use super::rails::{self, Tables};
use crate::session::Session;

/// Loading a provider and making a queue pair takes a card's firmware some milliseconds.
const OPENING: Duration = Duration::from_millis(500);
const DOING: &str = "the RDMA probe";

pub async fn open(session: &mut Session<'_>, hosts: Vec<HostId>) {
    let calls: Vec<_> = hosts.iter().map(|host| (*host, ListRdma)).collect();
    let tables: Tables = session
        .ask(DOING, &calls, Duration::ZERO)
        .await
        .into_iter()
        .map(|it| (it.host, it.reply))
        .collect();
    let mut survey = rails::survey(&session.record, &tables);

    let mut ends = BTreeMap::<HostId, Vec<&mut RailEnd>>::new();
    survey
        .rails
        .iter_mut()
        .flat_map(|rail| &mut rail.ends)
        .for_each(|end| ends.entry(end.host).or_default().push(end));
    let settings = session.job.rdma;
    let call = |own: &[&mut RailEnd]| OpenRdma {
        ends: own.iter().take(RDMA_ENDS).map(|end| setup(end)).collect(),
        traffic_class: settings.traffic_class,
        service_level: settings.service_level,
    };
    let calls: Vec<_> = ends.iter().map(|(host, own)| (*host, call(own))).collect();
    let mut reasons = BTreeMap::<String, BTreeSet<HostId>>::new();
    for answer in session.ask(DOING, &calls, OPENING).await {
        for ((end, opened), place) in
            ends.entry(answer.host).or_default().iter_mut().zip(answer.reply).zip(0..)
        {
            match opened {
                Ok(opened) => {
                    (end.place, end.queue_pair, end.mtu) = (place, opened.queue_pair, opened.mtu)
                }
                Err(obstacle) => reasons.entry(cure(obstacle)).or_default().extend([answer.host]),
            }
        }
    }
    let is_open = |end: &RailEnd| end.queue_pair != 0;
    let mut unchecked: BTreeSet<HostId> = ends
        .iter()
        .filter(|(_, own)| !own.iter().all(|end| is_open(end)))
        .map(|(host, _)| *host)
        .collect();
    unchecked.extend(hosts.iter().filter(|host| !tables.contains_key(host)));
    let on_no_rail = tables
        .keys()
        .copied()
        .filter(|host| !ends.contains_key(host) && !survey.without_partition.contains(host));
    reasons.extend([
        (
            "no other checked node has a port on the same network with a LID or a RoCE v2 address"
                .into(),
            on_no_rail.collect(),
        ),
        (
            "it is no full member of its peers' partition; see the subnet manager's \
             partitions.conf"
                .into(),
            survey.without_partition,
        ),
    ]);
    survey.rails.iter_mut().for_each(|rail| rail.ends.retain(is_open));
    survey.rails.retain(|rail| rail.ends.len() >= 2);

    let record = &mut session.record;
    for (reason, hosts) in reasons.iter().filter(|(_, hosts)| !hosts.is_empty()) {
        record.note(format!("RDMA unchecked on {}: {reason}.", names(record, hosts)));
        unchecked.extend(hosts);
    }
    if session.job.needs_rdma && hosts.is_empty() {
        record.note("RDMA unchecked: no node has an active RDMA port.".into());
    }
    record.unfinished |=
        session.job.needs_rdma && (!unchecked.is_empty() || survey.rails.is_empty());
    (record.rdma.networks, record.rdma.rails, record.rdma.unchecked) =
        (survey.networks, survey.rails, unchecked.into_iter().collect());
}

fn setup(end: &RailEnd) -> RdmaSetup {
    let (gid_index, partition_index) = match end.address {
        RdmaAddress::Roce { gid_index, .. } => (Some(gid_index), 0),
        RdmaAddress::Infiniband { partition_index, .. } => (None, partition_index),
    };
    RdmaSetup { device: end.device.clone(), port: end.port, gid_index, partition_index }
}

fn cure(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::NoLibrary => {
            "libibverbs is missing; install rdma-core's libibverbs and its providers".into()
        }
        Obstacle::NoProvider => "libibverbs does not list the device; install its provider \
                                 (ibverbs-providers), and load ib_uverbs"
            .into(),
        Obstacle::NoAccess => "the agent may not open /dev/infiniband/uverbs*; give its unit \
                               `DeviceAllow=char-infiniband_verbs rw`, and restart it once the \
                               drivers are loaded"
            .into(),
        Obstacle::Memlock => {
            "the agent may not lock enough memory; give its unit `LimitMEMLOCK=64M`".into()
        }
        Obstacle::Errno(number) => format!(
            "the driver answered {}; try `ibv_devinfo`",
            std::io::Error::from_raw_os_error(number)
        ),
    }
}
