//! netcheck under the real slurmctld, slurmd and munged.

use netcheck_tests::lab::{CTL, ETH, IB, Lab, Outcome, Report, Slurm, finding};

use crate::{A, B};

const ENFORCE: &str = "[prolog]\nenforce = true\ndeadline = '8s'\n";
const HISTORY: &str = "/var/lib/netcheck/history";

#[test]
fn prolog_slurmctld_observes_then_drains_and_resume_returns_what_is_repaired() {
    let lab = Lab::builder().racks(2, 4).start();
    let slurm = lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    lab.black_hole(A, IB);
    let job = complete(&slurm, &["--nodes=4"]);
    assert_eq!(slurm.output(&job), "r1n[1-4] 0\n");
    assert_eq!(drained(&slurm), "");
    let kept = lab.sh(CTL, &format!("cat {HISTORY}/job-{job}.*.json"));
    Report { json: serde_json::from_str(&kept).unwrap() }.verdict("fail").drain(&[A]);

    lab.configure(ENFORCE);
    lab.black_hole(B, IB);
    slurm.wait_until_idle(&lab.nodes());
    let job = complete(&slurm, &["--nodes=5-7", "--exclude=r1n4"]);
    assert_eq!(slurm.output(&job), "r1n[1,3],r2n[1-2,4] 1\n");
    assert_eq!(drained(&slurm), format!("{A},{B}"));
    for reason in slurm.drained().values() {
        assert!(reason.starts_with("netcheck: unreachable: "), "{reason}");
    }

    lab.stop_dropping();
    lab.black_hole(B, IB);
    slurm.take_out("r1n4", "DRAIN", "NHC: a fan has failed");
    prints(netcheck(&lab, "resume --check-only -w r1n2").exits(0), "r1n2 passes.");
    assert_eq!(drained(&slurm), format!("{A},r1n4,{B}"));
    let resumed = netcheck(&lab, "resume");
    prints(resumed.exits(2), "r1n2 passes, and is back in service");
    prints(&resumed, "r2n3 stays drained");
    prints(netcheck(&lab, "resume -w r1n4").exits(0), "left alone");
    assert_eq!(drained(&slurm), format!("r1n4,{B}"));
    assert_eq!(slurm.drained()["r1n4"], "NHC: a fan has failed");
}

#[test]
fn a_soak_returns_only_the_node_whose_link_has_held() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    [A, B]
        .into_iter()
        .for_each(|node| slurm.take_out(node, "DRAIN", "netcheck: unreachable: no carrier"));
    for _ in 0..3 {
        lab.unplug(B, IB);
        lab.replug(B, IB);
    }
    let sent = lab.count(&format!("ip saddr {} udp dport 7818", lab.address(A, IB)));
    netcheck(&lab, "resume --check-only -w r1n2").exits(0);
    let once = sent.frames();
    let soaked = netcheck(&lab, "resume --soak 1s");
    prints(soaked.exits(2), "r2n3 stays drained: ib0 on r2n3 dropped 3 times");
    assert_eq!(drained(&slurm), B);
    assert!(2 * sent.frames() > 5 * once, "r1n2 was checked only once");
}

#[test]
fn as_prolog_a_bad_node_drains_itself_and_the_job_moves() {
    let lab = Lab::builder().racks(2, 4).start();
    let wrapper = lab.install_netcheck();
    let slurm = lab.start_slurm(&format!("Prolog={wrapper}\nPrologFlags=Alloc,DeferBatch"));
    for node in lab.nodes() {
        lab.write_etc(node, "netcheck/netcheck.toml", ENFORCE);
    }
    lab.black_hole(A, IB);
    let job = complete(&slurm, &["--nodes=4"]);
    assert_eq!(slurm.job_field(&job, "RestartCnt"), "1");
    assert!(
        !slurm
            .ask(&format!("scontrol show hostnames {}", slurm.job_field(&job, "NodeList")))
            .contains(A)
    );
    assert_eq!(drained(&slurm), A);
    let reason = &slurm.drained()[A];
    assert!(reason.starts_with("netcheck: unreachable: "), "{reason}");
}

#[test]
fn a_switch_fault_requeues_a_batch_job_only_as_often_as_allowed() {
    let lab = Lab::builder().racks(2, 3).start();
    let slurm = lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    lab.configure(&format!("{ENFORCE}requeues = 1"));
    lab.cut_uplink("leaf2", IB);
    let job = complete(&slurm, &["--nodes=6"]);
    assert_eq!(slurm.output(&job), "r1n[1-3],r2n[1-3] 1\n");
    // Stopping an interactive job would kill it.
    slurm.srun(CTL, &["--nodes=6", "true"]).exits(0);
    assert_eq!(drained(&slurm), "");
}

