//! A pass means that the job will start: Slurm's own ports and names, and what a host
//! knows of itself.

use netcheck_tests::lab::{CTL, ETH, IB, Lab, PKI, Report, finding, netcheck_bin, wait_until};

const ODD: &str = "r1n2";

fn small_lab() -> Lab {
    Lab::builder().racks(2, 3).start()
}

/// One thing that a launch needs, broken; then the kind, the nodes and the words of its finding.
type Breakage = (fn(&Lab), &'static str, &'static [&'static str], &'static str);

const BREAKAGES: [Breakage; 8] = [
    (
        |lab| lab.firewall(ODD, &["iif lo accept", "tcp dport 6818 drop"]),
        "tcp-blocked",
        &[ODD],
        "slurmd (TCP 6818) on r1n2",
    ),
    (
        |lab| {
            lab.firewall(
                "r1n1",
                &[&format!("ip saddr {} tcp dport 6818 drop", lab.address(CTL, ETH))],
            )
        },
        "tcp-blocked",
        &[],
        "ctl cannot connect to slurmd (TCP 6818) on r1n1",
    ),
    (
        |lab| {
            lab.firewall(
                ODD,
                &[
                    "iif lo accept",
                    &format!(
                        "ip saddr != {} tcp dport 6818 reject with tcp reset",
                        lab.address(CTL, ETH)
                    ),
                ],
            )
        },
        "tcp-blocked",
        &[],
        "slurmd (TCP 6818) on r1n2",
    ),
    (
        |lab| lab.firewall(CTL, &["iif lo accept", "tcp dport 6817 reject"]),
        "tcp-blocked",
        &[],
        "slurmctld (TCP 6817) on ctl",
    ),
    (
        |lab| lab.firewall(ODD, &["tcp sport 6817 drop"]),
        "tcp-blocked",
        &[ODD],
        "r1n2 cannot connect to slurmctld",
    ),
    (
        |lab| lab.firewall(CTL, &["tcp dport 61000-61999 drop"]),
        "tcp-blocked",
        &[],
        "srun (TCP 61000-61999)",
    ),
    (
        |lab| lab.edit_hosts(ODD, CTL, None),
        "name-resolution",
        &[ODD],
        "the controller's name ctl does not resolve",
    ),
    (
        |lab| lab.edit_hosts(CTL, "r1n1", None),
        "name-resolution",
        &["r1n1"],
        "r1n1 does not resolve",
    ),
];

#[test]
fn whatever_stops_a_launch_under_a_real_slurm_is_named() {
    for (break_it, kind, nodes, words) in BREAKAGES {
        let lab = small_lab();
        // So narrow a tree makes the nodes forward the launch to each other.
        let slurm = lab.start_slurm("TreeWidth=2\nSrunPortRange=61000-61999");
        let job = |seconds| {
            lab.run(CTL, &["timeout", "-s", "KILL", seconds, "srun", "-N6", "squeue", "--noheader"])
        };
        lab.check().passes();
        job("60").exits(0);
        slurm.wait_until_idle(&lab.nodes());

        break_it(&lab);
        let report = lab.check();
        let expected = finding(kind);
        report
            .findings(&[if nodes.is_empty() { expected.anywhere() } else { expected.nodes(nodes) }])
            .says(words);
        assert_ne!(job("5").status, Some(0), "the job ran in spite of: {words}");
    }
}

#[test]
fn a_node_that_has_left_its_address_is_not_taken_for_a_firewall() {
    let lab = small_lab();
    let _slurm = lab.start_slurm("");
    let moved = lab.spare_address(None, ETH);
    lab.sh(ODD, &format!("ip address flush eth0; ip address add {moved}/16 brd + dev eth0"));
    let report = lab.check();
    report.verdict("fail").findings(&[finding("name-resolution").nodes(&[ODD])]).drain(&[]);
    report.says(&format!("but the node has {moved}"));
    let job = lab.run(CTL, &["timeout", "-s", "KILL", "5", "srun", "-N6", "true"]);
    assert_ne!(job.status, Some(0));
}

#[test]
fn slurms_daemons_log_nothing_of_a_check() {
    let lab = small_lab();
    let _slurm = lab.start_slurm("");
    let tried = ["tcp dport 6818", "tcp dport 6817"]
        .map(|port| lab.count(&format!("{port} tcp flags syn")));
    let errors =
        || lab.sh(CTL, "cat /run/lab/log/slurmctld /run/lab/log/slurmd.* | grep -c error || true");
    let before = errors();
    lab.check().passes();
    assert!(tried.iter().all(|it| it.frames() >= 6), "the ports were not tried");
    assert_eq!(errors(), before);

    // A connection that is completed does leave its line.
    lab.sh(CTL, &format!("bash -c ': >/dev/tcp/{ODD}/6818'"));
    wait_until("slurmd logs a bare connection", || errors() != before);
}

fn check_with(lab: &Lab, conf: &str) -> Report {
    lab.write("/run/lab/slurm/slurm.conf", conf);
    lab.check()
}

#[test]
fn a_nodes_own_port_and_a_backup_controller_are_tried() {
    let lab = small_lab();
    let conf = "SlurmctldHost=ctl\nSlurmctldHost=r2n3\nSlurmctldPort=7001-7002\nNodeName=r1n[1-3] \
                Port=[7101-7103]\nNodeName=r2n[1-3]";
    check_with(&lab, conf).passes();
    lab.firewall(ODD, &["tcp dport 7102 drop"]);
    check_with(&lab, conf)
        .findings(&[finding("tcp-blocked").nodes(&[ODD])])
        .drain(&[ODD])
        .says("TCP 7102");
    lab.firewall(ODD, &[]);
    lab.firewall("r2n3", &["tcp dport 7002 drop"]);
    check_with(&lab, conf).verdict("warn").says("slurmctld (TCP 7002) on r2n3").drain(&[]);
}

#[test]
fn a_controller_that_knows_itself_by_its_loopback_is_tried_where_the_nodes_find_it() {
    let lab = small_lab();
    let _slurm = lab.start_slurm("");
    lab.edit_hosts(CTL, CTL, Some([127, 0, 1, 1].into()));
    lab.check().passes();
}

#[test]
fn a_node_with_no_free_ephemeral_port_fails() {
    let lab = small_lab();
    // A daemon's listener takes the only port of the range: here the agent's own.
    lab.sh(ODD, "echo 7818 7818 >/proc/sys/net/ipv4/ip_local_port_range");
    lab.check()
        .verdict("fail")
        .includes(&finding("kernel-table").nodes(&[ODD]))
        .drain(&[])
        .says("ephemeral TCP port");
}

#[test]
fn a_link_that_dropped_before_the_check_is_flapping() {
    let lab = small_lab();
    let uptime =
        || lab.read("/proc/uptime").split('.').next().and_then(|it| it.parse::<u64>().ok());
    assert!(uptime() >= Some(120), "agents overlook drops in a machine's first two minutes");
    let bounce = || {
        lab.unplug(ODD, IB);
        lab.replug(ODD, IB);
    };
    bounce();
    bounce();
    lab.check().passes();
    bounce();
    let report = lab.check();
    report
        .verdict("warn")
        .findings(&[finding("flapping").on(IB).nodes(&[ODD])])
        .says("dropped 3 times in the last hour, last at");
    assert_eq!(report.evidence("flapping")["drops"], 3, "{report}");
}

#[test]
fn error_counters_that_rise_between_checks_count() {
    let lab = Lab::builder().racks(2, 3).without_agents().start().with_made_up_hardware();
    let count = |node, errors| {
        lab.set_adapter(node, "mlx5_0", &[("ports/1/counters/symbol_error", errors)])
    };
    lab.nodes().into_iter().for_each(|node| count(node, "900"));
    lab.check().passes();
    count(ODD, "1300");
    lab.check().findings(&[finding("flapping").nodes(&[ODD])]).says("400 of symbol_error");
}

#[test]
fn a_node_that_is_checked_alone_is_judged_on_its_own_word_and_by_borrowed_peers() {
    let lab = small_lab();
    let alone = || lab.netcheck().nodes(ODD).report();
    lab.unplug(ODD, IB);
    alone().findings(&[finding("unreachable").on(IB).nodes(&[ODD])]).drain(&[ODD]);

    lab.replug(ODD, IB);
    lab.write("/run/lab/slurm/slurm.conf", "NodeName=r[1-2]n[1-3]");
    lab.agent("r1n1").kill();
    lab.sh("r1n3", "ip link set ib0 mtu 2000");
    let report = alone();
    assert!(report.passes().notes().iter().any(|note| note.contains("Borrowed")), "{report}");
    lab.sh("r1n3", "ip link set ib0 mtu 4092");
    lab.black_hole(ODD, IB);
    alone().findings(&[finding("unreachable").on(IB).nodes(&[ODD])]);

    // Witnesses that lack the network hide nothing.
    lab.nodes()
        .into_iter()
        .filter(|node| *node != ODD)
        .for_each(|node| drop(lab.sh(node, "ip link delete ib0")));
    lab.unplug(ODD, IB);
    alone().findings(&[finding("unreachable").on(IB).nodes(&[ODD])]);
}

#[test]
fn a_route_is_named_before_a_cable_is() {
    let lab = small_lab();
    lab.sh(ODD, "ip route add 198.19.0.0/17 dev eth0");
    lab.firewall(ODD, &["iifname eth0 ip saddr 198.19.0.0/16 drop"]);
    lab.drop_frames(&format!("iifname {:?} ip daddr 198.19.0.0/16", lab.port(ODD, ETH)));
    lab.check().verdict("fail").says("a route on r1n2 takes that traffic out of eth0");
}

#[test]
fn a_watch_says_what_only_its_first_check_tried() {
    let lab = small_lab();
    let (binary, pki, nodes) = (netcheck_bin(), format!("{PKI}/operator"), lab.nodes().join(","));
    let watch = lab.run(
        CTL,
        &[
            &binary,
            "watch",
            "--nodes",
            &nodes,
            "--pki",
            &pki,
            "--count",
            "2",
            "--history",
            "/run/lab/history",
        ],
    );
    assert!(
        watch.exits(0).stdout.contains("only the first check rehearsed broadcasts"),
        "{}",
        watch.stdout
    );
}
