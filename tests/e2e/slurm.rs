//! netcheck under the real slurmctld, slurmd and munged.

use netcheck_tests::lab::{
    BROADCASTS, CTL, ETH, IB, Lab, Outcome, Report, Slurm, finding, wait_until,
};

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
    let job = complete(&slurm, &["--nodes=5-7", "--exclude=r1n4", "--comment=mine"]);
    assert_eq!(slurm.output(&job), "r1n[1,3],r2n[1-2,4] 1\n");
    assert_eq!(drained(&slurm), format!("{A},{B}"));
    let (comment, own) = (slurm.job_field(&job, "Admin_Comment"), slurm.job_field(&job, "Comment"));
    assert!(
        comment.starts_with("netcheck: stopped this job: ") && own == "mine",
        "{comment}, {own}"
    );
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
fn a_job_is_steered_around_a_dead_uplink_unless_it_cannot_run_elsewhere() {
    let lab = Lab::builder().racks(3, 2).start();
    let slurm = lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    slurm.ask("scontrol delete PartitionName=leaf1");
    lab.configure(ENFORCE);
    lab.cut_uplink("leaf1", IB);
    let job = complete(&slurm, &["--nodes=3"]);
    assert_eq!(slurm.output(&job), "r2n[1-2],r3n1 1\n");
    assert!(slurm.job_field(&job, "Admin_Comment").starts_with("netcheck: moved this job"));
    let reserved = slurm.ask("scontrol --oneliner show reservation");
    assert!(reserved.contains("Duration=00:01:00 Nodes=r1n[1-2] "), "{reserved}");
    slurm.ask("scontrol delete ReservationName=netcheck-switch-leaf1");
    assert_eq!(slurm.output(&complete(&slurm, &["--nodes=6"])), "r1n[1-2],r2n[1-2],r3n[1-2] 0\n");
    assert_eq!(drained(&slurm), "");
}

#[test]
fn a_nodes_own_prolog_steers_its_job_around_a_broken_pair() {
    let lab = Lab::builder().racks(2, 3).start();
    let slurm = lab
        .start_slurm(&format!("Prolog={}\nPrologFlags=Alloc,DeferBatch", lab.install_netcheck()));
    lab.nodes().into_iter().for_each(|node| lab.write_etc(node, "netcheck/netcheck.toml", ENFORCE));
    lab.block("r1n1", A, IB);
    assert_eq!(slurm.output(&complete(&slurm, &["--nodes=4"])), "r1n[2-3],r2n[1-2] 1\n");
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

#[test]
fn a_sleeping_node_is_left_out_and_an_address_set_at_run_time_is_followed() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm(
        "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=3600\nSuspendTimeout=1",
    );
    slurm.ask(&format!("scontrol update NodeName={B} State=POWER_DOWN"));
    wait_until("Slurm powers the node down", || {
        slurm.ask(&format!("sinfo -h -N -n {B} -p all -o %T")).contains(['~', '%'])
    });
    [ETH, IB].into_iter().for_each(|net| lab.unplug(B, net));
    slurm.ask(&format!("scontrol update NodeName={A} NodeAddr={}", lab.address(A, ETH)));
    lab.edit_hosts(CTL, A, Some(lab.spare_address(None, ETH)));
    lab.drop_frames(&format!("udp dport 7818 {BROADCASTS}"));

    let report = report(&lab, "--nodes r[1-2]n[1-3]");
    notes(report.passes().covers(&[ETH, IB], 5), "powered off or on their way up: r2n3");
    notes(&report, "where the running controller has them");
}

#[test]
fn health_drains_an_idle_node_and_returns_it_but_not_anothers_or_one_that_keeps_failing() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    let health = |node: &str| {
        lab.write_etc(
            node,
            "netcheck/netcheck.toml",
            "[health]\nenforce = true\npasses = 2\nreturns_per_day = 1",
        );
        let outcome = lab.run(
            node,
            &["env", "-i", &format!("SLURMD_NODENAME={node}"), "/usr/local/bin/netcheck-health"],
        );
        outcome.exits(0).stderr.clone()
    };
    let rpcs = lab.count("tcp dport 6817 meta length > 100");
    assert_eq!((health(A).as_str(), rpcs.frames()), ("", 0));

    slurm.take_out(B, "DRAIN", "a fan has failed");
    for last_word in ["back in service", "keeps failing"] {
        lab.black_hole(A, IB);
        let said = health(A);
        assert!(said.contains("drained r1n2"), "{said}");
        assert_eq!(health("r1n1"), "");
        lab.stop_dropping();
        assert!(health(A).contains("passed 1 of 2") || last_word == "keeps failing");
        let said = health(A);
        assert!(said.contains(last_word), "{said}");
        health(B);
    }
    assert_eq!(drained(&slurm), format!("{A},{B}"));
    assert_eq!(slurm.drained()[B], "a fan has failed");
}

