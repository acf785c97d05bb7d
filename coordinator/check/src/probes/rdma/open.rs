//! Has the agents open their RDMA ports, and says where and why they could not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use netcheck_core::model::{HostId, Rail, RailEnd, RdmaAddress, Record, grouped};
use netcheck_core::words::names;
use netcheck_proto::calls::{ListRdma, Obstacle, OpenRdma, RdmaSetup};
use netcheck_proto::inventory::{RdmaPort, RdmaTransport};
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
    for (host, own) in &mut ends {
        own.sort_by_key(|end| {
            session.record.rdma_ports(*host).any(|it| it.is_virtual && it.label() == end.label())
        });
    }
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
                    (end.place, end.queue_pair, end.mtu, end.needs_grh) =
                        (place, opened.queue_pair, opened.mtu, opened.needs_grh)
                }
                Err(obstacle) => reasons.entry(cure(obstacle)).or_default().extend([answer.host]),
            }
        }
    }
    let is_open = |end: &RailEnd| end.queue_pair != 0;
    let mut unchecked: BTreeSet<HostId> = ends
        .iter()
        .filter(|(_, own)| !own.iter().take(RDMA_ENDS).all(|end| is_open(end)))
        .map(|(host, _)| *host)
        .collect();
    unchecked.extend(hosts.iter().filter(|host| !tables.contains_key(host)));
    let record = &session.record;
    let has_verbs = |host: &HostId| {
        record.active_rdma_ports(*host).any(|it| {
            it.transport == RdmaTransport::Verbs
                && !survey.in_chassis.contains(&(*host, it.label()))
        })
    };
    let on_no_rail = tables.keys().copied().filter(|host| {
        has_verbs(host) && !ends.contains_key(host) && !survey.without_partition.contains(host)
    });
    for (host, port) in
        hosts.iter().flat_map(|host| record.active_rdma_ports(*host).map(|port| (*host, port)))
    {
        let unprobed = |name: &str| {
            format!(
                "the state, count and counters of its {name} ports were read, but netcheck does not probe {name}'s data path"
            )
        };
        let reason = match port.transport {
            RdmaTransport::Verbs => continue,
            RdmaTransport::Iwarp if ends.contains_key(&host) => continue,
            RdmaTransport::Iwarp => {
                "no other checked node has an iWARP port on the same network".into()
            }
            RdmaTransport::Efa => unprobed("EFA"),
            RdmaTransport::Slingshot => unprobed("Slingshot"),
        };
        reasons.entry(reason).or_default().insert(host);
    }
    let coverage = coverage(record, &ends, &survey.in_chassis);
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
    let apart = unjoined(record, &survey.rails);
    coverage.into_iter().chain(apart).for_each(|note| record.note(note));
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
    let (gid_index, partition_index, listen_on) = match end.address {
        RdmaAddress::Roce { gid_index, .. } => (Some(gid_index), 0, None),
        RdmaAddress::Infiniband { partition_index, .. } => (None, partition_index, None),
        RdmaAddress::Iwarp { address } => (None, 0, Some(address)),
    };
    RdmaSetup { device: end.device.clone(), port: end.port, gid_index, partition_index, listen_on }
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
        Obstacle::NoConnectionManager => "iWARP's data path needs librdmacm and /dev/infiniband/rdma_cm; install the library, load rdma_ucm, and restart the agent".into(),
        Obstacle::Memlock => {
            "the agent may not lock enough memory; give its unit `LimitMEMLOCK=64M`".into()
        }
        Obstacle::Errno(number) => format!(
            "the driver answered {}; try `ibv_devinfo`",
            std::io::Error::from_raw_os_error(number)
        ),
    }
}

/// Says which ports of the probed hosts were left out.
fn coverage(
    record: &Record,
    ends: &BTreeMap<HostId, Vec<&mut RailEnd>>,
    in_chassis: &BTreeSet<(HostId, String)>,
) -> Vec<String> {
    let share = |(host, own): (&HostId, &Vec<&mut RailEnd>)| {
        let is_meant = |it: &&RdmaPort| {
            it.transport == RdmaTransport::Verbs
                && (it.may_be_infiniband() || it.is_virtual)
                && !in_chassis.contains(&(*host, it.label()))
        };
        let unread = record.hosts[*host].agent.as_ref()?.inventory.unread_rdma_devices as usize;
        let all = own.len().max(record.active_rdma_ports(*host).filter(is_meant).count()) + unread;
        let probed = own.len().min(RDMA_ENDS);
        (probed < all).then_some(((probed, all), *host))
    };
    let note = |((probed, all), hosts): (_, Vec<HostId>)| {
        format!(
            "{probed} of {all} RDMA ports were probed on {}: those that have a peer, {RDMA_ENDS} \
             at most, the physical ones first.",
            names(record, &hosts)
        )
    };
    let mut notes: Vec<String> =
        grouped(ends.iter().filter_map(share)).into_iter().map(note).collect();
    let (hosts, labels): (BTreeSet<HostId>, BTreeSet<&String>) =
        in_chassis.iter().map(|(host, label)| (*host, label)).unzip();
    notes.extend((!hosts.is_empty()).then(|| {
        format!(
            "Left out on {}, as they lead only into the chassis: {}.",
            names(record, &hosts),
            netcheck_core::words::list(labels)
        )
    }));
    notes
}

/// Says so if some nodes share no InfiniBand rail with others, as hardware of two makes may not.
fn unjoined(record: &Record, rails: &[Rail]) -> Option<String> {
    let rails = rails.iter().filter(|it| it.is_infiniband());
    let joined: BTreeSet<HostId> = rails.clone().max_by_key(|it| it.ends.len())?.hosts().collect();
    let (near, far): (Vec<_>, Vec<_>) =
        rails.partition(|it| it.hosts().any(|host| joined.contains(&host)));
    let [near, far] =
        [near, far].map(|rails| rails.into_iter().flat_map(Rail::hosts).collect::<BTreeSet<_>>());
    let far = &far - &near;
    (!far.is_empty()).then(|| format!("RDMA between {} and {} was not probed: their ports differ in number, subnet or subnet manager.", names(record, &near), names(record, &far)))
}
