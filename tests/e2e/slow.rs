//! Delay is blamed on the place that it follows, and weighed against Slurm's timeouts.

use std::time::Duration;

use netcheck_tests::lab::{CTL, ETH, IB, Lab, PKI, finding};

use crate::B;

const QUEUE: Duration = Duration::from_millis(40);

#[test]
fn a_healthy_cluster_gets_its_margins_and_no_advice_to_move() {
    let lab = small_lab();
    let report = lab.netcheck().args(&["--controller", CTL]).report();
    report.passes().slurm_network(ETH, ETH);
    for net in [ETH, IB] {
        for key in ["tcp_timeout_percent", "message_timeout_percent"] {
            let share = report.network(net)["timeouts"][key].as_f64();
            assert!(share.is_some_and(|share| share > 0.0), "{key} is {share:?}\n{report}");
        }
    }
    let outcome = lab.netcheck().run();
    assert!(outcome.exits(0).stdout.contains("Slurm's traffic uses eth0."), "{outcome}");
}

#[test]
fn a_congested_rack_blames_its_leaf() {
    let lab = Lab::start();
    let rack = lab.rack("leaf2");
    lab.congest("leaf2", ETH, QUEUE);
    let report = lab.check();
    report
        .verdict("warn")
        .findings(&[finding("latency").on(ETH).nodes(&rack).switches(&["leaf2"])])
        .drain(&[])
        .all_reachable()
        .asymmetry(&rack, ETH, IB)
        .slurm_network(ETH, IB);
    let rtt_us = report.evidence("latency")["rtt_us"].as_u64();
    assert!(rtt_us >= Some(QUEUE.as_micros() as u64 / 2), "{report}");
}

#[test]
fn congestion_between_all_racks_blames_the_spine() {
    let lab = small_lab();
    for rack in ["leaf1", "leaf2", "leaf3"] {
        lab.congest(rack, IB, QUEUE);
    }
    let spine = finding("latency").on(IB).nodes(&lab.nodes()).switches(&["spine"]);
    lab.check().verdict("warn").findings(&[spine]).drain(&[]);
}

#[test]
fn a_network_that_is_slow_everywhere_blames_no_leaf() {
    // With one node to a rack, no quick pair is left to compare with.
    let lab = Lab::builder().racks(4, 1).start();
    for rack in ["leaf1", "leaf2", "leaf3", "leaf4"] {
        lab.congest(rack, IB, QUEUE);
    }
    let report = lab.netcheck().without_topology().report();
    report.verdict("warn").findings(&[finding("latency").on(IB).nodes(&lab.nodes())]).drain(&[]);
    report.all_reachable().slurm_network(ETH, ETH);
}

#[test]
fn messages_near_their_timeout_point_to_the_better_network() {
    let lab = small_lab();
    let rack = lab.rack("leaf2");
    lab.congest("leaf2", ETH, Duration::from_millis(100));
    let check = || lab.netcheck().args(&["--controller", CTL]);
    check().report().only_kinds(&["latency"]);

    // A connection takes one round trip, which is two thirds of this.
    let report = check().args(&["--tcp-timeout", "150ms"]).report();
    report.only_kinds(&["latency", "message-timeout"]).drain(&[]).slurm_network(ETH, IB);
    report.includes(&finding("message-timeout").on(ETH).nodes(&rack).switches(&["leaf2"]));
    let share = report.network(ETH)["timeouts"]["tcp_timeout_percent"].as_f64();
    assert!(share >= Some(50.0), "{share:?}\n{report}");

    // A connection and an exchange take at least two.
    let report = check().args(&["--message-timeout", "150ms"]).report();
    report.verdict("fail").drain(&[]).slurm_network(ETH, IB);
    report.includes(&finding("message-timeout").on(ETH).nodes(&rack).switches(&["leaf2"]));
}

#[test]
fn nodes_split_between_networks_are_listed() {
    let lab = small_lab();
    let moved = lab.rack("leaf3");
    for host in lab.hosts() {
        for node in &moved {
            lab.edit_hosts(host, node, Some(lab.address(node, IB)));
        }
    }
    let report = lab.check();
    report.verdict("warn").findings(&[finding("config-drift").nodes(&moved)]).drain(&[]);
    let listed = &report.evidence("config-drift")["slurm_networks"];
    assert_eq!(listed[IB.subnet], serde_json::json!(moved), "{report}");
}

#[test]
fn a_starved_host_is_not_a_slow_network() {
    let lab = Lab::builder().alone().start();
    lab.agent(B).starve(Duration::from_millis(100));
    let report = lab.check();
    report.verdict("warn").findings(&[finding("slow-host").nodes(&[B])]).drain(&[]);
    report.all_reachable().slurm_network(ETH, ETH);
}

#[test]
fn a_host_is_not_blamed_for_a_delay_that_other_checks_may_cause() {
    let lab = Lab::start();
    lab.hold_runs(B, 3, CTL, &format!("{PKI}/operator"));
    lab.agent(B).starve(Duration::from_millis(100));
    let report = lab.check();
    let note = format!(
        "{B} answered late while serving several checks at once, so that delay was not judged."
    );
    assert!(report.passes().notes().contains(&note.as_str()), "{report}");
}

#[test]
fn a_check_that_came_by_relay_does_not_linger_as_an_excuse() {
    let lab = Lab::builder().alone().start();
    lab.hold_runs(B, 2, CTL, &format!("{PKI}/operator"));
    lab.unplug(B, ETH);
    lab.check().includes(&finding("unreachable").nodes(&[B]));
    lab.replug(B, ETH);
    lab.flush_neighbours();
    lab.agent(B).starve(Duration::from_millis(100));
    lab.check().includes(&finding("slow-host").nodes(&[B]));
}

#[test]
fn a_round_trip_of_700_ms_is_slow_and_not_lost() {
    let lab = small_lab();
    let rack = lab.rack("leaf2");
    lab.congest("leaf2", IB, Duration::from_millis(700));
    let report = lab.check();
    let slow = finding("latency").on(IB).nodes(&rack).switches(&["leaf2"]);
    report.verdict("warn").findings(&[slow]).drain(&[]).all_reachable();
    assert_eq!(report.network(IB)["probes_lost"], 0, "{report}");
}

/// The fewest nodes that give every leaf two witnesses.
fn small_lab() -> Lab {
    Lab::builder().racks(3, 2).start()
}

#[test]
fn a_queue_that_the_check_fills_itself_is_neither_latency_nor_loss() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.shape_port(B, IB, 25);
    // Whether the first look overflows the queue depends on how its senders meet.
    for _ in 0..20 {
        lab.netcheck().args(&["--probes", "latency"]).report().passes();
    }
}
