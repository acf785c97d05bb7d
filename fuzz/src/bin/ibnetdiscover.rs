//! The output of ibnetdiscover, and the tree that is made of it.
#![no_main]

use netcheck_slurm::topology::ibnetdiscover;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(map) = ibnetdiscover::parse(text) {
        assert!(ibnetdiscover::switches(&map).len() <= map.switches.len());
    }
});
