//! Slurm's own daemons, when they are dead, frozen or out of reach.

use netcheck_tests::lab::{CTL, ETH, Lab, Report, finding, wait_until};

use super::report;
use crate::A;

const NODES: &str = "--nodes r1n[1-4]";

fn small_lab() -> Lab {
    let lab = Lab::builder().racks(1, 4).start();
    lab.install_netcheck();
    lab
}

/// Gives the controller a second address, and returns the line that has nodes call it.
fn slurmctld_addr(lab: &Lab) -> String {
    let address = lab.spare_address(None, ETH);
    lab.sh(CTL, &format!("ip address add {address}/32 dev {}", ETH.iface));
    format!("SlurmctldAddr={address}")
}

#[test]
fn munged_that_is_frozen_or_dead_on_every_node_fails_wherever_slurmctld_is_called() {
    for setting in [|_: &Lab| String::new(), slurmctld_addr] {
        let lab = small_lab();
        lab.start_slurm(&setting(&lab));
        report(&lab, NODES).passes();
        for signal in ["STOP", "KILL"] {
            lab.sh(CTL, &format!("kill -s {signal} $(cat /run/munge/munged.pid)"));
            report(&lab, NODES).verdict("fail").only_kinds(&["service"]).drain(&[]).says("munged");
        }
    }
}

#[test]
fn a_node_finds_under_its_own_identity_that_it_is_cut_off_from_slurmctld_addr() {
    let lab = small_lab();
    lab.start_slurm(&slurmctld_addr(&lab));
    let check = || {
        let command = ["/usr/local/bin/netcheck", "--nodes", "r1n[1-4]", "--format", "json"];
        Report::new(&lab.run(A, &command))
    };
    check().passes();
    lab.firewall(A, &["tcp sport 6817 drop"]);
    let cut = check();
    cut.verdict("fail").findings(&[finding("service").nodes(&[A])]).drain(&[]);
    cut.says("r1n2 cannot reach slurmctld at");
}

#[test]
fn a_frozen_or_dead_slurmd_fails_its_node_and_drains_nothing() {
    let lab = small_lab();
    let slurm = lab.start_slurm("");
    for signal in ["STOP", "KILL"] {
        slurm.signal_slurmd(A, signal);
        let report = report(&lab, NODES);
        report.verdict("fail").findings(&[finding("service").nodes(&[A])]).drain(&[]);
        assert_eq!(report.evidence("service")["daemon"], "slurmd", "{report}");
    }
}

#[test]
fn a_node_that_only_slurm_cannot_reach_is_checked_and_explained_under_all() {
    let lab = small_lab();
    let slurm = lab.start_slurm("SlurmdTimeout=6\nMessageTimeout=2");
    slurm.signal_slurmd(A, "KILL");
    wait_until("Slurm has the node as not responding", || {
        slurm.ask(&format!("sinfo -h -N -n {A} -p all -o %T")).contains('*')
    });
    report(&lab, "--all")
        .verdict("fail")
        .includes(&finding("service").nodes(&[A]))
        .says("Slurm has r1n2 as not responding, though netcheck reaches it: the service finding");
}
