//! What the history can say the morning after.

use std::time::Duration;

use netcheck_tests::lab::{CTL, ETH, IB, Lab, PKI, Process, netcheck_bin, wait_until};
use serde_json::{Value, json};

const HISTORY: &str = "--history /run/lab/history";

fn history(lab: &Lab, flags: &str) -> String {
    lab.sh(CTL, &format!("TZ=EST5 {} history {HISTORY} {flags}", netcheck_bin()))
}

fn past(lab: &Lab) -> Value {
    serde_json::from_str(&history(lab, "--format json")).unwrap()
}

fn flags(lab: &Lab) -> String {
    lab.netcheck().argv()[1..].join(" ")
}

fn watch(lab: &Lab) -> Process<'_> {
    let flags = flags(lab);
    let watch = lab.spawn(
        CTL,
        &[
            "sh",
            "-c",
            &format!("umask 0; exec {} watch {flags} {HISTORY} --interval 1h", netcheck_bin()),
        ],
    );
    wait_until("the first check is done", || watch.log().contains("pass"));
    watch
}

#[test]
fn a_short_cut_between_two_checks_is_an_incident_and_the_mesh_ends_with_its_watch() {
    let lab = Lab::builder().alone().start();
    let watch = watch(&lab);
    lab.drop_frames(&format!("iifname {:?}", lab.port("r2n2", IB)));
    wait_until("the mesh reports the cut", || watch.log().contains("appeared"));
    lab.stop_dropping();
    wait_until("the incident has ended", || past(&lab)["incidents"][0]["end"].is_string());
    let incidents = past(&lab)["incidents"].clone();
    assert_eq!(
        (incidents.as_array().unwrap().len(), &incidents[0]["nodes"]),
        (1, &json!(["r2n2"])),
        "{incidents:#}"
    );
    assert!(
        history(&lab, "").contains(" EST ") && history(&lab, "--format html").contains("<rect")
    );
    assert_eq!(lab.sh(CTL, "find /run/lab/history -perm /022"), "");

    watch.signal("TERM");
    watch.wait();
    std::thread::sleep(Duration::from_millis(500));
    let probes = lab.count("udp dport 7818");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(probes.frames(), 0);
}

#[test]
fn the_summary_counts_jobs_and_what_enforcing_would_have_done() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    lab.configure(&format!("topology = ['{}']", netcheck_tests::lab::TOPOLOGY));
    let prolog = |job: u32, identity: &str| {
        lab.sh(
            CTL,
            &format!(
                "SLURM_JOB_ID={job} SLURM_JOB_NODELIST='r[1-2]n[1-3]' {} prolog {HISTORY} --pki \
                 {PKI}/{identity}",
                netcheck_bin()
            ),
        )
    };
    prolog(1, "operator");
    prolog(2, "absent");
    lab.black_hole("r1n2", IB);
    prolog(3, "operator");
    let summary = &past(&lab)["summary"];
    assert_eq!(
        ["jobs", "unchecked", "would_stop", "would_drain"].map(|key| summary[key].clone()),
        [json!(3), json!(1), json!(1), json!(["r1n2"])]
    );
    assert!(
        history(&lab, "--job 3").starts_with("The network failed under job 3: Nothing that r1n2")
    );
    assert!(history(&lab, "--job 1").contains("passed their check"));
}

#[test]
fn a_killed_agent_is_no_cut_and_a_node_that_vanished_for_a_moment_is_one() {
    let lab = Lab::builder().racks(2, 3).networks(&[ETH]).alone().start();
    let _watch = watch(&lab);

    lab.drop_frames(&format!("iifname {:?}", lab.port("r2n2", ETH)));
    std::thread::sleep(Duration::from_millis(1200));
    lab.stop_dropping();
    wait_until("the incident has ended", || past(&lab)["incidents"][0]["end"].is_string());

    // The check that the cut brought forward must be over.
    std::thread::sleep(Duration::from_secs(3));
    let searches = lab.count("icmp type echo-request");
    lab.agent("r1n2").kill();
    wait_until("a check has looked for the agent", || searches.frames() > 0);
    let incidents = past(&lab)["incidents"].clone();
    let nodes: Vec<_> = incidents.as_array().unwrap().iter().map(|it| &it["nodes"]).collect();
    assert_eq!(nodes, [&json!(["r2n2"])], "{incidents:#}");
}

#[test]
fn a_restarted_agent_still_knows_that_its_link_dropped() {
    let lab = Lab::builder().racks(1, 4).start();
    for _ in 0..3 {
        lab.unplug("r1n2", IB);
        lab.replug("r1n2", IB);
    }
    lab.check().says("dropped 3 times");
    lab.agent("r1n2").kill();
    lab.restart_agent("r1n2", &Default::default());
    lab.check().says("dropped 3 times");
}

/// Has sacct answer with a script.
fn account(lab: &Lab, script: &str) {
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    lab.configure("slurm.bin = '/run/lab/accounting'");
    let install = r#"mkdir -p "${0%/*}"; printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod +x "$0""#;
    lab.run(CTL, &["sh", "-ec", install, "/run/lab/accounting/sacct", script]).exits(0);
}

#[test]
fn the_accounting_ties_a_fault_to_an_array_task_that_no_prolog_checked() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.black_hole("r1n2", IB);
    lab.sh(CTL, &format!("{} watch {} {HISTORY} --count 1 || true", netcheck_bin(), flags(&lab)));
    account(&lab, "echo '1240|r1n[1-2]|100|Unknown|RUNNING'");
    assert_eq!(past(&lab)["incidents"][0]["jobs"], json!(["1240"]));
    assert!(history(&lab, "--job 1234_5").starts_with("The network failed under job 1234_5"));

    account(&lab, "echo '1241|r2n[1-2]|100|Unknown|RUNNING'");
    assert!(history(&lab, "--job 1241").starts_with("No fault is on record for the nodes"));
    account(&lab, "exit 1");
    assert!(history(&lab, "--job 1241").contains("does not say when it ran"));
}

#[test]
fn a_time_of_day_that_is_still_to_come_ends_the_range_today() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.sh(CTL, &format!("{} watch {} {HISTORY} --count 1", netcheck_bin(), flags(&lab)));
    let around = "--since $(TZ=EST5 date -d '-5 min' +%R) --until $(TZ=EST5 date -d '+5 min' +%R)";
    assert!(history(&lab, around).contains("1 kept run"));
    let reversed = [&netcheck_bin(), "history", "--since", "1h", "--until", "2h"];
    lab.run(CTL, &reversed).exits(3).complains("is after --until");
}
