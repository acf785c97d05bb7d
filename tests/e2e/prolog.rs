//! What the prolog decides. `slurm/` has what Slurm then does.

mod hook;

use std::os::unix::net::UnixDatagram;
use std::thread;

use hook::{Hook, JOB};
use netcheck_tests::lab::{CTL, ETH, IB, Lab, PROBES, SYSLOG, finding, netcheck_bin};

use crate::{A, B, C};

const EIGHT: &str = "r[1-2]n[1-4]";
const TWELVE: &str = "r[1-3]n[1-4]";

#[test]
fn a_healthy_job_costs_slurm_nothing_and_is_logged_and_kept() {
    let lab = Lab::start();
    let syslog = UnixDatagram::bind(lab.path(SYSLOG)).unwrap();
    syslog.set_nonblocking(true).unwrap();
    let hook = Hook::controller(&lab, EIGHT);
    hook.lets_run("pass").asks_slurm_nothing().report().passes().covers(&[ETH, IB], 8);
    let mut message = [0; 1024];
    let length = syslog.recv(&mut message).expect("syslog got a line");
    let line = String::from_utf8_lossy(&message[..length]);
    assert!(
        line.starts_with("<30>netcheck[") && line.contains(&format!("job {JOB}: pass")),
        "{line}"
    );

    let hook = Hook::node(&lab, A, EIGHT);
    hook.lets_run("pass").asks_slurm_nothing().report().passes().covers(&[ETH, IB], 8);

    let frames = lab.count("meta l4proto { tcp, udp } ip daddr != 198.18.0.1 th dport 7817-7818");
    Hook::controller(&lab, C).lets_run("one node").asks_slurm_nothing();
    assert_eq!(frames.frames(), 0);
}

