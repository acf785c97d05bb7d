//! Real jobs as the judge: no test here states a verdict. Each seed picks the nodes that a change hits.

use netcheck_tests::lab::{ETH, Lab};

/// Changes something about the first of two nodes, or between them.
type Change = fn(&Lab, &str, &str);

fn agrees(seed: u64, change: Change) {
    let lab = Lab::builder().racks(2, 2).networks(&[ETH]).alone().start();
    let slurm = lab.start_slurm("SrunPortRange=60001-63000\nKillWait=1");
    let began = std::time::Instant::now();
    assert!(lab.runs_mpi(60, ""), "the job fails on a healthy lab");
    let patience = 5 + 2 * began.elapsed().as_secs() as u32;
    let mut nodes = lab.nodes();
    let base: u64 =
        std::env::var("JOB_SEED").map_or(0, |it| it.parse().expect("JOB_SEED is a number"));
    fastrand::Rng::with_seed(base + seed).shuffle(&mut nodes);
    slurm.wait_until_idle(&nodes);
    change(&lab, nodes[0], nodes[1]);

    let report = lab.check();
    let (verdict, has_setup) =
        (&report.json["verdict"], report.raised().iter().any(|it| it["kind"] == "job-setup"));
    let (rendezvous_runs, mpi_runs) = (lab.runs_rendezvous(), lab.runs_mpi(patience, ""));
    let may_drain = &nodes[..usize::from(!(mpi_runs && rendezvous_runs))];
    assert!(
        report.json["drain"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| may_drain.contains(&it.as_str().unwrap())),
        "{report}"
    );
    if mpi_runs && rendezvous_runs {
        assert!(verdict == "pass", "both jobs run\n{report}");
    } else if verdict == "warn" && has_setup {
        let cure = lab.netcheck().args(&["--print", "environment"]).run().stdout;
        slurm.wait_until_idle(&nodes);
        assert!(lab.runs_mpi(60, &cure), "the job fails with {cure}");
    } else if mpi_runs {
        // A cluster that runs MPI jobs is not failed for torchrun's sake.
        assert!(verdict == "warn" || verdict == "fail", "the rendezvous fails\n{report}");
    } else {
        assert!(verdict == "fail", "the MPI job fails\n{report}");
    }
}

fn open_only_for_slurm(lab: &Lab, node: &str) {
    lab.firewall(
        node,
        &[
            "ct state established accept",
            "iif lo accept",
            "tcp dport != { 6817, 6818, 7818, 60001-63000 } drop",
        ],
    );
}

#[test]
fn with_a_port_closed_that_no_job_uses() {
    agrees(1, |lab, node, _| lab.firewall(node, &["tcp dport 23 drop"]));
}
#[test]
fn with_docker_on_every_node() {
    agrees(2, |lab, _, _| lab.install_docker());
}
#[test]
fn with_one_firewall_open_only_for_slurm() {
    agrees(3, |lab, node, _| open_only_for_slurm(lab, node));
}
#[test]
fn with_every_firewall_open_only_for_slurm() {
    agrees(4, |lab, _, _| lab.nodes().into_iter().for_each(|node| open_only_for_slurm(lab, node)));
}
#[test]
fn with_tcp_cut_between_two_nodes() {
    agrees(5, |lab, node, peer| {
        lab.firewall(node, &[&format!("ip saddr {} meta l4proto tcp drop", lab.address(peer, ETH))])
    });
}
#[test]
fn with_large_segments_dropped() {
    agrees(6, |lab, node, _| {
        lab.firewall(node, &["iif lo accept", "meta l4proto tcp meta length > 1400 drop"])
    });
}
#[test]
fn with_the_port_of_torchruns_store_closed() {
    agrees(7, |lab, _, _| lab.firewall(lab.nodes()[0], &["iif lo accept", "tcp dport 29500 drop"]));
}
#[test]
fn with_a_name_that_leads_to_the_loopback() {
    agrees(8, |lab, node, _| lab.edit_hosts(node, node, Some([127, 0, 1, 1].into())));
}
