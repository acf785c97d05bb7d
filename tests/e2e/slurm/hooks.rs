//! The hooks drain nodes, and return them.

use netcheck_tests::lab::{CTL, ETH, IB, Lab, Report, Slurm};

use super::{ENFORCE, HISTORY, complete, drained, netcheck, prints, report};
use crate::{A, B};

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

/// Slurm with an enforcing Prolog, a bad node, and its default of holding a job whose Prolog fails.
fn with_a_bad_node(lab: &Lab) -> Slurm<'_> {
    let slurm = lab.start_slurm(&format!(
        "Prolog={}\nPrologFlags=Alloc,DeferBatch\n\
         SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1",
        lab.install_netcheck()
    ));
    lab.nodes().into_iter().for_each(|node| lab.write_etc(node, "netcheck/netcheck.toml", ENFORCE));
    lab.black_hole(A, IB);
    slurm
}

#[test]
fn as_prolog_a_bad_node_drains_itself_and_the_job_moves_before_its_script_starts() {
    let lab = Lab::builder().racks(2, 4).start();
    let slurm = with_a_bad_node(&lab);
    let job = complete(&slurm, &["--nodes=4"]);
    assert_eq!(slurm.job_field(&job, "RestartCnt"), "1");
    assert!(
        !slurm
            .ask(&format!("scontrol show hostnames {}", slurm.job_field(&job, "NodeList")))
            .contains(A)
    );
    assert_eq!(slurm.launches(&job), 1);
    assert_eq!(drained(&slurm), A);
    let reason = &slurm.drained()[A];
    assert!(reason.starts_with("netcheck: unreachable: "), "{reason}");
}

#[test]
fn as_prolog_a_job_that_declined_requeues_ends_before_its_script_starts() {
    let lab = Lab::builder().racks(2, 4).start();
    let slurm = with_a_bad_node(&lab);
    let job = slurm.sbatch(&["--nodes=4", "--no-requeue"], "true");
    slurm.wait_for(&job, "CANCELLED");
    assert_eq!((slurm.launches(&job), drained(&slurm).as_str()), (0, A));
    let comment = slurm.job_field(&job, "Admin_Comment");
    assert!(comment.contains(A) && !comment.contains("started despite"), "{comment}");
}

#[test]
fn as_prolog_a_bad_node_in_a_later_component_moves_the_whole_job() {
    let lab = Lab::builder().racks(2, 4).start();
    let slurm = with_a_bad_node(&lab);
    // The script waits only for the first component's Prologs.
    let script = r#"[ "$SLURM_RESTART_COUNT" ] || sleep 600"#;
    let job = slurm.sbatch(&["--nodes=2", "--partition=leaf2", ":", "--nodes=3"], script);
    // Only backfill starts such a job, and it rests while nothing else happens.
    for delay in [15, 30, 45] {
        slurm.sbatch(&[&format!("--begin=now+{delay}")], "true");
    }
    slurm.wait_for(&job, "COMPLETED");
    assert_eq!(drained(&slurm), A);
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
fn health_drains_and_returns_a_node_whose_disk_is_full_or_read_only() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    let fill = format!("head -c 4096 /dev/zero >{HISTORY}/filler");
    for (node, options, then) in [(A, "size=4k", fill.as_str()), (B, "ro", "")] {
        lab.write_etc(node, "netcheck/netcheck.toml", "[health]\nenforce = true\npasses = 2");
        lab.sh(
            node,
            &format!("mkdir -p {HISTORY}; mount -t tmpfs -o {options} bad {HISTORY}; {then}"),
        );
        let health = || lab.sh(node, "/usr/local/bin/netcheck-health 2>&1");
        lab.black_hole(node, IB);
        health();
        lab.stop_dropping();
        health();
        assert_eq!(drained(&slurm), node);
        let said = health();
        assert_eq!(drained(&slurm), "", "{said}");
    }
}

#[test]
fn prologs_on_two_bad_nodes_keep_to_one_hourly_limit() {
    let lab = Lab::builder().racks(2, 4).start();
    let slurm = with_a_bad_node(&lab);
    lab.black_hole(B, IB);
    let config = format!("{ENFORCE}drains_per_hour = 1\nrequeues = 0");
    [A, B].into_iter().for_each(|node| lab.write_etc(node, "netcheck/netcheck.toml", &config));
    complete(&slurm, &["--nodes=7"]);
    assert!([A, B].contains(&drained(&slurm).as_str()), "{:?}", slurm.drained());
}

#[test]
fn resume_returns_every_node_though_its_output_cannot_be_written() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    slurm.take_out(&format!("{A},{B}"), "DRAIN", "netcheck: unreachable: no carrier");
    lab.run(CTL, &["sh", "-c", "/usr/local/bin/netcheck resume >/dev/full"]);
    assert_eq!(drained(&slurm), "");
}