#[test]
fn on_a_full_disk_the_oldest_report_makes_way_for_the_new_one() {
    let lab = Lab::builder().racks(1, 4).start();
    let hook = Hook::controller(&lab, "r1n[1-4]");
    hook.sh("mkdir history; mount -t tmpfs -o size=512k full history; cd history
         head -c 256K /dev/zero | tee earlier.netcheck.json >later.netcheck.json
         touch -d '2 days ago' earlier.netcheck.json");
    hook.lets_run("pass").report().passes();
    assert_eq!(hook.sh("ls history | grep -v -e ^job- -e ^history.db"), "later.netcheck.json\n");
}

#[test]
fn kept_reports_are_pruned_and_a_full_disk_changes_no_decision() {
    let lab = Lab::builder().racks(1, 4).start();
    let hook = Hook::controller(&lab, "r1n[1-4]")
        .config("history.max_megabytes = 1\nhistory.max_age = '36h'");
    hook.sh("mkdir history; cd history
         touch -d '31 days ago' old.netcheck.json notes.json
         truncate -s 600K earlier.netcheck.json later.netcheck.json
         touch -d '1 day ago' earlier.netcheck.json");
    hook.lets_run("pass").report().passes();
    assert_eq!(
        hook.sh("ls -A history | grep -v ^job-"),
        "history.db\nlater.netcheck.json\nnotes.json\n"
    );

    hook.sh("mount -t tmpfs -o size=4k full history; head -c 4096 /dev/zero >history/filler");
    hook.lets_run("the report was not kept");
    lab.black_hole(A, IB);
    hook.stops(&[A]);
    assert_eq!(hook.sh("ls -A history"), "filler\nhistory.db\n");
}

#[test]
fn its_own_troubles_never_stop_a_job() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    let hook = || Hook::controller(&lab, EIGHT);
    let probes = lab.count(PROBES);
    hook().config("prolog.enforse = true").lets_run("enforse");
    hook().args(&["--enforse"]).lets_run("--enforse");
    hook().variable("SLURM_JOB_NODELIST=r1n[").lets_run("SLURM_JOB_NODELIST");
    hook().args(&["--pki", "/run/lab/nowhere"]).lets_run("/run/lab/nowhere");
    hook().args(&["--deadline", "1ms"]).lets_run("deadline");

    lab.sh(CTL, &format!("faketime '20 years ago' {} pki init --dir /run/lab/old", netcheck_bin()));
    hook().args(&["--pki", "/run/lab/old/operator"]).lets_run("expired");

    let stuck = hook().args(&["--deadline", "1s"]);
    stuck.sh("rm slurm.conf; mkfifo slurm.conf");
    stuck.lets_run("not checked by the deadline");

    lab.write_etc(CTL, "netcheck/disabled", "");
    hook().lets_run("turns netcheck off");
    lab.sh(CTL, "rm /etc/netcheck/disabled");
    assert_eq!(probes.frames(), 0);

    together(&[
        &|| {
            hook()
                .program("scontrol", "exec /bin/sleep 600")
                .run()
                .exits(0)
                .complains("the job runs")
                .end()
        },
        &|| {
            hook()
                .program("scontrol", "echo denied >&2; exit 1")
                .run()
                .exits(0)
                .complains("denied")
                .end()
        },
        &|| hook().stops(&[A]).end(),
    ]);

    lab.hosts().into_iter().for_each(|host| lab.agent(host).kill());
    together(&[&|| hook().lets_run("incomplete").end(), &|| {
        Hook::node(&lab, A, EIGHT).lets_run("incomplete").end()
    }]);
}

#[test]
fn draining_keeps_to_the_sites_limits() {
    let lab = Lab::start();
    lab.black_hole(A, IB);
    let hook = || Hook::controller(&lab, EIGHT);
    let hourly = |age| {
        hook().config("prolog.drains_per_hour = 1").out_of_service(&[(C, "netcheck: mtu: x", age)])
    };
    together(&[
        &|| hourly(60).lets_run("drains_per_hour").end(),
        &|| hourly(4000).stops(&[A]).end(),
        &|| hook().out_of_service(&[(A, "NHC: a fan has failed", 60)]).stops(&[]).end(),
        &|| hook().config("prolog.drain_kinds = ['mtu']").lets_run("drain_kinds").end(),
        &|| hook().variable("SLURM_JOB_RESTART_COUNT=10").lets_run("10 times").end(),
    ]);

    lab.black_hole(B, IB);
    lab.black_hole(C, IB);
    together(&[
        &|| hook().stops(&[A, B]).end(),
        &|| Hook::controller(&lab, TWELVE).lets_run("over the cap of 2").end(),
        &|| Hook::node(&lab, A, TWELVE).lets_run("over the cap of 2").end(),
    ]);
}

#[test]
fn a_leaf_without_power_is_not_drained_by_a_job_that_holds_one_of_its_nodes() {
    let lab = Lab::start();
    let job = "r1n[1-4],r2n3";
    lab.unplug(B, IB);
    Hook::controller(&lab, job).stops(&[B]);
    lab.rack("leaf2").into_iter().for_each(|node| lab.unplug(node, IB));
    let leaf = finding("unreachable").on(IB).nodes(&[B]).switches(&["leaf2"]);
    together(&[
        &|| {
            Hook::controller(&lab, job)
                .lets_run("cannot be requeued")
                .report()
                .findings(std::slice::from_ref(&leaf))
                .end()
        },
        &|| Hook::node(&lab, B, job).lets_run("no drain would cure it").end(),
        &|| {
            Hook::controller(&lab, job)
                .config("prolog.observe_partitions = ['*']")
                .variable("SLURM_JOB_PARTITION=p")
                .lets_run("would try to move the job off r2n3")
                .end()
        },
    ]);
}

#[test]
fn a_port_that_another_job_fills_is_not_drained() {
    let lab = Lab::builder().racks(2, 4).start();
    // If the loss took the sender's ARP, the port would be idle.
    lab.resolve(B, &[A], IB);
    lab.lossy_port(A, IB, 15);
    let bulk = lab.spawn(
        B,
        &["ping", "-qn", "-i0.001", "-l8", "-s4000", "-w60", &lab.address(A, IB).to_string()],
    );
    Hook::controller(&lab, EIGHT)
        .lets_run("are lost")
        .report()
        .says("check again when it is quiet");
    bulk.kill();
    Hook::controller(&lab, EIGHT).stops(&[A]);
}

#[test]
fn as_prolog_only_the_bad_node_fails() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    thread::scope(|scope| {
        for node in lab.nodes().into_iter().filter(|&node| node != A) {
            let hook = Hook::node(&lab, node, EIGHT);
            scope.spawn(move || hook.lets_run("in another node").end());
        }
    });
    // It may start long after the others have ended.
    Hook::node(&lab, A, EIGHT).stops(&[A]);
}

