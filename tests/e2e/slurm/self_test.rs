//! Setting the hooks up, and their self-test.

use netcheck_tests::lab::{CTL, Lab};

use super::{netcheck, prints};
use crate::A;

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
