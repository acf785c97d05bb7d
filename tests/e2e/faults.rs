//! Faults in netcheck itself: each check ends by its deadline, and drains no healthy node.

use std::time::{Duration, Instant};

use netcheck_tests::lab::{
    AgentOptions, CTL, ETH, IB, Lab, PKI, PROBES, Process, Report, finding, rogue_bin, wait_until,
};

const ROGUE: &str = "r1n1";
const VICTIM: &str = "r2n1";
const HEALTHY: &str = "r2n2";
/// Where the real agent of `ROGUE` listens.
const BACK_PORT: &str = "7900";
const DEADLINE: Duration = Duration::from_secs(6);

#[test]
fn a_run_outlives_an_agent_or_an_interface_and_ends_with_its_coordinator() {
    let lab = lab_with_rogue();
    let idle_files = lab.agent(HEALTHY).open_files();
    // The agents take 6 s to give this run up, and the other steps go on meanwhile.
    let rogue = start_rogue(&lab, &["honest"]);
    lab.drop_frames(PROBES);
    let probes = lab.count(PROBES);
    let coordinator = lab.netcheck().args(&["--deadline", "60s"]).spawn();
    wait_until("probing has begun", || probes.frames() > 0);
    coordinator.kill();
    assert!(lab.agent(HEALTHY).open_files() > idle_files, "the run holds no socket");
    lab.stop_dropping();
    rogue.kill();

    let loses_the_victim = |script: &str| {
        let report = check_with(&lab, &["honest", script]);
        report.verdict("warn").findings(&[finding("agent-down").nodes(&[VICTIM])]);
        report.drain(&[]).all_reachable();
    };
    for signal in ["STOP", "KILL"] {
        loses_the_victim(&format!("kill -s {signal} {}", lab.agent(VICTIM).pid()));
        let twice = r#""$@" & echo $! >/run/lab/first; wait; exec env -u NOTIFY_SOCKET "$@""#;
        let options = AgentOptions::default();
        let supervised = options.clone().wrapper(&["sh", "-c", twice, "sh"]);
        lab.restart_agent(VICTIM, if signal == "KILL" { &supervised } else { &options });
    }
    loses_the_victim("kill -s KILL $(cat /run/lab/first)");

    // The restarted agent takes part in this one.
    let report = check_with(&lab, &["honest", "ip link delete ib0"]);
    report.verdict("fail").findings(&[finding("unreachable").on(IB).nodes(&[ROGUE])]);
    report.drain(&[ROGUE]);

    wait_until("every run has ended", || lab.agent(HEALTHY).open_files() == idle_files);
}

#[test]
fn loss_on_the_control_path_is_not_blamed_on_the_network() {
    let lab = Lab::builder().racks(2, 2).start();
    // Every fifth packet of each path. A random fifth could be any run of packets at all, and one
    // count for all paths can fall in step with a relay's retries and drop every one.
    let hosts = lab.hosts();
    for net in [ETH, IB] {
        for (from, to) in hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to))) {
            let (from, to) = (lab.address(from, net), lab.address(to, net));
            lab.drop_frames(&format!(
                "iifname \"port*\" ip saddr {from} ip daddr {to} udp sport . udp dport {{ 7817 . \
                 7818-65535, 7818-65535 . 7817 }} numgen inc mod 5 == 0"
            ));
        }
    }
    // At the default deadline, QUIC's backoff outlasts the check's patience once in some
    // hundreds of runs.
    lab.netcheck().args(&["--deadline", "20s"]).report().passes().covers(&[ETH, IB], 4);
}