#[test]
fn by_hand_a_reservation_is_checked_and_drained_and_resume_keeps_its_report() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    slurm.ask(
        "scontrol create reservation ReservationName=rack StartTime=now Duration=10 Users=root \
         Nodes=r1n[1-4],r2n1",
    );
    report(&lab, "--reservation rack").passes().covers(&[ETH, IB], 5);
    netcheck(&lab, "--reservation other").exits(3).complains("no reservation");
    lab.black_hole(A, IB);
    netcheck(&lab, "--reservation rack --drain").exits(2).complains("drained r1n2");
    assert_eq!(drained(&slurm), A);
    lab.stop_dropping();
    prints(netcheck(&lab, "resume").exits(0), &format!("see {HISTORY}/resume-r1n2."));
}

#[test]
fn the_self_test_passes_a_sound_hook_and_names_what_to_mend() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    let self_test = || netcheck(&lab, "prolog --self-test");
    prints(self_test().exits(0), "It may drain nodes");

    lab.sh(CTL, "/usr/local/bin/netcheck pki init --dir /run/lab/other");
    lab.configure("operator_identity = '/run/lab/other/operator'");
    prints(self_test().exits(2), "authority");
    lab.sh(
        CTL,
        "chmod -x /run/lab/bin/netcheck; cp /run/lab/bin/netcheck /run/lab/aside; chmod +x \
         /run/lab/aside",
    );
    prints(
        lab.run(CTL, &["/run/lab/aside", "prolog", "--self-test"]).exits(2),
        "neither /usr/bin nor /usr/local/bin",
    );
}

#[test]
#[ignore = "needs root"]
fn the_self_test_runs_as_slurms_user() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    // Only the commands read it again, so to slurmctld this user stays a stranger.
    lab.sh(CTL, "sed -i s/^SlurmUser=root/SlurmUser=daemon/ /etc/slurm/slurm.conf");
    let outcome = netcheck(&lab, "prolog --self-test");
    ["It cannot drain a node", "Permission denied"]
        .into_iter()
        .for_each(|words| prints(outcome.exits(2), words));
}

#[test]
fn srun_launches_across_partitions_and_limits_and_past_busy_nodes() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("EnforcePartLimits=ALL\nSelectType=select/cons_tres");
    slurm.ask(
        "scontrol update PartitionName=all State=INACTIVE; scontrol update PartitionName=leaf1 \
         MaxTime=2",
    );
    let job = slurm.sbatch(&["--partition=leaf2", "--nodelist=r2n3"], "sleep 600");
    slurm.wait_for(&job, "RUNNING");
    let report = report(&lab, "--launch srun --nodes r[1-2]n[1-3]");
    report.covers(&[ETH, IB], 5).says("a job fills it");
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

#[test]
fn the_self_test_fails_a_hook_that_is_commented_out() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.write(
        "/run/lab/site-prolog",
        &format!("#!/bin/sh\n# {} || exit 1\n", lab.install_netcheck()),
    );
    lab.write(
        "/run/lab/slurm/slurm.conf",
        &format!("{}Prolog=/run/lab/site-prolog\n", lab.slurm_conf()),
    );
    prints(netcheck(&lab, "prolog --self-test").exits(2), "No prolog in slurm.conf runs netcheck");
}

#[test]
#[ignore = "needs root"]
fn one_command_gives_slurms_user_an_identity_that_outlasts_a_change_of_authority() {
    let lab = Lab::builder().racks(1, 2).start();
    let wrapper = lab.install_netcheck();
    lab.write(
        "/run/lab/slurm/slurm.conf",
        &format!("{}SlurmUser=daemon\nPrologSlurmctld={wrapper}\n", lab.slurm_conf()),
    );
    // The copy that release 0.1.0 had admins make.
    lab.sh(CTL, "cp -r /etc/netcheck/pki/operator /etc/netcheck/operator");
    lab.configure("operator_identity = '/etc/netcheck/operator'");
    netcheck(&lab, "prolog --set-up --pki /etc/netcheck/pki");
    assert_eq!(lab.sh(CTL, "stat -c %U /etc/netcheck/pki/authority-key.pem").trim(), "root");
    prints(netcheck(&lab, "prolog --set-up").exits(0), "belong to daemon");

    for step in ["rotate start", "issue --renew", "rotate finish"] {
        netcheck(&lab, &format!("pki {step}")).exits(0);
    }
    let hook = format!(
        "SLURM_JOB_ID=1 SLURM_JOB_NODELIST='r1n[1-2]' setpriv --reuid=daemon {wrapper} 2>&1; ls \
         /var/lib/netcheck/history"
    );
    let said = lab.sh(CTL, &hook);
    assert!(
        said.contains("job-1.") && !said.contains("not checked") && !said.contains("incomplete"),
        "{said}"
    );
}

