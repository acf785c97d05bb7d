//! Checks that an admin types on a running cluster.

use netcheck_tests::lab::{BROADCASTS, CTL, ETH, IB, Lab, Outcome, Report, finding, wait_until};

use super::{netcheck, notes, prints, report};
use crate::{A, B};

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
fn nodes_can_be_added_to_a_job_or_to_all_and_future_ones_are_left_out() {
    let lab = Lab::builder().racks(2, 2).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("NodeName=later State=FUTURE");
    let job = slurm.sbatch(&["--nodelist=r1n[1-2]"], "sleep 600");
    slurm.wait_for(&job, "RUNNING");
    report(&lab, &format!("--job {job} --nodes r2n2")).passes().covers(&[ETH, IB], 3);
    let plan = netcheck(&lab, "--all --nodes login --dry-run --format json");
    let plan: serde_json::Value = serde_json::from_str(&plan.exits(0).stdout).unwrap();
    assert_eq!(plan["nodes"], serde_json::json!(["r1n1", "r1n2", "r2n1", "r2n2", "login"]));
}
