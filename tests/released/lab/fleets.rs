//! Clusters in the middle of an upgrade.

use netcheck_tests::lab::{AgentOptions, ETH, IB, Lab, netcheck_bin};

use crate::faults::{CULPRIT, Fault};
use crate::{lab_with_released_identities, released_agent, released_bin, released_lab, small_lab};

fn finds_each_fault(coordinator: &str, start: impl Fn() -> Lab) {
    let check = |lab: &Lab| lab.netcheck().binary(coordinator).report();
    check(&start()).passes().covers(&[ETH, IB], 9);
    for fault in Fault::ALL {
        let lab = start();
        fault.inject(&lab);
        fault.assert_found_in(&check(&lab));
    }
}

/// Every rack has agents of both versions.
fn mixed_lab(culprits_side: &AgentOptions, others: &AgentOptions) -> Lab {
    let lab = lab_with_released_identities();
    let some = ["r1n1", "r1n3", CULPRIT, "r3n1", "r3n3"];
    let rest: Vec<_> = lab.hosts().into_iter().filter(|host| !some.contains(host)).collect();
    lab.start_agents(&some, culprits_side);
    lab.start_agents(&rest, others);
    lab
}

#[test]
fn released_agents_serve_the_current_coordinator() {
    finds_each_fault(&netcheck_bin(), released_lab);
}

#[test]
fn current_agents_serve_the_released_coordinator() {
    finds_each_fault(&released_bin(), || small_lab().start());
}

#[test]
fn a_mixed_fleet_serves_the_current_coordinator() {
    finds_each_fault(&netcheck_bin(), || mixed_lab(&released_agent(), &AgentOptions::default()));
}

#[test]
fn a_mixed_fleet_serves_the_released_coordinator() {
    finds_each_fault(&released_bin(), || mixed_lab(&AgentOptions::default(), &released_agent()));
}
