//! Partial failures: most packets pass, and the finding still names the cause and its place.

use std::ops::Range;

use netcheck_tests::lab::{CTL, ETH, IB, Lab, PROBES, Report, finding};

use crate::{A, B, C};

/// Lets in ping and netcheck's own ports, and no other connection.
const STRICT_FIREWALL: &[&str] =
    &["ct state established accept", "tcp dport 7818 accept", "meta l4proto tcp drop"];

#[test]
fn heavy_loss_on_a_port_drains_its_node() {
    let lab = small_lab();
    lab.lossy_port(A, IB, 10);
    let report = lab.check();
    report.verdict("fail").findings(&[finding("loss").on(IB).nodes(&[A])]).drain(&[A]);
    report.all_reachable().asymmetry(&[A], IB, ETH).says("of packets from");
    assert_loss(&report, 6.0..14.0);
}

#[test]
fn slight_loss_on_a_port_is_found() {
    let lab = small_lab();
    lab.lossy_port(B, ETH, 3);
    let report = lab.check();
    // This is the limit between `warn` and `fail`, so chance picks the severity.
    report.findings(&[finding("loss").on(ETH).nodes(&[B])]).all_reachable();
    assert_loss(&report, 1.0..5.5);
}

#[test]
fn loss_on_an_uplink_blames_the_leaf_and_drains_nothing() {
    let lab = small_lab();
    let leaf = [finding("loss").on(IB).nodes(&lab.rack("leaf2")).switches(&["leaf2"])];
    lab.lossy_uplink("leaf2", IB, 10);
    lab.check().verdict("fail").findings(&leaf).drain(&[]).all_reachable();

    lab.stop_dropping();
    lab.lossy_uplink("leaf2", IB, 3);
    lab.check().findings(&leaf).drain(&[]).all_reachable();
}

#[test]
fn one_lost_packet_is_no_finding() {
    let lab = small_lab();
    let probes = format!("iifname {:?} {PROBES} meta length < 500", lab.port(A, IB));
    lab.drop_frames(&format!("{probes} numgen inc mod 1000000 == 3"));
    let report = lab.check();
    report.passes();
    assert_eq!(report.network(IB)["probes_lost"], 1, "{report}");
}

#[test]
fn a_dead_lag_member_is_neither_loss_nor_unreachable_pairs() {
    let lab = small_lab();
    let leaf = [finding("bad-path").on(IB).nodes(&lab.rack("leaf3")).switches(&["leaf3"])];
    for members in [2, 8] {
        lab.stop_dropping();
        lab.dead_lag_member("leaf3", IB, members);
        lab.check().verdict("fail").findings(&leaf).drain(&[]).all_reachable();
    }
}

#[test]
fn an_mtu_hole_is_placed_and_measured() {
    // A veth passes four bytes more than its MTU, as room for a VLAN tag.
    let lab = small_lab();
    lab.port_mtu(A, IB, 2044);
    let report = lab.check();
    report.verdict("fail").findings(&[finding("mtu").on(IB).nodes(&[A])]).drain(&[A]);
    assert_eq!(report.all_reachable().evidence("mtu")["path_mtu"], 2044 + 4, "{report}");

    lab.port_mtu(A, IB, IB.mtu);
    lab.uplink_mtu("leaf2", IB, 1500);
    let report = lab.check();
    let leaf = finding("mtu").on(IB).nodes(&lab.rack("leaf2")).switches(&["leaf2"]);
    report.verdict("fail").findings(&[leaf]).drain(&[]);
    assert_eq!(report.all_reachable().evidence("mtu")["path_mtu"], 1500 + 4, "{report}");
}

#[test]
fn a_node_with_another_mtu_is_a_warning() {
    let lab = small_lab();
    lab.sh(B, "ip link set ib0 mtu 2044");
    let report = lab.check();
    report.verdict("warn").findings(&[finding("mtu").on(IB).nodes(&[B])]).drain(&[]);
    assert_eq!(report.evidence("mtu")["path_mtu"], 2044, "{report}");
}

#[test]
fn a_firewall_that_stops_sruns_ports_is_one_finding_for_all_networks() {
    let lab = small_lab();
    lab.firewall(A, STRICT_FIREWALL);
    let report = lab.check();
    report.verdict("fail").findings(&[finding("tcp-blocked").nodes(&[A])]).drain(&[A]);
    report.all_reachable().says("incoming");
}

#[test]
fn three_faults_at_once_are_three_findings() {
    let lab = Lab::start();
    lab.lossy_port(A, ETH, 10);
    lab.port_mtu(B, IB, 2044);
    lab.firewall(C, STRICT_FIREWALL);
    lab.check().verdict("fail").drain(&[A, B, C]).all_reachable().findings(&[
        finding("loss").on(ETH).nodes(&[A]),
        finding("mtu").on(IB).nodes(&[B]),
        finding("tcp-blocked").nodes(&[C]),
    ]);
}

#[test]
fn the_config_moves_the_loss_thresholds() {
    let lab = small_lab();
    lab.lossy_port(A, IB, 5);
    lab.configure("[thresholds]\nloss_fail_percent = 30.0");
    let args = ["--probes", "latency"];
    let report = lab.netcheck().args(&args).report();
    report.verdict("warn").findings(&[finding("loss").on(IB).nodes(&[A])]).drain(&[]);

    lab.configure("[thresholds]\nloss_warn_percent = 20.0\nloss_fail_percent = 30.0");
    lab.netcheck().args(&args).report().passes();
}

#[test]
fn a_node_cut_off_on_its_names_network_is_checked_through_the_other() {
    let lab = small_lab();
    let is_found = |report: Report| {
        report.verdict("fail").findings(&[finding("unreachable").on(ETH).nodes(&[A])]).drain(&[A]);
        report.asymmetry(&[A], ETH, IB).covers(&[ETH, IB], 9);
    };
    lab.unplug(A, ETH);
    is_found(lab.check());

    // Now only a peer can reach it.
    lab.sh(CTL, "ip link delete ib0");
    is_found(lab.check());
}

#[test]
fn a_coordinator_that_is_cut_off_drains_nothing() {
    let lab = small_lab();
    lab.black_hole(CTL, ETH);
    lab.black_hole(CTL, IB);
    lab.netcheck().args(&["--deadline", "4s"]).report().verdict("incomplete").drain(&[]);
}

/// Three leaves are the fewest that can show which uplink is at fault.
fn small_lab() -> Lab {
    Lab::builder().racks(3, 3).start()
}

#[track_caller]
fn assert_loss(report: &Report, percent: Range<f64>) {
    let found = report.evidence("loss")["loss_percent"].as_f64();
    assert!(found.is_some_and(|found| percent.contains(&found)), "not in {percent:?}\n{report}");
}