#[test]
fn slurm_says_which_nodes_are_meant_and_need_not_answer() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    report(&lab, "--all").passes().covers(&[ETH, IB], 6);

    let job = slurm.sbatch(&["--nodelist=r1n[1-2],r2n1", "--switches=1@0:01"], "sleep 600");
    slurm.wait_for(&job, "RUNNING");
    report(&lab, &format!("--job {job}")).passes().covers(&[ETH, IB], 3);
    let placed = report(&lab, &format!("topology --job {job}"));
    placed.only_kinds(&["placement"]).says("max_switch_wait");
    assert_eq!(placed.json["placement"]["leaves"], serde_json::json!(["leaf1", "leaf2"]));
    netcheck(&lab, "--job 999").exits(3);

    let inside = slurm.sbatch(&["--nodelist=r2n[2-3]"], "/usr/local/bin/netcheck --format json");
    slurm.wait_for(&inside, "COMPLETED");
    let json = serde_json::from_str(&slurm.output(&inside)).unwrap();
    Report { json }.passes().covers(&[ETH, IB], 2);

    slurm.take_out(B, "DOWN", "no power");
    lab.unplug(B, ETH);
    lab.unplug(B, IB);
    for (args, nodes) in [("--all", 5), ("--partition leaf2", 2)] {
        let report = report(&lab, args);
        report.passes().covers(&[ETH, IB], nodes);
        notes(&report, "Set aside, as Slurm has them down or powered off: r2n3");
    }

    slurm.controller().freeze();
    let frozen = report(&lab, "--partition leaf1");
    notes(frozen.all_reachable().covers(&[ETH, IB], 3).drain(&[]), "were not set aside");
    report(&lab, "--nodes r1n[1-3]").covers(&[ETH, IB], 3);
    report(&lab, "topology").verdict("pass");
}

#[test]
fn the_controller_is_quiet_when_idle_and_names_polling() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("MessageTimeout=2");
    report(&lab, "controller --interval 1s").verdict("pass").findings(&[]);

    let poll = ["sh", "-c", "while sinfo >/dev/null; do :; done"];
    let poller = lab.spawn("r1n1", &poll);
    let polled = report(&lab, "controller --interval 2s");
    polled.verdict("warn").findings(&[finding("rpc-load")]).says("come from root");
    poller.kill();

    slurm.controller().freeze();
    netcheck(&lab, "controller").exits(3).complains("cannot sample slurmctld");
}

#[test]
fn storm_control_fails_a_wide_srun_but_not_a_narrow_one_and_is_named() {
    let lab = Lab::builder().racks(4, 4).networks(&[ETH]).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("TreeWidth=50");
    let launch = |nodes| {
        slurm.wait_until_idle(&lab.nodes());
        lab.flush_neighbours();
        slurm.srun("r1n1", &[nodes, "hostname"])
    };
    let started = |outcome: Outcome| outcome.exits(0).stdout.lines().count();

    lab.storm_control(&lab.nodes(), ETH, 1, 3);
    assert_eq!(started(launch("--nodes=2")), 2);
    let wide = launch("--nodes=16");
    assert_ne!(wide.complains("Communication connection failure").status, Some(0));
    let named = report(&lab, "--all");
    named.verdict("fail").findings(&[finding("storm-control").on(ETH)]).drain(&[]);

    lab.stop_dropping();
    assert_eq!(started(launch("--nodes=2")), 2);
    assert_eq!(started(launch("--nodes=16")), 16);
    report(&lab, "--all").passes();
}

/// Runs a batch job, which prints its nodes and how often it was requeued, and returns its id.
#[track_caller]
fn complete(slurm: &Slurm, args: &[&str]) -> String {
    let job = slurm.sbatch(args, r#"echo "$SLURM_JOB_NODELIST" "${SLURM_RESTART_COUNT:-0}""#);
    slurm.wait_for(&job, "COMPLETED");
    job
}

fn drained(slurm: &Slurm) -> String {
    slurm.drained().into_keys().collect::<Vec<_>>().join(",")
}

/// As an admin types it on the controller: every file is found where a site has it.
fn netcheck(lab: &Lab, args: &str) -> Outcome {
    lab.run(
        CTL,
        &["/usr/local/bin/netcheck"].into_iter().chain(args.split(' ')).collect::<Vec<_>>(),
    )
}

#[track_caller]
fn report(lab: &Lab, args: &str) -> Report {
    Report::new(&netcheck(lab, &format!("{args} --format json")))
}

#[track_caller]
fn prints(outcome: &Outcome, text: &str) {
    assert!(outcome.stdout.contains(text), "expected {text:?}\n{outcome}");
}

#[track_caller]
fn notes(report: &Report, text: &str) {
    assert!(report.notes().iter().any(|note| note.contains(text)), "no note {text:?}\n{report}");
}
