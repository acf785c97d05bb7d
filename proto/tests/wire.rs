//! Whatever bytes come in, the decoders give a message or a refusal.

use netcheck_proto::calls::*;
use netcheck_proto::codec;
use netcheck_proto::inventory::{Interface, Inventory, Mac};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn begin() -> Begin {
    Begin {
        token: 1 << 40,
        nodes: "n[1-2]".into(),
        listen_ports: Some((60001, 63000)),
        known_digest: None,
    }
}

fn begun() -> Begun {
    let addresses = ["192.0.2.1/24", "2001:db8::1/64"].map(|it| it.parse().unwrap()).into();
    let interface = Interface {
        name: "ib0".into(),
        mac: Mac((1..=20).collect()),
        addresses,
        ..Default::default()
    };
    let inventory = Inventory {
        interfaces: vec![interface],
        rdma_ports: vec![Default::default()],
        ..Default::default()
    };
    Begun {
        inventory,
        is_abridged: false,
        clock_ms: 1 << 41,
        listener_port: Some(60002),
        job_ports: Default::default(),
    }
}

#[test]
fn a_call_and_its_reply_are_read_back() {
    assert_eq!(Request::decode(&begin().encode().unwrap()), Ok(Request::Begin(begin())));
    assert_eq!(Begin::decode_reply(&begin().answer(Ok(begun()))), Ok(Ok(begun())));
}

#[test]
fn an_unknown_call_is_refused_by_its_number() {
    let bytes = codec::encode(&(999u16, "a body")).unwrap();
    assert_eq!(Request::decode(&bytes), Err(Refusal::Failed("there is no call 999".into())));
}

#[test]
fn a_refusal_decodes_as_the_reply_to_any_call() {
    for refusal in [
        Refusal::Busy,
        Refusal::Forbidden("a".into()),
        Refusal::OverCap("b".into()),
        Refusal::Failed("c".into()),
    ] {
        for &number in Request::NUMBERS {
            assert_eq!(
                Request::check_reply(number, &refusal.clone().encode()),
                Some(Ok(Some(refusal.clone()))),
                "call {number}"
            );
        }
    }
}

#[test]
fn a_message_that_is_cut_short_or_padded_is_malformed() {
    let misfits = |bytes: &[u8]| -> Vec<Vec<u8>> {
        (0..bytes.len()).map(|end| bytes[..end].to_vec()).chain([[bytes, &[0]].concat()]).collect()
    };
    for bytes in misfits(&begin().encode().unwrap()) {
        assert!(matches!(Request::decode(&bytes), Err(Refusal::Failed(_))), "{bytes:?}");
    }
    for bytes in misfits(&begin().answer(Ok(begun()))) {
        assert!(Begin::decode_reply(&bytes).is_err(), "{bytes:?}");
    }
}

/// Favours tags, short lengths and the markers of wide integers.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![any::<u8>(), 0..4u8, select(&[251, 252, 253, 254, 255][..])]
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
        for &number in Request::NUMBERS {
            // A valid first byte gets the random bytes as far as the body's decoder.
            let _ = Request::decode(&[&[number as u8], &bytes[..]].concat());
            prop_assert!(Request::check_reply(number, &[&[0], &bytes[..]].concat()).is_some());
        }
    }

    #[test]
    fn a_damaged_inventory_panics_no_decoder(edits in vec((any::<Index>(), byte()), 1..4)) {
        let mut bytes = begin().answer(Ok(begun()));
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        let _ = Begin::decode_reply(&bytes);
    }
}