#[test]
fn an_agent_whose_replies_are_broken_is_left_out() {
    let lab = lab_with_rogue();
    for (vice, reason) in [
        ("huge", "over the limit"),
        ("malformed", "malformed"),
        ("vast-host", "cannot exist"),
        ("absurd", "round trips"),
    ] {
        let report = check_with(&lab, &[vice]);
        report.findings(&[finding("agent-down").nodes(&[ROGUE])]).says(reason);
        report.verdict("warn").drain(&[]).all_reachable();
    }

    let report = check_with(&lab, &["rambling"]);
    report.verdict("incomplete").drain(&[]);
    let notes = report.notes().concat();
    assert!(notes.contains(ROGUE) && notes.len() < 4096, "{} bytes of notes", notes.len());
    assert!(!notes.contains(char::is_control), "{notes:?}");
}

#[test]
fn a_lying_agent_gets_no_other_node_drained() {
    let lab = lab_with_rogue();
    let report = check_with(&lab, &["all-lost"]);
    report.findings(&[finding("probe-blocked").nodes(&[ROGUE])]).drain(&[]).all_reachable();

    // One witness is enough to warn of a second holder of an address, but not to drain its owner.
    let report = check_with(&lab, &["slander"]);
    report.includes(&finding("tcp-blocked").nodes(&[ROGUE]));
    assert!(report.json["drain"].as_array().unwrap().iter().all(|it| it == ROGUE), "{report}");
    report.only_kinds(&["tcp-blocked", "duplicate-address"]);
}

#[test]
fn an_agent_of_another_version_is_named_with_both_versions_and_is_not_drained() {
    let lab = lab_with_rogue();
    for (vice, version) in [("older", "0.1.0"), ("newer", "7.1.0")] {
        let report = check_with(&lab, &[vice]);
        report.verdict("warn").findings(&[finding("agent-down").nodes(&[ROGUE])]).drain(&[]);
        report.says(version).says(env!("CARGO_PKG_VERSION")).says("Install the same version");
    }
}

#[test]
fn a_check_passes_during_a_flood_and_the_agent_stays_small() {
    let lab = Lab::builder().racks(2, 2).start();
    let agent = lab.agent(VICTIM);
    let idle_kib = agent.status("VmRSS");
    let flood = lab.spawn(CTL, &[&rogue_bin(), "flood", &lab.address(VICTIM, ETH).to_string()]);
    wait_until_ready(&flood);

    lab.check().passes().covers(&[ETH, IB], 4);
    assert!(flood.is_running(), "{}", flood.log());
    assert!((200..400).contains(&agent.open_files()), "{} open files", agent.open_files());
    let peak_kib = agent.status("VmHWM");
    assert!(peak_kib < idle_kib + 8 * 1024, "from {idle_kib} KiB to {peak_kib} KiB");
}

fn lab_with_rogue() -> Lab {
    let lab = Lab::builder().racks(2, 2).start();
    let config = format!("[agent]\ncontrol_port = {BACK_PORT}\n");
    lab.restart_agent(ROGUE, &AgentOptions::default().config(&config));
    lab
}

/// `conduct` is a vice, and perhaps a script to run on `ROGUE` in the middle of the run.
fn start_rogue<'a>(lab: &'a Lab, conduct: &[&str]) -> Process<'a> {
    let identity = format!("{PKI}/nodes/{ROGUE}");
    let rogue =
        lab.spawn(ROGUE, &[&[&rogue_bin(), "agent", &identity, BACK_PORT], conduct].concat());
    wait_until_ready(&rogue);
    rogue
}

#[track_caller]
fn check_with(lab: &Lab, conduct: &[&str]) -> Report {
    let (rogue, started) = (start_rogue(lab, conduct), Instant::now());
    let report = lab.netcheck().args(&["--deadline", &format!("{DEADLINE:?}")]).report();
    // The margin is for entering the lab.
    assert!(started.elapsed() < DEADLINE + Duration::from_secs(2), "{conduct:?} overran\n{report}");
    rogue.kill();
    report
}

fn wait_until_ready(rogue: &Process) {
    wait_until("the rogue is ready", || {
        assert!(rogue.is_running(), "{}", rogue.log());
        rogue.log().contains("ready")
    });
}