#[test]
fn the_self_test_fails_a_hook_that_slurmctld_has_not_loaded() {
    let lab = Lab::builder().racks(1, 2).start();
    let wrapper = lab.install_netcheck();
    lab.start_slurm("");
    lab.sh(CTL, &format!("echo PrologSlurmctld={wrapper} >>/etc/slurm/slurm.conf"));
    prints(netcheck(&lab, "prolog --self-test").exits(2), "did not call the hook");
}

#[test]
fn the_self_test_on_a_node_shows_that_its_slurmd_calls_the_hook() {
    let lab = Lab::builder().racks(1, 2).start();
    let wrapper = lab.install_netcheck();
    lab.start_slurm(&format!("Prolog={wrapper}\nPrologFlags=Alloc"));
    let outcome = lab.run(A, &["/usr/local/bin/netcheck", "prolog", "--self-test"]);
    prints(outcome.exits(0), "slurmd called it for a test job");
}

#[test]
fn a_job_that_fits_only_behind_a_dead_uplink_runs_there() {
    let lab = Lab::builder()
        .named_racks(&[
            ("leaf1", &["a1"]),
            ("leaf2", &["b1", "b2", "b3", "b4"]),
            ("leaf3", &["c1", "c2"]),
        ])
        .start();
    let slurm = lab.start_slurm(&format!("PrologSlurmctld={}", lab.install_netcheck()));
    lab.configure(ENFORCE);
    lab.cut_uplink("leaf2", IB);
    assert_eq!(slurm.output(&complete(&slurm, &["--nodes=4"])), "b[1-4] 1\n");
    assert_eq!(drained(&slurm), "");
}

#[test]
fn a_waiting_job_gets_its_nodes_back_from_any_hook_that_reaches_slurm() {
    let lab = Lab::builder().racks(1, 3).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    let job = slurm.sbatch(&["--hold", "--exclude=r1n[1-2]"], "true");
    let moved = serde_json::json!([{"job": job, "added": [A], "at": std::time::UNIX_EPOCH}]);
    lab.sh(CTL, &format!("mkdir -p {HISTORY}; echo '{moved}' >{HISTORY}/.moved.state"));
    let prolog = |flags: &str| {
        lab.sh(
            CTL,
            &format!(
                "SLURM_JOB_ID=9 SLURM_JOB_NODELIST=r1n3 /usr/local/bin/netcheck prolog {flags} 2>&1"
            ),
        )
    };

    lab.write(
        "/run/lab/elsewhere.conf",
        &format!("{}SlurmctldPort=1\nMessageTimeout=1\n", lab.slurm_conf()),
    );
    assert!(!prolog("--slurm-conf /run/lab/elsewhere.conf").contains("again"));
    assert!(prolog("").contains("may use all its nodes again"));
    assert_eq!(slurm.ask(&format!("squeue --noheader --jobs={job} --format=%x")), "r1n1");
}

#[test]
fn a_diskless_node_that_drained_itself_returns_after_a_boot() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    lab.write_etc(A, "netcheck/netcheck.toml", "[health]\nenforce = true\npasses = 1");
    let health = || lab.sh(A, "/usr/local/bin/netcheck-health");
    lab.black_hole(A, IB);
    health();
    assert_eq!(drained(&slurm), A);

    lab.stop_dropping();
    lab.write("/run/lab/uptime", "30.00 30.00\n");
    lab.sh(A, &format!("rm -r {HISTORY}; mount --bind /run/lab/uptime /proc/uptime"));
    health();
    assert_eq!(drained(&slurm), "");
}

#[test]
fn a_client_without_slurms_files_takes_the_topology_from_slurmctld() {
    let lab = Lab::builder().racks(2, 2).start();
    lab.install_netcheck();
    lab.start_slurm("SlurmctldParameters=enable_configless");
    let script = format!(
        "mount -t tmpfs none /etc/slurm/; SLURM_CONF_SERVER={CTL} /usr/local/bin/netcheck topology"
    );
    let outcome = lab.run(A, &["unshare", "--mount", "sh", "-ec", &script]);
    prints(outcome.exits(0), "One tree joins all 4 nodes");
}

#[test]
fn munged_that_is_dead_on_every_node_fails() {
    let lab = Lab::builder().racks(1, 3).start();
    lab.install_netcheck();
    lab.start_slurm("");
    report(&lab, "--nodes r1n[1-3]").passes();
    lab.sh(CTL, "kill -s KILL $(cat /run/munge/munged.pid)");
    report(&lab, "--nodes r1n[1-3]")
        .verdict("fail")
        .only_kinds(&["service"])
        .drain(&[])
        .says("munged");
}
