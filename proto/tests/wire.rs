//! The bytes on the wire. Released agents speak exactly these, so when a test here fails,
//! add a new call rather than change the expected bytes.

use std::fmt::Debug;
use std::str::FromStr;

use netcheck_proto::calls::*;
use netcheck_proto::codec;
use netcheck_proto::inventory::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

#[test]
fn every_call_has_a_sample() {
    assert_eq!(samples().iter().map(|it| it.number).collect::<Vec<_>>(), Request::NUMBERS);
}

#[test]
fn every_call_and_reply_keeps_its_bytes() {
    let mut changed = Vec::new();
    for sample in samples() {
        for (side, now, frozen) in
            [("call", &sample.call, sample.frozen.0), ("reply", &sample.reply, sample.frozen.1)]
        {
            if hex(now) != frozen {
                changed.push(format!("{side} {} is now {}", sample.number, hex(now)));
            }
        }
    }
    assert!(changed.is_empty(), "the wire format changed:\n{}", changed.join("\n"));
}

#[test]
fn every_variant_keeps_its_number() {
    use {Halt::*, InterfaceKind::*, Outcome::*};
    let halts = [NoRoute, TooBig, Filtered, Forbidden, Local];
    assert_eq!(codec::encode(&halts).unwrap(), [0, 1, 2, 3, 4]);
    let outcomes = [Done, Rejected, ConnectTimedOut, ReplyTimedOut, Void];
    assert_eq!(codec::encode(&outcomes).unwrap(), [0, 1, 2, 3, 4]);
    let kinds = [Ethernet, Infiniband, Bridge, Bond, Vlan, Other];
    assert_eq!(codec::encode(&kinds).unwrap(), [0, 1, 2, 3, 4, 5]);

    // An older peer cannot decode a new variant, so adding one must fail here too.
    assert!(codec::decode::<Halt>(&[5]).is_err());
    assert!(codec::decode::<Outcome>(&[5]).is_err());
    assert!(codec::decode::<InterfaceKind>(&[6]).is_err());
    assert!(codec::decode::<Refusal>(&[5, 0]).is_err() && codec::decode::<Refusal>(&[5]).is_err());
}

#[test]
fn an_unknown_call_is_unsupported_whatever_its_body() {
    for number in (0..=u16::MAX).filter(|number| !Request::NUMBERS.contains(number)) {
        let bare = codec::encode(&number).unwrap();
        let with_body = codec::encode(&(number, "from a later release")).unwrap();
        assert_eq!(Request::decode(&bare), Err(Refusal::Unsupported));
        assert_eq!(Request::decode(&with_body), Err(Refusal::Unsupported));
    }
}

#[test]
fn a_refusal_decodes_as_the_reply_to_any_call() {
    let refusals = [
        (Refusal::Unsupported, "0100"),
        (Refusal::Busy, "0101"),
        (Refusal::Forbidden("a".into()), "01020161"),
        (Refusal::OverCap("b".into()), "01030162"),
        (Refusal::Failed("c".into()), "01040163"),
    ];
    let samples = samples();
    for (refusal, frozen) in refusals {
        let bytes = refusal.clone().encode();
        assert_eq!(hex(&bytes), frozen);
        for sample in &samples {
            assert_eq!((sample.read_reply)(&bytes), Ok(Err(refusal.clone())), "{}", sample.number);
        }
    }
}

