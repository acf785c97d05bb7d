//! Links that are filled on purpose. They are shaped, so that two cores can fill them.

use netcheck_tests::lab::{CTL, ETH, Lab, PROBES, finding, netcheck_bin, wait_until};

const FLAGS: [&str; 2] = ["--probes", "bandwidth"];
const SLOW: &str = "r2n1";

fn shaped(racks: usize, size: usize) -> Lab {
    let lab = Lab::builder().racks(racks, size).networks(&[ETH]).alone().start();
    lab.nodes().into_iter().for_each(|node| lab.shape_port(node, ETH, 50));
    lab
}

#[test]
fn a_slow_node_is_named_with_its_direction_in_every_format() {
    let lab = shaped(2, 4);
    let saved = |file| lab.netcheck().args(&FLAGS).args(&["--save", file]).report();
    let mbit =
        saved("/run/lab/before.json").passes().network(ETH)["bandwidth_mbit"].as_f64().unwrap();
    assert!((40.0..52.0).contains(&mbit), "{mbit}");

    lab.shape_port(SLOW, ETH, 10);
    let report = saved("/run/lab/after.json");
    report
        .verdict("fail")
        .findings(&[finding("bandwidth").on(ETH).nodes(&[SLOW])])
        .drain(&[])
        .says("r2n1 receives only");
    let shown = |args: &[&str]| lab.run(CTL, &[&[netcheck_bin().as_str()], args].concat()).stdout;
    let again = |format| shown(&["report", "/run/lab/after.json", "--format", format]);
    assert!(again("text").contains("the median node carries"));
    assert!(again("html").contains("Bandwidth on eth0, over TCP"));
    assert!(again("prometheus").contains("netcheck_node_bandwidth_bytes_per_second{node=\"r2n1\""));
    let diff = shown(&["diff", "/run/lab/before.json", "/run/lab/after.json"]);
    assert!(
        diff.lines().any(|line| line.starts_with("eth0")
            && line.contains(SLOW)
            && line.contains("bandwidth")),
        "{diff}"
    );
}

#[test]
fn a_thin_uplink_is_named_though_all_are_oversubscribed() {
    let lab = shaped(4, 2);
    for rack in ["leaf1", "leaf2", "leaf3", "leaf4"] {
        lab.shape_uplink(rack, ETH, if rack == "leaf2" { 25 } else { 80 });
    }
    let thin = finding("bandwidth").switches(&["leaf2"]).nodes(&lab.rack("leaf2"));
    lab.netcheck().args(&FLAGS).report().findings(&[thin]).drain(&[]);
}

#[test]
fn all_pairs_take_one_round_fewer_than_there_are_nodes() {
    let report = shaped(1, 4).netcheck().args(&FLAGS).args(&["--pairs", "all"]).report();
    let transfers = report.json["measurements"]["transfers"].as_array().unwrap();
    let mut rounds: Vec<_> =
        transfers.iter().filter(|it| it["load"] == "matrix").map(|it| &it["at_ms"]).collect();
    assert_eq!(rounds.len(), 4 * 3);
    rounds.dedup();
    assert_eq!(rounds.len(), 3);
}

#[test]
fn it_needs_an_operator_and_its_name_and_ends_with_its_coordinator() {
    let lab = shaped(1, 2);
    let large = lab.count(&format!("{PROBES} meta length > 1200"));
    lab.netcheck()
        .as_node("r1n1")
        .args(&FLAGS)
        .run()
        .exits(3)
        .complains("only an operator's identity");
    let plan = lab.netcheck().args(&FLAGS).args(&["--dry-run"]).run();
    assert!(plan.exits(0).stdout.contains("2 rounds on each network, about 1.7 s"), "{plan}");
    assert_eq!(large.frames(), 0);

    let check = lab.netcheck().args(&FLAGS).spawn();
    let streams = || {
        lab.nodes()
            .iter()
            .map(|node| lab.sh(node, "ss -Htn state established dport = :7818").lines().count())
            .sum::<usize>()
    };
    wait_until("a link is being filled", || streams() >= 4);
    check.kill();
    wait_until("the streams have ended", || streams() == 0);
}

#[test]
fn nodes_that_run_the_jobs_of_others_are_left_out_unless_forced() {
    let lab = shaped(1, 3);
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    lab.write("/run/lab/fake/squeue", "#!/bin/sh\necho 0 r1n1\necho 1234 r1n3\n");
    lab.sh(CTL, "chmod 755 /run/lab/fake/squeue");
    lab.configure("[slurm]\nbin = '/run/lab/fake'");
    let senders = |more: &[&str]| {
        let report = lab.netcheck().args(&FLAGS).args(more).report();
        report.json["measurements"]["transfers"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["from"].as_u64())
            .max()
    };
    assert_eq!((senders(&[]), senders(&["--force"])), (Some(1), Some(2)));
}

#[test]
fn rdma_that_cannot_be_opened_is_unchecked_and_no_fault() {
    let lab = Lab::builder().racks(1, 3).without_agents().start().with_made_up_hardware();
    for (node, lid) in lab.nodes().into_iter().zip(["0x1", "0x2", "0x3"]) {
        lab.set_adapter(node, "made_up0", &[("ports/1/lid", lid)]);
    }
    let report = lab.check();
    assert!(
        report.passes().json["summary"]
            .as_str()
            .unwrap()
            .ends_with("RDMA went unchecked on r1n[1-3]"),
        "{report}"
    );
    assert!(
        report
            .notes()
            .iter()
            .any(|note| note.starts_with("RDMA unchecked on r1n[1-3]: libibverbs")),
        "{report}"
    );
    lab.netcheck().args(&["--probes", "rdma"]).report().verdict("incomplete").drain(&[]);
}