#[test]
fn as_prolog_a_node_of_a_wide_job_calls_only_a_few_peers() {
    let lab = Lab::builder().racks(4, 5).networks(&[ETH]).start();
    let calls = |peer| {
        let (port, address) = (lab.port(B, ETH), lab.address(peer, ETH));
        lab.count(&format!(
            "iifname {port:?} ip daddr {address} meta l4proto {{ tcp, udp }} th dport 7817"
        ))
    };
    let counters: Vec<_> = lab.hosts().into_iter().map(calls).collect();
    Hook::node(&lab, B, "r[1-4]n[1-5]").lets_run("pass").report().covers(&[ETH], 8);
    assert_eq!(counters.iter().filter(|counter| counter.frames() > 0).count(), 7);
}

#[test]
fn a_job_of_two_recruits_witnesses_to_tell_which_is_bad() {
    let lab = Lab::start();
    lab.black_hole(A, IB);
    let pair = format!("r1n1,{A}");
    let bad = [finding("unreachable").on(IB).nodes(&[A])];
    together(&[
        &|| Hook::controller(&lab, &pair).stops(&[A]).report().findings(&bad).end(),
        &|| Hook::node(&lab, A, &pair).stops(&[A]).end(),
        &|| Hook::node(&lab, "r1n1", &pair).lets_run("in another node").end(),
    ]);
}

#[test]
fn fifty_jobs_at_once_raise_no_false_alarm() {
    let lab = Lab::builder().alone().start();
    let nodes = lab.nodes();
    let hook = |job: usize| {
        let four: Vec<_> = (0..4).map(|place| nodes[(job + 2 * place) % nodes.len()]).collect();
        Hook::controller(&lab, &four.join(",")).args(&["--deadline", "5s"])
    };
    let hooks: Vec<_> = (0..50).map(hook).collect();
    let outcomes: Vec<_> = thread::scope(|scope| {
        let runs: Vec<_> = hooks.iter().map(|hook| scope.spawn(|| hook.run())).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    for (hook, outcome) in hooks.iter().zip(&outcomes) {
        let is_alarm = [": fail in ", ": warn in "].iter().any(|it| outcome.stderr.contains(it));
        assert!(!is_alarm, "{outcome}\n{}", hook.report().json);
        outcome.exits(0);
        hook.changes_no_node();
    }
    assert!(outcomes.iter().any(|it| it.stderr.contains(": pass in ")), "{}", outcomes[0]);
}

#[test]
fn the_partition_decides_and_the_owner_is_told_after_the_sites_own_comment() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    let hook = |partition: &str| {
        Hook::controller(&lab, EIGHT)
            .config("prolog.observe_partitions = ['debug*']")
            .variable(&format!("SLURM_JOB_PARTITION={partition}"))
    };
    let (observed, enforced) = (hook("debug2"), hook("batch"));
    together(&[&|| observed.lets_run("would drain").asks_slurm_nothing().end(), &|| {
        enforced.stops(&[A]).end()
    }]);
    let excepted = hook("debug2")
        .config("prolog.observe_partitions = ['debug*']\nprolog.drain_kinds = ['mtu']")
        .run();
    assert!(excepted.stderr.contains(A) && !excepted.stderr.contains("would drain"), "{excepted}");
    let told = "scontrol update JobId=42 AdminComment=ticket 7 netcheck: stopped this job: \
                Nothing that r1n2 sends";
    assert!(enforced.calls().contains(told), "{}", enforced.calls());
}

#[test]
fn a_node_requeues_a_job_that_declined_it_where_the_site_forces_that() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    let hook = Hook::node(&lab, A, EIGHT)
        .program("squeue", "echo '42|42|1|0|0|all||(null)|0|N/A|(null)|'")
        .program("scancel", "");
    hook.sh("chmod +x scancel; echo PrologFlags=ForceRequeueOnFail >>slurm.conf");
    let calls = hook.stops(&[A]).calls();
    let requeued = "scontrol update JobId=42 Requeue=1\nscontrol requeue 42\n\
                    scontrol update JobId=42 Requeue=0\n";
    assert!(calls.ends_with(requeued), "{calls}");
}