#[test]
fn a_message_that_is_cut_short_or_padded_is_malformed() {
    let misfits = |bytes: &[u8]| -> Vec<Vec<u8>> {
        (0..bytes.len()).map(|end| bytes[..end].to_vec()).chain([[bytes, &[0]].concat()]).collect()
    };
    for sample in samples() {
        for bytes in misfits(&sample.call) {
            assert!(matches!(Request::decode(&bytes), Err(Refusal::Failed(_))), "{}", hex(&bytes));
        }
        for bytes in misfits(&sample.reply) {
            assert!((sample.read_reply)(&bytes).is_err(), "{}", hex(&bytes));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(7817),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn arbitrary_bytes_panic_no_decoder(bytes in vec(byte(), 0..200)) {
        let _ = Request::decode(&bytes);
        for sample in samples() {
            let _ = (sample.read_reply)(&bytes);
            // Behind a valid first byte they get as far as the body's decoder.
            let _ = Request::decode(&[&sample.call[..1], &bytes].concat());
            let _ = (sample.read_reply)(&[&sample.reply[..1], &bytes].concat());
        }
    }

    #[test]
    fn damaged_messages_panic_no_decoder(edits in vec((any::<Index>(), byte()), 1..4)) {
        let damage = |mut bytes: Vec<u8>| {
            edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            bytes
        };
        for sample in samples() {
            let _ = Request::decode(&damage(sample.call));
            let _ = (sample.read_reply)(&damage(sample.reply));
        }
    }
}

/// Favours tags, short lengths and the markers of wide integers.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), 0..4u8, select(&[251, 252, 253, 254, 255][..])]
}

/// A call and its reply as they are encoded now, and in hexadecimal as they were released.
struct Sample {
    number: u16,
    call: Vec<u8>,
    reply: Vec<u8>,
    frozen: (&'static str, &'static str),
    read_reply: fn(&[u8]) -> Decoded,
}

type Decoded = Result<Result<(), Refusal>, codec::CodecError>;

/// Encodes both messages, and checks that they decode to what they were.
fn sample<C: Call<Reply: Clone + Debug + PartialEq>>(
    request: fn(C) -> Request,
    call: C,
    reply: C::Reply,
    frozen: (&'static str, &'static str),
) -> Sample {
    let (asked, answered) = (call.encode().unwrap(), call.answer(Ok(reply.clone())));
    assert_eq!(Request::decode(&asked), Ok(request(call)));
    assert_eq!(C::decode_reply(&answered), Ok(Ok(reply)));
    let read_reply = |bytes: &[u8]| C::decode_reply(bytes).map(|reply| reply.map(drop));
    Sample { number: C::NUMBER, call: asked, reply: answered, frozen, read_reply }
}

/// No list is empty and neighbouring fields differ, so that a moved or retyped field shows.
fn samples() -> Vec<Sample> {
    let source = Source { interface: 2, address: parse("192.0.2.1"), pinned: true };
    let (peer, peer_v6) = (parse("192.0.2.2"), parse("2001:db8::2"));
    let (target, control) = (parse("192.0.2.2:7818"), parse("[2001:db8::2]:7817"));
    let echoes = Echoes {
        id: 7,
        rtt_us: vec![Some(300), None],
        halt: Some(Halt::Filtered),
        resolved: true,
        dwell: Delay { median_us: 11, max_us: 12 },
        pickup: Delay { median_us: 13, max_us: 14 },
        arrived_on: 3,
        crowded: true,
    };
    let greeting = Greeting {
        name: "n1".into(),
        hostname: "h1".into(),
        version: "1.2.3".into(),
        instance: 0x0102_0304_0506_0708,
        calls: vec![0, 1, 300],
        probe_port: 7818,
        raw_sockets: true,
        arp_per_second: 4096,
        broadcasts_per_second: 2000,
    };
    let train =
        Train { id: 7, source, target, count: 300, first_flow: 252, size: 9000, gap_ms: 253 };
    let entry = CacheEntry { interface: 2, address: peer, mac: mac(), permanent: true };
    let arrivals = Arrivals { id: 7, count: 2, numbers: vec![1, 300] };
    let host =
        PingTarget { source: Some(source), target: peer_v6, probe_port: 7818, control_port: 7817 };
    let dial = Dial { source, target, connect_wait_ms: 2000, wait_ms: 10_000 };
    vec![
        sample(
            Request::Hello,
            Hello,
            greeting,
            ("00", "00026e3102683105312e322e33fd0807060504030201030001fb2c01fb8a1e01fb0010fbd007"),
        ),
        sample(
            Request::Begin,
            Begin { token: 1 << 40, nodes: "n[1-2]".into(), listen_ports: Some((60001, 63000)) },
            Begun {
                inventory: Inventory::default(),
                clock_ms: 1 << 41,
                listener_port: Some(60002),
            },
            (
                "01fd0000000000010000066e5b312d325d01fb61eafb18f6",
                "000000000000fd000000000002000001fb62ea",
            ),
        ),
        sample(Request::End, EndRun, (), ("02", "00")),
        sample(
            Request::TakeInventory,
            TakeInventory,
            inventory(),
            (
                "03",
                "0001020369623001140102030405060708090a0b0c0d0e0f1011121314fbfc0701000301fca086\
                 0100010401050200c0000201180120010db8000000000000000000000001400100c633640018\
                 0106fb0002fb00040107fb0008fb00100108fc0000010001066d6c78355f300104494e4954064c\
                 696e6b5570fc400d030001fbffff0103696230010c73796d626f6c5f6572726f7209",
            ),
        ),
        sample(
            Request::Introduce,
            Introduce { links: vec![(source, vec![Neighbour { address: peer, mac: mac() }])] },
            Introduced { wrong_entries: vec![entry] },
            ("04010200c0000201010100c0000202060200000000fe", "00010200c0000202060200000000fe01"),
        ),
        sample(
            Request::Probe,
            Probe { trains: vec![train], wait_ms: 100, resolutions_per_second: 200 },
            vec![echoes.clone()],
            (
                "0501070200c00002010100c0000202fb8a1efb2c01fcfb2823fd64c8",
                "0001070201fb2c01000102010b0c0d0e0301",
            ),
        ),
        sample(
            Request::CountArrivals,
            CountArrivals { ids: vec![7, 70_000] },
            Tally { trains: vec![arrivals], overruns: 5 },
            ("060207fc70110100", "000107020201fb2c0105"),
        ),
        sample(
            Request::CountEchoes,
            CountEchoes { ids: vec![7, 70_000] },
            Tally { trains: vec![echoes], overruns: 5 },
            ("070207fc70110100", "0001070201fb2c01000102010b0c0d0e030105"),
        ),
        sample(
            Request::Knock,
            Ping { doors: vec![host], wait_ms: 500 },
            vec![
                PingResult {
                    tried: true,
                    answered_us: Some(300),
                    agent: false,
                    closed: true,
                    link_asked: Some(false),
                },
                PingResult {
                    tried: true,
                    answered_us: None,
                    agent: false,
                    closed: false,
                    link_asked: None,
                },
            ],
            (
                "0801010200c0000201010120010db8000000000000000000000002fb8a1efb891efbf401",
                "00020101fb2c01000101000100000000",
            ),
        ),
        sample(
            Request::Locate,
            Locate {
                names: vec!["n2".into()],
                sources: vec![source],
                probe_port: 7818,
                wait_ms: 500,
            },
            vec![Sighting { name: 252, control }],
            (
                "0901026e32010200c000020101fb8a1efbf401",
                "0001fc0120010db8000000000000000000000002fb891e",
            ),
        ),
        sample(
            Request::Relay,
            Relay { control },
            (),
            ("0a0120010db8000000000000000000000002fb891e", "00"),
        ),
        sample(
            Request::ArpBurst,
            ArpBurst { source, targets: vec![(parse("192.0.2.2"), mac())], wait_ms: 500 },
            vec![ArpAnswers { unicast: true, broadcast: vec![mac()] }],
            ("0b0200c00002010101c0000202060200000000fefbf401", "00010101060200000000fe"),
        ),
        sample(
            Request::Broadcast,
            Broadcast { id: 8, source, control: target, count: 300, per_second: Some(400) },
            Broadcasted { sent: 299, elapsed_us: 750_000 },
            ("0c080200c00002010100c0000202fb8a1efb2c0101fb9001", "00fb2b01fcb0710b00"),
        ),
        sample(
            Request::Exchange,
            Exchange { calls: vec![dial] },
            vec![Exchanged { outcome: Outcome::ReplyTimedOut, connect_us: 90, total_us: 70_000 }],
            ("0d010200c00002010100c0000202fb8a1efbd007fb1027", "0001035afc70110100"),
        ),
        sample(
            Request::Resolve,
            Resolve { names: vec!["n2".into()], digest_of: "n[1-2]".into(), wait_ms: 500 },
            Resolved {
                addresses: vec![Some(vec![peer, peer_v6]), None],
                digests: vec![0xdead_beef],
            },
            (
                "0e01026e32066e5b312d325dfbf401",
                "0002010200c00002020120010db80000000000000000000000020001fcefbeadde",
            ),
        ),
    ]
}

fn inventory() -> Inventory {
    let interface = Interface {
        index: 2,
        name: "ib0".into(),
        kind: InterfaceKind::Infiniband,
        mac: Mac((1..=20).collect()),
        mtu: 2044,
        up: true,
        carrier: false,
        carrier_changes: 3,
        speed_mbit: Some(100_000),
        lower: Some(4),
        master: Some(5),
        addresses: vec![parse("192.0.2.1/24"), parse("2001:db8::1/64")],
        routes: vec![parse("198.51.100.0/24")],
    };
    let port = RdmaPort {
        device: "mlx5_0".into(),
        port: 1,
        state: "INIT".into(),
        physical_state: "LinkUp".into(),
        rate_mbit: 200_000,
        partitions: vec![0xffff],
        interfaces: vec!["ib0".into()],
        errors: vec![("symbol_error".into(), 9)],
    };
    Inventory {
        interfaces: vec![interface],
        neighbours_v4: Some(NeighbourTable { entries: 6, gc_thresh2: 512, gc_thresh3: 1024 }),
        neighbours_v6: Some(NeighbourTable { entries: 7, gc_thresh2: 2048, gc_thresh3: 4096 }),
        conntrack: Some(Conntrack { entries: 8, max: 65_536 }),
        rdma_ports: vec![port],
    }
}

fn mac() -> Mac {
    Mac(vec![2, 0, 0, 0, 0, 0xfe])
}

fn parse<T: FromStr<Err: Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
