//! Servers without an agent, and the answers that a batch script takes.

use netcheck_tests::lab::{CTL, ETH, IB, Lab, finding};

#[test]
fn a_node_that_cannot_reach_a_named_server_is_found_and_left_out() {
    let lab = Lab::builder().racks(2, 3).start();
    // The controller's agent stands in for the server.
    let service = format!("{}:7818", lab.address(CTL, IB));
    let check = || lab.netcheck().args(&["--service", &service]);
    check().report().passes();
    lab.firewall(CTL, &[&format!("ip saddr {} tcp dport 7818 drop", lab.address("r2n1", IB))]);
    check().report().verdict("fail").includes(&finding("service").nodes(&["r2n1"])).drain(&[]);
    assert_eq!(check().args(&["--print", "avoid"]).run().exits(2).stdout, "r2n1\n");
    assert!(!check().args(&["--print", "usable"]).run().stdout.contains("r2n1"));
}

#[test]
fn a_clock_that_outruns_a_job_credential_fails_and_one_as_far_behind_does_not() {
    let lab = Lab::builder().racks(1, 4).networks(&[ETH]).start();
    let shift = |by| {
        lab.restart_agent(
            "r1n2",
            &netcheck_tests::lab::AgentOptions::default().wrapper(&["faketime", "-f", by]),
        )
    };
    shift("+130s");
    lab.check()
        .verdict("fail")
        .findings(&[finding("clock-skew").nodes(&["r1n2"])])
        .says("Slurm rejects");
    shift("-130s");
    lab.check().passes();
}
