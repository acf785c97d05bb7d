//! LLDP frames, and lldpd's account of them.

#![no_main]

use netcheck_agent::lldp::{parse, parse_lldpd};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for heard in parse_lldpd(bytes).into_iter().map(|(_, it)| it).chain(parse(bytes)) {
        for text in [heard.chassis, heard.name, heard.port] {
            assert!(text.len() <= 255 && !text.contains(char::is_control));
        }
    }
});
