//! What the release's `pki` made.

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, PKI, Report, finding};

use crate::{NODES, current, lab_with_released_identities, released, released_lab, upgrade};

#[test]
fn released_identities_serve_agents_checks_and_status() {
    let lab = lab_with_released_identities();
    released(&lab, &format!("pki issue --dir {PKI} --shared image")).exits(0);
    lab.start_agents(&lab.hosts(), &AgentOptions::default());
    lab.restart_agent("r1n1", &AgentOptions::default().pki(&format!("{PKI}/nodes/image")));

    lab.check().passes().covers(&[ETH, IB], 9);
    lab.netcheck().as_node("r3n1").report().passes().covers(&[ETH, IB], 9);
    let status = format!("status --nodes {NODES} --pki {PKI}/operator --format json");
    let status = Report::new(&current(&lab, &status));
    assert_eq!(status.verdict("pass").json["agents"].as_array().map(Vec::len), Some(9));
}

#[test]
fn a_released_authority_renews_identities_beside_those_that_it_issued_before() {
    let lab = released_lab();
    upgrade(&lab);
    let snapshot = || lab.sh(CTL, &format!("cat {PKI}/nodes/r1n1/* {PKI}/operator/*"));
    let before = snapshot();
    current(&lab, &format!("pki issue --dir {PKI} --renew --nodes r1n1")).exits(0);
    current(&lab, &format!("pki issue --dir {PKI} --operator")).exits(0);
    assert!(snapshot() != before, "nothing was renewed");
    lab.restart_agent("r1n1", &AgentOptions::default());
    lab.check().passes().covers(&[ETH, IB], 9);
}

#[test]
fn an_identity_that_the_release_denied_stays_denied() {
    let lab = lab_with_released_identities();
    lab.start_agents(&lab.hosts(), &AgentOptions::default());
    released(&lab, &format!("pki deny --dir {PKI} --node r1n2")).exits(0);
    lab.check().findings(&[finding("agent-down").nodes(&["r1n2"])]).drain(&[]);
}

#[test]
fn a_rotation_that_the_release_started_can_be_finished() {
    let lab = released_lab();
    upgrade(&lab);
    released(&lab, &format!("pki rotate start --dir {PKI}")).exits(0);
    current(&lab, &format!("pki issue --renew --dir {PKI}")).exits(0);
    current(&lab, &format!("pki rotate finish --dir {PKI}")).exits(0);
    lab.check().passes().covers(&[ETH, IB], 9);
}
