use netcheck_check::probes::rdma::rails::{Tables, survey};
use netcheck_core::model::testing::{Check, Pairs, Path, everyone, interface, pair, port, uplink};
use netcheck_core::model::{
    HostId, Kind, NetId, Purpose, RdmaAddress, RdmaBatch, RdmaPurpose, RdmaWrite,
};
use netcheck_proto::calls::{PortTables, Written};
use netcheck_proto::inventory::{LinkLayer, RdmaPort};

use crate::tests::{found, report};

/// Gives every node one more active port, and opens all that `tables` describe.
fn with_port(mut check: Check, layer: LinkLayer, tables: impl Fn(usize) -> PortTables) -> Check {
    let all: Tables = check
        .record
        .hosts
        .keys()
        .map(|host| {
            (host, vec![PortTables { device: "mlx5_0".into(), port: 1, ..tables(host.0 + 1) }])
        })
        .collect();
    for node in 1..=all.len() {
        let (agent, device) = (check.agent(node), String::from("mlx5_0"));
        agent.inventory.rdma_ports.push(RdmaPort {
            device,
            port: 1,
            state: "ACTIVE".into(),
            link_layer: Some(layer),
            ..Default::default()
        });
    }
    let survey = survey(&check.record, &all);
    (check.record.rdma.rails, check.record.rdma.networks) = (survey.rails, survey.networks);
    check.sweep(everyone().are(Path::Clear))
}

fn roce(index: impl Fn(usize) -> u8) -> Check {
    with_port(Check::three_racks(), LinkLayer::Ethernet, |n| PortTables {
        gids: vec![
            (1, "fe80::1".parse().unwrap()),
            (index(n), format!("::ffff:10.0.0.{n}").parse().unwrap()),
        ],
        ..Default::default()
    })
}

fn infiniband(partitions: &[u16]) -> Check {
    with_port(Check::three_racks(), LinkLayer::Infiniband, |n| PortTables {
        lid: n as u16,
        partitions: partitions.into(),
        ..Default::default()
    })
}

fn paths(check: &Check) -> Vec<(NetId, HostId, HostId)> {
    let net = check.record.rdma.rails[0].net;
    (0..9)
        .flat_map(|a| (0..9).filter(move |b| a != *b).map(move |b| (net, HostId(a), HostId(b))))
        .collect()
}

/// `cut` is silent for over a second, and IP meets `ip` just after each retest.
fn silent(mut check: Check, cut: impl Pairs, ip: Path) -> Check {
    for (at_ms, purpose) in
        [(20, RdmaPurpose::Sweep), (100, RdmaPurpose::Reach), (1200, RdmaPurpose::Reach)]
    {
        for (net, from, to) in paths(&check) {
            let echoed = if cut(from.0 + 1, to.0 + 1) { 0 } else { 6 };
            check.record.rdma.batches.push(RdmaBatch {
                net,
                from,
                to,
                purpose,
                sent: 6,
                arrived: echoed,
                echoed,
                rtt_us: None,
                at_ms,
            });
        }
        check = check.batches(at_ms + 1, Purpose::Control, cut.alone(ip));
    }
    check.rechecked(5, Kind::RdmaPath)
}

#[test]
fn silence_is_placed_on_a_node_a_switch_or_a_pair_and_says_that_ip_works() {
    let check = silent(roce(|_| 3), port(5), Path::Clear);
    assert_eq!(found(&check), ["fail rdma-path n5 (drain)"]);
    assert_eq!(
        report(&check).summary,
        "No RDMA traffic gets through to and from n5 on eth0, where IP works"
    );
    assert_eq!(found(&silent(roce(|_| 3), uplink(&[4, 5, 6]), Path::Clear)), ["fail rdma-path r2"]);
    assert_eq!(found(&silent(roce(|_| 3), pair(1, 5), Path::Clear)), ["fail rdma-path n1-n5"]);
}

#[test]
fn a_link_that_is_down_for_ip_too_is_no_fault_of_rdma() {
    let report = report(&silent(roce(|_| 3), port(5), Path::Cut));
    assert!(report.findings.iter().all(|it| it.kind != Kind::RdmaPath) && report.drain.is_empty());
}

#[test]
fn infiniband_without_ip_is_a_network_of_its_own() {
    let check = silent(infiniband(&[0xffff]), port(5), Path::Untried);
    assert_eq!(found(&check), ["fail rdma-path n5 (drain)"]);
    let report = report(&check);
    assert_eq!(report.findings[0].network.as_deref(), Some("mlx5_0:1"));
    assert_eq!(
        (report.networks[1].rdma_pairs_probed, report.networks[0].rdma_pairs_probed),
        (Some(72), None)
    );
    assert!(crate::html::render(&report).contains("mlx5_0:1"));
}

#[test]
fn a_limited_default_partition_gives_way_to_one_that_works() {
    let check = infiniband(&[0x7fff, 0, 0x8002]);
    assert_eq!(
        check.record.rdma.rails[0].ends[0].address,
        RdmaAddress::Infiniband { lid: 1, partition: 0x8002, partition_index: 2 }
    );
    let report = report(&check);
    assert!(report.findings[0].advice.contains("NCCL_IB_PKEY=2 and UCX_IB_PKEY=0x0002"));
    assert_eq!(report.environment["UCX_IB_PKEY"], "0x0002");
    assert_eq!(infiniband(&[0x7fff]).record.rdma.rails, []);
}

#[test]
fn a_gid_index_unlike_the_others_is_a_warning() {
    assert_eq!(found(&roce(|n| if n == 5 { 5 } else { 3 })), ["warn config-drift n5"]);
    assert_eq!(found(&roce(|_| 3)), [""; 0]);
}

#[test]
fn a_port_with_several_addresses_is_probed_once_by_its_first_ipv4_gid() {
    let check = Check::with(3, |n| {
        vec![interface(
            "eth0",
            &[&format!("10.0.0.{n}/24"), &format!("10.1.0.{n}/24"), &format!("fd00::{n}/64")],
        )]
    });
    let gids = |n| {
        [
            (3, format!("fd00::{n}")),
            (5, format!("::ffff:10.1.0.{n}")),
            (7, format!("::ffff:10.0.0.{n}")),
        ]
    };
    let record = with_port(check, LinkLayer::Ethernet, |n| PortTables {
        gids: gids(n).map(|(index, gid)| (index, gid.parse().unwrap())).into(),
        ..Default::default()
    })
    .record;
    assert_eq!(
        record.rdma.rails.iter().map(|rail| &record.network(rail.net).id).collect::<Vec<_>>(),
        ["10.1.0.0/24"]
    );
}

#[test]
fn a_write_must_fail_twice_to_count() {
    let written = |moments: &[u32]| {
        let mut check = silent(infiniband(&[0xffff]), |_, _| false, Path::Untried);
        for (&at_ms, (net, from, to)) in moments
            .iter()
            .flat_map(|at| paths(&check).into_iter().map(move |path| (at, path)))
            .collect::<Vec<_>>()
        {
            let outcome =
                if port(5)(from.0 + 1, to.0 + 1) { Written::Lost } else { Written::Intact };
            check.record.rdma.writes.push(RdmaWrite { net, from, to, outcome, at_ms });
        }
        found(&check)
    };
    assert_eq!(written(&[30]), [""; 0]);
    assert_eq!(written(&[30, 1300]), ["fail rdma-path n5 (drain)"]);
}
