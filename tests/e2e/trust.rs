//! Who may make agents probe.

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, Lab, PKI, PROBES, finding, netcheck_bin};

use crate::{A, B, C};

#[test]
fn an_operator_of_another_authority_gets_no_probe_sent() {
    let lab = Lab::start();
    lab.run(CTL, &[&netcheck_bin(), "pki", "init", "--dir", "/run/lab/other"]).exits(0);
    let probes = lab.count(PROBES);
    let report = lab.netcheck().pki("/run/lab/other/operator").report();
    report.verdict("incomplete").only_kinds(&["agent-down"]).drain(&[]);
    assert_eq!(probes.frames(), 0);
}

#[test]
fn a_denied_operator_is_refused_without_a_restart() {
    let lab = Lab::start();
    // A thief's copy does not learn that it is denied, so the agents must do the refusing.
    lab.sh(CTL, &format!("cp -a {PKI}/operator /run/lab/stolen"));
    lab.netcheck().pki("/run/lab/stolen").report().passes();

    deny(&lab, &["--operator"]);
    let probes = lab.count(PROBES);
    let report = lab.netcheck().pki("/run/lab/stolen").report();
    report.verdict("incomplete").only_kinds(&["agent-down"]).drain(&[]);
    assert_eq!(probes.frames(), 0);
}

#[test]
fn a_denied_node_is_left_out_but_not_drained() {
    let lab = Lab::start();
    deny(&lab, &["--node", B]);
    lab.check().verdict("warn").findings(&[finding("agent-down").nodes(&[B])]).drain(&[]);
}

#[test]
fn a_node_may_lead_a_run_that_includes_itself() {
    Lab::start().netcheck().as_node(A).report().passes().covers(&[ETH, IB], 12);
}

#[test]
fn a_node_may_not_lead_a_run_of_other_nodes() {
    let lab = Lab::start();
    let probes = lab.count(PROBES);
    lab.netcheck().as_node(A).nodes(&format!("{B},{C}")).run().exits(3);
    assert_eq!(probes.frames(), 0);
}

#[test]
fn a_clock_13_hours_off_still_authenticates() {
    let lab = Lab::start();
    for (node, offset) in [(A, "-13h"), (B, "+13h")] {
        let faketime = ["env", "FAKETIME_DONT_FAKE_MONOTONIC=1", "faketime", "-f", offset];
        lab.restart_agent(node, &AgentOptions::default().wrapper(&faketime));
    }
    lab.check().only_kinds(&["clock-skew"]).covers(&[ETH, IB], 12).all_reachable();
}

fn deny(lab: &Lab, whom: &[&str]) {
    lab.run(CTL, &[&[&netcheck_bin(), "pki", "deny", "--dir", PKI], whom].concat()).exits(0);
}
