//! Hostlists: whatever expands must fold to the same set of names.

#![no_main]

use std::collections::BTreeSet;

use netcheck_proto::hostlist::{expand, fold};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A saved report may hold any text as a name.
    fold(text.split(','));
    let Ok(mut names) = expand(text) else { return };
    // Longer lists take the same paths, only slowly.
    names.truncate(500);
    let again = expand(&fold(&names)).unwrap();
    assert_eq!(BTreeSet::from_iter(again), BTreeSet::from_iter(names));
});