#[test]
fn the_hourly_limit_counts_nodes_that_were_resumed_since() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    let hook = Hook::controller(&lab, EIGHT).config("prolog.drains_per_hour = 1");
    hook.stops(&[A]).sh(": >calls");
    hook.lets_run("drains_per_hour");
}

#[test]
fn all_components_of_a_heterogeneous_job_are_checked_together() {
    let lab = Lab::builder().racks(2, 4).start();
    let first = Hook::controller(&lab, "r1n1").variable("SLURM_HET_JOB_NODELIST=r1n1,r2n[1-3]");
    first.lets_run("pass").asks_slurm_nothing().report().covers(&[ETH, IB], 4);
    let on_node = Hook::node(&lab, "r1n1", "r1n1")
        .variable("SLURM_HET_JOB_ID=42")
        .program("squeue", "echo 1 1 0 r1n1; echo 1 1 0 r2n1,r2n2");
    on_node.lets_run("pass").report().covers(&[ETH, IB], 3);
}

#[test]
fn an_epilog_checks_only_a_failed_job_and_never_fails_itself() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.black_hole(A, IB);
    let epilog = |status: &str| {
        Hook::controller(&lab, EIGHT)
            .variable("SLURM_SCRIPT_CONTEXT=epilog_slurmctld")
            .variable(&format!("SLURM_JOB_EXIT_CODE={status}"))
    };
    epilog("0").lets_run("did not fail").asks_slurm_nothing();
    let failed = epilog("256");
    failed.run().exits(0).complains("drained r1n2");

    // Slurm has forgotten the job, and has no accounting.
    let failed = failed.program("squeue", "exit 1");
    let config = format!("{}/netcheck.toml", failed.folder);
    lab.run(CTL, &[&netcheck_bin(), "--config", &config, "--job", JOB]).exits(2);
    lab.run(CTL, &[&netcheck_bin(), "--config", &config, "--job", "43"])
        .exits(3)
        .complains("neither Slurm, sacct nor the history");
    failed
        .sh("printf '#!/bin/sh\\necho \"43|r2n1,r2n2|100|200|FAILED\"\\n' >sacct; chmod +x sacct");
    lab.run(CTL, &[&netcheck_bin(), "--config", &config, "--job", "43"]).exits(0);
}

#[test]
fn a_refused_identity_is_logged_with_its_reason() {
    let lab = Lab::builder().racks(1, 2).start();
    lab.sh(CTL, &format!("{} pki init --dir /run/lab/other", netcheck_bin()));
    Hook::controller(&lab, "r1n[1-2]")
        .args(&["--pki", "/run/lab/other/operator"])
        .lets_run("authority");
}

/// Steps that only wait out the same fault can share the wait.
fn together(steps: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| steps.iter().for_each(|step| drop(scope.spawn(step))));
}

/// Ends a chain of assertions where a step must return nothing.
trait End {
    fn end(&self) {}
}

impl<T> End for T {}
