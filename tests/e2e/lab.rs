//! The lab's own faults, confirmed without netcheck: a fault that does nothing proves nothing.

use std::time::Duration;

use netcheck_tests::lab::{BROADCASTS, CTL, ETH, IB, IB6, Lab, Network, wait_until};

use crate::{A, B, C};

#[test]
fn each_host_has_its_own_name_files_and_interfaces() {
    let lab = Lab::builder().without_agents().start();
    lab.add_nic(A, ETH.via("eth1"), lab.spare_address(Some("leaf1"), ETH));
    lab.edit_hosts(A, B, None);
    assert_eq!(lab.sh(A, "hostname"), "r1n2\n");
    lab.run(A, &["test", "-e", "/sys/class/net/eth1"]).exits(0);
    lab.run(B, &["test", "-e", "/sys/class/net/eth1"]).exits(1);
    lab.run(A, &["getent", "hosts", B]).exits(2);
    lab.run(C, &["getent", "hosts", B]).exits(0);
    assert_eq!(lab.sh(A, "find /etc/netcheck/ /etc/slurm/ -mindepth 1"), "");
}

#[test]
fn faults_cut_what_they_name_on_flat_and_routed_networks() {
    for builder in [Lab::builder(), Lab::builder().routed()] {
        let lab = builder.networks(&[ETH, IB6]).without_agents().start();
        for net in [ETH, IB6] {
            let reaches = |from, to| ping(&lab, from, to, net, "-c1 -W0.3").is_some();
            assert!(reaches(CTL, A) && reaches(A, B) && reaches(B, C));
            lab.block(A, B, net);
            assert!(!reaches(A, B) && reaches(A, C));
            lab.stop_dropping();
            lab.black_hole("r1n1", net);
            assert!(!reaches(B, "r1n1") && reaches(B, A));
            lab.unplug("r2n1", net);
            assert!(!reaches(A, "r2n1"));
            lab.replug("r2n1", net);
            assert!(reaches("r2n1", "r2n2"));
            lab.cut_uplink("leaf3", net);
            assert!(!reaches(A, C) && reaches(C, "r3n2"));
        }
    }
}

#[test]
fn grey_faults_spare_some_traffic() {
    let lab = Lab::builder().without_agents().start();
    lab.port_mtu(A, IB, 1500);
    assert!(ping(&lab, B, A, IB, "-c1 -W1").is_some());
    assert!(ping(&lab, B, A, IB, "-c1 -W0.3 -s3000").is_none());

    let (answers, asked) = (lab.count("icmp type echo-reply"), 200);
    let answered = |from, to| {
        let before = answers.frames();
        ping(&lab, from, to, ETH, &format!("-c{asked} -i0.002 -W0.2"));
        answers.frames() - before
    };
    assert_eq!([answered(A, B), answered(CTL, C)], [asked; 2]);
    lab.lossy_port(A, ETH, 20);
    lab.lossy_uplink("leaf3", ETH, 20);
    assert!((1..asked).contains(&answered(A, B)) && (1..asked).contains(&answered(CTL, C)));

    lab.dead_lag_member("leaf2", IB, 4);
    let resets = lab.count("tcp flags & rst == rst");
    let connect = format!("timeout 0.5 bash -c ': </dev/tcp/{B}-ib0/9'");
    lab.sh(A, &format!("for _ in $(seq 60); do {connect} & done; wait"));
    assert!((1..60).contains(&resets.frames()));
}

#[test]
fn storm_control_cuts_a_burst_of_address_resolution() {
    let lab = Lab::builder().without_agents().start();
    lab.storm_control(&[CTL], ETH, 1, 3);
    let (requests, replies) = (lab.count(BROADCASTS), lab.count("arp operation reply"));
    let nodes = lab.nodes().join(" ");
    lab.sh(CTL, &format!("for node in {nodes}; do ping -c1 -W0.3 $node & done; wait"));
    assert!(requests.frames() >= 12 && (3..12).contains(&replies.frames()));
    lab.flush_neighbours();
    assert_eq!(lab.sh(A, "ip neigh"), "");
}

#[test]
fn congestion_delays_the_path_into_a_rack() {
    for builder in [Lab::builder(), Lab::builder().routed()] {
        let lab = builder.without_agents().start();
        lab.congest("leaf2", ETH, Duration::from_millis(200));
        let slowest = ping(&lab, A, B, ETH, "-c3 -i0.3 -W5").expect("nothing is lost");
        assert!(slowest > 100.0, "{slowest} ms");
    }
}

#[test]
fn a_frozen_process_ends_with_the_lab() {
    let lab = Lab::builder().racks(1, 2).without_agents().start();
    let process = lab.spawn(A, &["sleep", "100"]);
    let status = format!("/proc/{}/status", process.pid());
    process.freeze();
    wait_until("it is frozen", || lab.read(&status).contains("stopped"));
    let root = lab.path("/run/lab");
    drop(lab);
    assert!(!root.exists());
}

/// The slowest round trip in milliseconds, if there was any.
fn ping(lab: &Lab, from: &str, to: &str, net: Network, options: &str) -> Option<f64> {
    let script = format!("ping -nq {options} {}", lab.address(to, net));
    let printed = lab.run(from, &["sh", "-c", &script]).stdout;
    printed.split_once(" = ")?.1.split('/').nth(2)?.parse().ok()
}
