//! Each cause of being unreachable gives one finding, which blames the right thing.

use netcheck_tests::lab::{AgentOptions, ETH, IB, IB6, Lab, PROBES, finding};

use crate::{A, B, C};

#[test]
fn a_pulled_cable_blames_the_interface_until_it_is_back() {
    let lab = Lab::start();
    lab.unplug(A, IB);
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(IB).nodes(&[A])])
        .drain(&[A])
        .unreachable(IB, &lab.pairs_across(&[A]))
        .unreachable(ETH, &[])
        .asymmetry(&[A], IB, ETH);
    lab.replug(A, IB);
    lab.check().passes();
}

#[test]
fn a_black_hole_with_a_carrier_blames_the_interface() {
    let lab = Lab::start();
    lab.black_hole(B, IB);
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(IB).nodes(&[B])])
        .drain(&[B])
        .asymmetry(&[B], IB, ETH);
}

#[test]
fn a_cut_uplink_blames_the_leaf_and_drains_nothing() {
    let lab = Lab::start();
    let rack = lab.rack("leaf2");
    lab.cut_uplink("leaf2", IB);
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(IB).nodes(&rack).switches(&["leaf2"])])
        .drain(&[])
        .unreachable(IB, &lab.pairs_across(&rack));
}

#[test]
fn a_cut_uplink_without_a_topology_names_the_group() {
    let lab = Lab::start();
    lab.cut_uplink("leaf2", IB);
    let report = lab.netcheck().without_topology().report();
    let group = finding("unreachable").on(IB).nodes(&lab.rack("leaf2"));
    report.verdict("fail").findings(&[group]).drain(&[]);
}

#[test]
fn a_blocked_pair_blames_neither_end() {
    let lab = Lab::start();
    lab.block(A, B, IB);
    lab.block(B, A, IB);
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(IB)])
        .drain(&[])
        .unreachable(IB, &[(A, B), (B, A)]);
}

#[test]
fn a_one_way_block_has_a_direction() {
    let lab = Lab::start();
    lab.block(C, A, ETH);
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(ETH)])
        .drain(&[])
        .unreachable(ETH, &[(C, A)]);
}

#[test]
fn a_one_way_block_has_a_direction_on_ipv6() {
    let lab = Lab::builder().networks(&[ETH, IB6]).start();
    lab.block(A, C, IB6);
    lab.check().findings(&[finding("unreachable").on(IB6)]).unreachable(IB6, &[(A, C)]);
}

#[test]
fn two_nodes_have_no_witness_so_neither_is_blamed() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.block("r1n1", "r1n2", IB);
    lab.block("r1n2", "r1n1", IB);
    lab.check().verdict("fail").findings(&[finding("unreachable").on(IB)]).drain(&[]);
}

#[test]
fn a_host_that_answers_nowhere_is_down() {
    let lab = Lab::start();
    lab.unplug(B, ETH);
    lab.unplug(B, IB);
    lab.check().verdict("fail").findings(&[finding("node-down").nodes(&[B])]).drain(&[B]);
}

#[test]
fn a_stopped_agent_is_no_reason_to_drain() {
    let lab = Lab::start();
    lab.agent(B).kill();
    let report = lab.check();
    report.verdict("warn").findings(&[finding("agent-down").nodes(&[B])]).drain(&[]);
    report.all_reachable();
}

#[test]
fn a_filtered_host_behind_a_cut_uplink_is_not_down() {
    let lab = Lab::start();
    lab.firewall(B, &["udp dport 7818 drop", "tcp dport 7818 drop"]);
    lab.cut_uplink("leaf2", ETH);
    lab.check().only_kinds(&["unreachable", "agent-down"]).drain(&[]);
}

#[test]
fn without_raw_arp_a_host_is_down_only_if_slurmds_port_is_silent_too() {
    let lab = Lab::builder().racks(2, 3).agents(AgentOptions::default().without_raw()).start();
    lab.check().passes();
    lab.firewall(A, &["tcp dport 6818 accept", "drop"]);
    lab.check().findings(&[finding("agent-down").nodes(&[A])]).drain(&[]);
    lab.firewall(A, &["drop"]);
    lab.check().findings(&[finding("node-down").nodes(&[A])]).drain(&[A]);
}

#[test]
fn a_frozen_agent_is_no_reason_to_drain() {
    let lab = Lab::start();
    lab.agent(B).freeze();
    lab.check().verdict("warn").findings(&[finding("agent-down").nodes(&[B])]).drain(&[]);
}

#[test]
fn no_agent_anywhere_is_incomplete() {
    let lab = Lab::builder().without_agents().start();
    lab.issue_identities();
    lab.check().verdict("incomplete").only_kinds(&["agent-down"]).drain(&[]);
}

#[test]
fn a_filtered_probe_port_is_not_an_unreachable_node() {
    let lab = Lab::start();
    lab.firewall(A, &["ct state established accept", &format!("{PROBES} drop")]);
    let report = lab.check();
    report.verdict("warn").findings(&[finding("probe-blocked").nodes(&[A])]).drain(&[]);
    report.all_reachable();
}

#[test]
fn separate_faults_are_separate_findings() {
    let lab = Lab::start();
    lab.unplug(A, IB);
    lab.block(B, C, ETH);
    lab.check()
        .findings(&[finding("unreachable").on(IB).nodes(&[A]), finding("unreachable").on(ETH)])
        .drain(&[A])
        .unreachable(ETH, &[(B, C)]);
}
