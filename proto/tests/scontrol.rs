//! Hostlists, compared with Slurm's own `scontrol`. It needs no running daemon for this.
//!
//! Suffixes are left to the unit tests, since Slurm accepts them only from 23.11.

use std::collections::BTreeSet;
use std::process::Command;

use netcheck_proto::hostlist::{expand, fold};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// What `scontrol show hostnames` lists. It lists nothing for invalid input, but may exit 0.
fn scontrol(hostlist: &str) -> Vec<String> {
    let conf = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&conf, "ClusterName=test\nSlurmctldHost=localhost\n").unwrap();
    let output = Command::new("scontrol")
        .args(["show", "hostnames", hostlist])
        .env("SLURM_CONF", conf.path())
        .output()
        .expect("cannot run scontrol; install Slurm's client (slurm-client on Debian)");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().filter(|line| !line.starts_with("Invalid hostlist")).map(String::from).collect()
}

#[test]
fn edge_cases_expand_as_in_slurm() {
    for hostlist in [
        "r1u[03-09]n[1-2]",
        "n[08-11],n[8-11],n[001-3],n[1-003],n[099-101],n[00-1]",
        "n3,n1,,n2 n2\tlogin_a;b",
        "[1-2],n1[0-1],10.0.0.[1-2],n[1-2][3-4]",
        "a[1-2]b[1-2]c[1-2]",
        "a[2,1]b[1-3]c[7,05]d[1-2]",
        "n[1-65536]",
    ] {
        assert_eq!(expand(hostlist).unwrap(), scontrol(hostlist), "{hostlist}");
    }
}

#[test]
fn what_slurm_refuses_is_refused() {
    for hostlist in ["n[5-1]", "n[a-c]", "n[1,,2]", "n[1-999999]"] {
        assert!(scontrol(hostlist).is_empty(), "{hostlist}");
        assert!(expand(hostlist).is_err(), "{hostlist}");
    }
}

fn hostlists() -> impl Strategy<Value = String> {
    let range = (0..105u32, 0..3u32, 1..4usize).prop_map(|(low, more, width)| match more {
        0 => format!("{low:0width$}"),
        _ => format!("{low:0width$}-{}", low + more),
    });
    let group = ("[a-c][-.0-1]?", vec(range, 1..3))
        .prop_map(|(prefix, ranges)| format!("{prefix}[{}]", ranges.join(",")));
    let term = prop_oneof![vec(group, 1..5).prop_map(|groups| groups.concat()), "n[0-9]{0,3}"];
    vec(term, 1..4).prop_map(|terms| terms.join(","))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn random_lists_expand_as_in_slurm(hostlist in hostlists()) {
        prop_assert_eq!(expand(&hostlist).unwrap(), scontrol(&hostlist));
    }

    #[test]
    fn slurm_reads_what_is_folded(stems in vec(("r[12]u[019]{1,2}n", 2..5), 1..30)) {
        // Each stem has a node 1 and another, so that no term ends in a suffix.
        let names: Vec<_> =
            stems.iter().flat_map(|(stem, n)| [format!("{stem}1"), format!("{stem}{n}")]).collect();
        prop_assert_eq!(BTreeSet::from_iter(scontrol(&fold(&names))), BTreeSet::from_iter(names));
    }
}
