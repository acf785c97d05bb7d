//! Bad input, bad neighbours and abrupt endings.

use std::process::Stdio;
use std::thread;
use std::time::Duration;

use netcheck_tests::lab::{
    CTL, ETH, IB, Lab, PKI, PROBES, finding, netcheck_bin, traffic_bin, wait_until,
};

use crate::{A, B};

#[test]
fn an_agent_survives_garbage_and_its_responder_stays_silent() {
    let lab = Lab::start();
    let replies = lab.count("udp sport 7818");
    lab.run(B, &[&traffic_bin(), "garbage", &lab.address(A, ETH).to_string()]).exits(0);
    assert!(lab.agent(A).is_running(), "{}", lab.agent(A).log());
    assert_eq!(replies.frames(), 0);
    lab.check().passes().covers(&[ETH, IB], 12);
}

#[test]
fn several_runs_at_once_all_pass() {
    let lab = Lab::start();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                lab.check().passes().covers(&[ETH, IB], 12);
            });
        }
    });
}

#[test]
fn probing_stops_after_the_coordinator_is_killed() {
    let lab = Lab::start();
    // Unanswered probes keep the run going for long enough to kill it midway.
    lab.drop_frames(PROBES);
    let probes = lab.count(PROBES);
    let coordinator = lab.netcheck().args(&["--deadline", "60s"]).spawn();
    wait_until("probing has begun", || probes.frames() > 0);
    coordinator.kill();

    wait_until("probing has stopped", || {
        let before = probes.frames();
        thread::sleep(Duration::from_secs(2));
        probes.frames() == before
    });
    lab.stop_dropping();
    lab.check().passes();
}

#[test]
fn a_name_that_does_not_resolve_is_a_finding_and_the_rest_is_checked() {
    let lab = Lab::start();
    let report = lab.netcheck().nodes("r[1-3]n[1-4],ghost").report();
    report.findings(&[finding("name-resolution").nodes(&["ghost"])]).drain(&[]);
    report.covers(&[ETH, IB], 12).all_reachable();
}

#[test]
fn a_hanging_resolver_does_not_hold_up_the_report() {
    let lab = Lab::start();
    // The look-up outlasts the lab's patience with a command, so waiting for it fails the test.
    lab.hang_resolver(CTL);
    let queries = lab.count("udp dport 53");
    let report = lab.netcheck().nodes("ghost,r[1-3]n[1-4]").args(&["--deadline", "5s"]).report();
    report.findings(&[finding("name-resolution").nodes(&["ghost"])]).covers(&[ETH, IB], 12);
    assert!(queries.frames() > 0, "the name server was never asked");
}

#[test]
fn an_agent_whose_port_is_in_use_names_it_and_exits_3() {
    let lab = Lab::builder().racks(1, 2).start();
    let identity = format!("{PKI}/nodes/{A}");
    lab.run(A, &[&netcheck_bin(), "agent", "--pki", &identity]).exits(3).complains("781");
    lab.check().passes();
}

#[test]
fn a_reader_that_leaves_early_causes_no_error() {
    let lab = Lab::start();
    for format in ["text", "json"] {
        let mut command = lab.enter(CTL);
        command.args(lab.netcheck().args(&["--format", format]).argv());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // As `| head` does, but without its race: the reader is gone before the first write.
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{format}");
        assert_eq!(output.status.code(), Some(0), "{format}");
    }
}

#[test]
fn the_text_report_starts_with_the_verdict_and_has_no_colour_in_a_pipe() {
    let lab = Lab::start();
    let healthy = lab.netcheck().run();
    lab.unplug(A, IB);
    let broken = lab.netcheck().run();

    for (outcome, verdict, status) in [(&healthy, "pass", 0), (&broken, "fail", 2)] {
        let first_line = outcome.exits(status).stdout.lines().next().unwrap_or_default();
        assert!(first_line.to_lowercase().contains(verdict), "{outcome}");
        assert!(!outcome.to_string().contains(['\x1b', '\r']), "{outcome}");
    }
    assert!(broken.stdout.contains(A), "{broken}");
}
