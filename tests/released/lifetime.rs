//! One site follows the manual under a real Slurm, from the release's install to removal.

use netcheck_tests::lab::playbook::{BINARY, play, site};
use netcheck_tests::lab::{CTL, IB, Lab, Outcome, Slurm, netcheck_bin};
use serde_json::{Value, json};

use crate::{released_bin, run};

const HOOK: &str = "PrologSlurmctld=/usr/libexec/netcheck/netcheck-prolog";
const CULPRIT: &str = "r1n2";

#[test]
#[ignore = "needs root"]
fn a_site_installs_upgrades_observes_enforces_rotates_and_removes() {
    let lab = site(2, 2);
    lab.write("/run/lab/more.ini", "[netcheck_controllers]\nctl\n");
    let mut variables = json!({"netcheck_source": released_bin(), "netcheck_slurm_user": "root"});

    lab.run(CTL, &["cp", &released_bin(), BINARY]).exits(0);
    play(&lab, &variables, &[]).exits(0);
    let slurm = lab.start_slurm(HOOK);
    run_job(&slurm, "4");

    // Jobs go on while a rack still has the release.
    lab.run(CTL, &["cp", &netcheck_bin(), BINARY]).exits(0);
    variables["netcheck_source"] = netcheck_bin().into();
    play(&lab, &variables, &["--limit", "ctl,r1n*"]).exits(0);
    run_job(&slurm, "4");
    play(&lab, &variables, &["--limit", "r2n*"]).exits(0);
    netcheck(&lab, "prolog --set-up").exits(0);
    netcheck(&lab, "prolog --self-test").exits(0);

    lab.black_hole(CULPRIT, IB);
    run_job(&slurm, "4");
    assert_eq!(slurm.drained().len(), 0);
    let history = netcheck(&lab, "history --since 7d --format json");
    let history: Value = serde_json::from_str(&history.exits(0).stdout).unwrap();
    assert_eq!(history["summary"]["would_drain"], json!([CULPRIT]), "{history:#}");
    lab.stop_dropping();

    variables["netcheck_config"] = "[prolog]\nenforce = true\ndeadline = '8s'\n".into();
    for steps in [&["rotate start", "issue --renew"][..], &["rotate finish"]] {
        for step in steps {
            netcheck(&lab, &format!("pki {step}")).exits(0);
        }
        play(&lab, &variables, &[]).exits(0);
        let tested = netcheck(&lab, "prolog --self-test");
        assert!(tested.exits(0).stdout.contains("It enforces"), "{tested}");
    }

    lab.black_hole(CULPRIT, IB);
    let job = run_job(&slurm, "3");
    assert_eq!(slurm.output(&job), "r1n1,r2n[1-2]\n");
    assert_eq!(Vec::from_iter(slurm.drained().keys()), [CULPRIT]);
    lab.stop_dropping();
    netcheck(&lab, "resume").exits(0);
    slurm.wait_until_idle(&lab.nodes());

    variables["netcheck_state"] = "absent".into();
    lab.sh(CTL, "sed -i --follow-symlinks /^PrologSlurmctld=/d /etc/slurm/slurm.conf");
    slurm.ask("scontrol reconfigure");
    play(&lab, &variables, &[]).exits(0);
    for host in lab.hosts() {
        lab.sh(host, "test ! -e /usr/bin/netcheck");
    }
    run_job(&slurm, "4");
    assert_eq!(slurm.drained().len(), 0);
    lab.sh(CTL, &format!("ls /var/lib/netcheck/history/job-{job}.*"));
}

/// Runs a batch job, which prints its nodes, to its end. Returns its id.
#[track_caller]
fn run_job(slurm: &Slurm, nodes: &str) -> String {
    let job = slurm.sbatch(&["--nodes", nodes], r#"echo "$SLURM_JOB_NODELIST""#);
    slurm.wait_for(&job, "COMPLETED");
    job
}

fn netcheck(lab: &Lab, words: &str) -> Outcome {
    run(lab, "/usr/bin/netcheck", words)
}
