//! The packets that agents send each other.

#![no_main]

use netcheck_agent::packet::{Header, sought};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(header) = Header::decode(bytes) {
        assert_eq!(Header::decode(&header.encode()), Some(header));
    }
    sought(bytes, &["n1.cluster".into()]);
});
