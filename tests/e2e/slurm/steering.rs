//! The hooks steer jobs around faults that lie in no node.

use netcheck_tests::lab::{CTL, IB, Lab};

use super::{ENFORCE, HISTORY, complete, drained};
use crate::A;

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
