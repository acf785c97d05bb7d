//! The bytes of the calls that older agents lack. As with the others, a released one never changes.

use netcheck_proto::calls::*;
use netcheck_proto::description::*;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The call and the reply in hexadecimal, once both have been read back.
fn bytes_of<C: Call + Clone>(
    variant: fn(C) -> AddedRequest,
    call: C,
    reply: C::Reply,
) -> [String; 2]
where
    C::Reply: Clone + PartialEq + std::fmt::Debug,
{
    let (asked, answered) = (call.encode().unwrap(), call.answer(Ok(reply.clone())));
    assert_eq!(Request::decode(&asked), Err(Refusal::Unsupported));
    assert_eq!(AddedRequest::decode(&asked), Ok(variant(call)));
    assert_eq!(C::decode_reply(&answered).unwrap(), Ok(reply));
    [hex(&asked), hex(&answered)]
}

fn description() -> Description {
    let pcie = Some(Pcie { lanes: 16, megatransfers: 200 });
    let adapter = Adapter { slot: "s".into(), model: "m".into(), firmware: "f".into(), pcie };
    let range =
        StaticRange { first: [192, 0, 2, 1].into(), last: [192, 0, 2, 9].into(), entries: 8 };
    let link = Link {
        index: 1,
        role: LinkRole::Vrf,
        uplinks: vec![2],
        adapter: Adapter::default(),
        errors: vec![("e".into(), 3)],
        static_neighbours: vec![range],
    };
    let port = RdmaDetail {
        device: "d".into(),
        port: 1,
        link_layer: Some(LinkLayer::Ethernet),
        guid: "g".into(),
        adapter,
    };
    Description {
        product: Some("p".into()),
        sysfs_stalled: true,
        links: vec![link],
        rdma_ports: vec![port],
        ports_used_up: Some((1, 2)),
        last_hour: vec![Mishaps { port: "e".into(), counter: None, count: 3, seconds_ago: 4 }],
        cables: vec![Cable {
            interface: "e".into(),
            chassis: "c".into(),
            switch: "s".into(),
            port: "p".into(),
            is_stale: true,
        }],
    }
}

#[test]
fn every_added_call_and_reply_keeps_its_bytes() {
    let begin = Begin { token: 7, nodes: "n".into(), listen_ports: None };
    let begun = Begun { inventory: Default::default(), clock_ms: 9, listener_port: None };
    let source = Source { interface: 2, address: [192, 0, 2, 1].into(), pinned: false };
    let burst = ArpBurst { source, targets: Vec::new(), wait_ms: 60 };
    let ping = Ping { doors: Vec::new(), wait_ms: 5 };
    let (gid, scratch) =
        (std::net::Ipv6Addr::LOCALHOST, Scratch { queue_pair: 1, address: 2, key: 3 });
    let now = [
        bytes_of(AddedRequest::Join, Join(begin), Joined { begun, description: description() }),
        bytes_of(AddedRequest::PingSlurmd, PingSlurmd { ping, port: 6818 }, Vec::new()),
        bytes_of(
            AddedRequest::PatientBurst,
            PatientBurst { burst, extra_ms: 100 },
            PatientAnswers { answers: Vec::new(), late: true },
        ),
        bytes_of(
            AddedRequest::Hail,
            Hail { responder: ([192, 0, 2, 2], 7818).into(), wait_ms: 60 },
            11,
        ),
        bytes_of(
            AddedRequest::TryPorts,
            TryPorts { targets: Vec::new(), wait_ms: 60 },
            vec![PortState::Listening, PortState::Untried],
        ),
        bytes_of(
            AddedRequest::AskRoutes,
            AskRoutes(vec![(source, [192, 0, 2, 2].into())]),
            vec![Some(Routing { exit: Some(3), accepts_reply: false })],
        ),
        bytes_of(
            AddedRequest::ListRdma,
            ListRdma,
            vec![PortTables {
                device: "d".into(),
                port: 1,
                lid: 2,
                manager_lid: 3,
                gids: vec![(4, gid)],
                partitions: vec![5],
            }],
        ),
        bytes_of(
            AddedRequest::OpenRdma,
            OpenRdma {
                ends: vec![RdmaSetup {
                    device: "d".into(),
                    port: 1,
                    gid_index: Some(2),
                    partition_index: 3,
                }],
                traffic_class: 4,
                service_level: 5,
            },
            vec![Ok(Opened { queue_pair: 6, mtu: 7 }), Err(Obstacle::Errno(8))],
        ),
        bytes_of(
            AddedRequest::SendDatagrams,
            SendDatagrams {
                trains: vec![DatagramTrain {
                    id: 1,
                    end: 2,
                    peer: RdmaPeer { gid, lid: 3, queue_pair: 4 },
                    count: 5,
                }],
                wait_ms: 6,
            },
            vec![DatagramCount { id: 1, sent: 2, arrived: 3, echoed: 4, rtt_us: Some(5) }],
        ),
        bytes_of(AddedRequest::CountDatagrams, CountDatagrams(vec![1]), Vec::new()),
        bytes_of(AddedRequest::MakeLinks, MakeLinks(vec![1]), vec![Some(scratch)]),
        bytes_of(
            AddedRequest::ConnectLinks,
            ConnectLinks(vec![LinkTarget { link: 4, gid, lid: 5, scratch, mtu: 6 }]),
            vec![true],
        ),
        bytes_of(
            AddedRequest::WriteLinks,
            WriteLinks { links: vec![1], wait_ms: 2 },
            vec![Written::Intact, Written::Lost, Written::Corrupt, Written::Void],
        ),
        bytes_of(
            AddedRequest::FillLink,
            FillLink { link: 1, millis: 2 },
            Some(Throughput {
                kilobits_per_second: 3,
                sender_idle_percent: 4,
                receiver_full_percent: 5,
            }),
        ),
        bytes_of(
            AddedRequest::FillTcp,
            FillTcp { source, target: ([192, 0, 2, 2], 1).into(), streams: 2, millis: 3 },
            None,
        ),
        bytes_of(AddedRequest::ListFlows, ListFlows(source), vec![7]),
    ];
    let frozen = [
        [
            "0f07016e00",
            concat!(
                "000000000000090001017001",
                "010105010200000000010165030100c000020100c000020908",
                "01016401010101670173016d01660110c8",
                "010102010165000304",
                "01016501630173017001"
            ),
        ],
        ["100005fba21a", "0000"],
        ["110200c000020100003c64", "000001"],
        ["1200c0000202fb8a1e3c", "000b"],
        ["13003c", "00020003"],
        ["14010200c00002010000c0000202", "000101010300"],
        ["15", "000101640102030104000000000000000000000000000000010105"],
        ["16010164010102030405", "0002000607010410"],
        ["170101020000000000000000000000000000000103040506", "0001010203040105"],
        ["180101", "0000"],
        ["190101", "000101010203"],
        ["1a0104000000000000000000000000000000010501020306", "000101"],
        ["1b010102", "000400010203"],
        ["1c0102", "0001030405"],
        ["1d0200c00002010000c0000202010203", "0000"],
        ["1e0200c000020100", "000107"],
    ];
    assert_eq!(now, frozen);
    assert_eq!(now.len(), AddedRequest::NUMBERS.len());
}
