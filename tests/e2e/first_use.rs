//! The slips of a first day, and what netcheck says of them.

use netcheck_tests::lab::{AgentOptions, CTL, Lab, Outcome, PKI, finding, netcheck_bin};

fn netcheck(lab: &Lab, args: &str) -> Outcome {
    lab.run(CTL, &[netcheck_bin().as_str()].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

#[test]
fn identities_names_and_completions_come_from_slurm_conf() {
    let lab = Lab::builder().racks(2, 2).without_agents().start();
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    netcheck(&lab, "--nodes r1n[1-2]").exits(3).complains("--launch ssh");
    netcheck(&lab, "pki init").exits(0);
    netcheck(&lab, "pki issue --all").exits(0);
    assert_eq!(lab.sh(CTL, "echo $(ls /etc/netcheck/pki/nodes)"), "ctl r1n1 r1n2 r2n1 r2n2\n");
    let plan = netcheck(&lab, "--dry-run --nodes r1n1,r1n2,r2m1 -x R1n2").stdout;
    assert!(
        plan.contains("no node r2m1; did you mean r2n1?")
            && plan.contains("for R1n2; did you mean r1n2?"),
        "{plan}"
    );
    assert_eq!(netcheck(&lab, "complete partitions").stdout, "all\nleaf1\nleaf2\n");
}

#[test]
fn an_agent_with_another_nodes_certificate_is_told_so() {
    let lab = Lab::builder().racks(1, 4).start();
    lab.restart_agent("r1n2", &AgentOptions::default().pki(&format!("{PKI}/nodes/r1n3")));
    lab.check().findings(&[finding("agent-down").nodes(&["r1n2"])]).says("the certificate of r1n3");
}
