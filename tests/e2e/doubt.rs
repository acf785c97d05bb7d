//! Faults that do not hold still, or that could lie elsewhere, drain nothing; `--explain` says why.

use netcheck_tests::lab::{CTL, IB, Lab, PROBES, finding, netcheck_bin, wait_until};
use serde_json::{Value, json};

use crate::{A, B};

const SAVED: &str = "/run/lab/saved.json";

fn explain(lab: &Lab, node: &str, format: &str) -> String {
    let argv = [&netcheck_bin(), "report", SAVED, "--explain", node, "--format", format];
    lab.run(CTL, &argv).exits(2).stdout.clone()
}

fn explained(lab: &Lab, node: &str) -> Value {
    serde_json::from_str(&explain(lab, node, "json")).unwrap()
}

#[test]
fn a_port_that_loses_only_the_first_probes_is_flapping() {
    let lab = Lab::start();
    let port = lab.port(B, IB);
    lab.drop_frames(&format!("iifname {port:?} ip length < 200 quota until 4 kbytes"));
    lab.check().verdict("warn").findings(&[finding("flapping").on(IB).nodes(&[B])]).drain(&[]);
}

#[test]
fn a_cable_that_is_back_within_the_check_is_flapping() {
    let lab = Lab::start();
    lab.unplug(A, IB);
    let probes = lab.count(PROBES);
    // A silent agent holds the check open, however slowly this test runs.
    lab.agent(B).freeze();
    let check = lab.netcheck().args(&["--format", "json", "--output", SAVED]).spawn();
    wait_until("the check has begun", || probes.frames() > 0);
    lab.replug(A, IB);
    check.wait();
    let report = netcheck_tests::lab::Report { json: lab.read(SAVED).parse().unwrap() };
    let flapping = finding("flapping").on(IB).nodes(&[A]);
    report.findings(&[flapping, finding("agent-down").nodes(&[B])]).drain(&[]);
}

#[test]
fn two_addresses_on_one_cable_are_one_witness() {
    let lab = Lab::start();
    for (number, host) in lab.hosts().into_iter().enumerate() {
        lab.sh(host, &format!("ip address add fd00:1b::{}/64 dev ib0 nodad", number + 1));
    }
    lab.cut_uplink("leaf2", IB);
    let job = lab.netcheck().nodes("r1n[1-4],r2n3,r3n[1-4]").args(&[
        "--save",
        SAVED,
        "--exclude",
        "r2n[1-2,4]",
    ]);
    job.report().verdict("fail").only_kinds(&["unreachable"]).drain(&[]);
    let why = explained(&lab, B);
    assert_eq!(why["findings"][0]["spared"], "close-rival", "{why:#}");
    assert!(explain(&lab, B, "text").contains("Not ruled out: the uplink of"), "{why:#}");
}

#[test]
fn explain_gives_the_witnesses_and_the_rival_that_was_ruled_out() {
    let lab = Lab::start();
    lab.black_hole(B, IB);
    lab.netcheck().args(&["--save", SAVED]).report().drain(&[B]);

    let why = explained(&lab, B);
    assert_eq!((&why["drain"], &why["findings"][0]["spared"]), (&json!(true), &Value::Null));
    let witnesses = why["findings"][0]["witnesses"].as_array().unwrap();
    assert!(witnesses.contains(&json!("r2n1")) && !witnesses.contains(&json!(B)), "{why:#}");
    let text = explain(&lab, B, "text");
    println!("{text}");
    for words in ["r2n3 is at fault", "Witnesses: ", "Ruled out: "] {
        assert!(text.contains(words), "{text}");
    }

    assert!(explain(&lab, A, "text").contains("r1n2 is not blamed"));
    let stranger = lab.run(CTL, &[&netcheck_bin(), "report", SAVED, "--explain", "r9n9"]);
    stranger.exits(3).complains("r9n9 is not in this report");
}
