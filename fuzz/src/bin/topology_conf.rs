//! topology.conf and its review.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| netcheck_fuzz::review_topology("topology.conf", bytes));
