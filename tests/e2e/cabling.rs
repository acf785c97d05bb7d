//! From a finding to the switch port, with real lldpd as the switches.

use netcheck_tests::lab::{
    AgentOptions, CTL, ETH, IB, Lab, Outcome, Report, TOPOLOGY, finding, netcheck_bin, wait_until,
};

use crate::{A, B};

fn announced(racks: usize, size: usize) -> Lab {
    let lab = Lab::builder().racks(racks, size).start();
    [ETH, IB].into_iter().for_each(|net| lab.start_lldp(net));
    lab.wait_for_cables(2 * racks * size);
    lab
}

#[track_caller]
fn prints(outcome: &Outcome, text: &str) {
    assert!(outcome.stdout.contains(text), "expected {text:?}\n{outcome}");
}

#[test]
fn where_nothing_is_heard_it_says_what_to_enable() {
    let lab = Lab::builder().racks(1, 2).start();
    let sent = lab.count("ether type 0x88cc");
    prints(lab.cabling(&[]).exits(3), "Have the switches transmit LLDP");
    assert_eq!(sent.frames(), 0);
}

#[test]
#[ignore = "needs root"]
fn the_runbook_goes_from_a_hung_job_to_a_switch_port_and_back_to_a_resumed_node() {
    let lab = announced(2, 4);
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    let job = slurm.sbatch(&["--nodes=6"], "sleep 600");
    slurm.wait_for(&job, "RUNNING");
    lab.unplug(A, IB);
    let netcheck = |args: &str| {
        lab.run(CTL, &["sh", "-c", &format!("cd /run/lab; /usr/local/bin/netcheck {args}")])
    };

    let found = netcheck(&format!("--job {job} --save before.json --drain"));
    prints(
        found.exits(2).complains("drained r1n2"),
        &format!("ib0 on r1n2 leads to ib0-leaf1 port {}", lab.port(A, IB)),
    );
    let (place, command) = found
        .stdout
        .split_once("See it on ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .split_once(": ")
        .unwrap();
    let shows_it =
        || lab.run(place, &["sh", "-c", &format!("{command} -i 0.01 -W 1")]).status != Some(0);
    assert!(shows_it(), "{command}");
    netcheck("report before.json -o ticket.html").exits(2);
    let (page, mac) =
        (lab.read("/run/lab/ticket.html"), lab.sh(A, "cat /sys/class/net/ib0/address"));
    assert!(
        page.starts_with("<!DOCTYPE")
            && page.contains(mac.trim())
            && page.contains(&lab.address(A, IB).to_string())
    );

    slurm.ask(&format!("scancel {job}"));
    lab.replug(A, IB);
    lab.flush_neighbours();
    assert!(!shows_it(), "{command}");
    netcheck(&format!("--job {job} --save after.json")).exits(0);
    prints(netcheck("diff before.json after.json").exits(0), "went");
    prints(netcheck("resume").exits(0), "back in service");
    assert!(slurm.drained().is_empty());
}

#[test]
#[ignore = "needs root"]
fn without_a_topology_the_leaves_are_heard_and_slurm_accepts_them() {
    let lab = announced(3, 2);
    let written = lab.cabling(&["--emit", "eth0"]).exits(0).stdout.clone();
    lab.cut_uplink("leaf2", IB);
    let cut = finding("unreachable").on(IB).nodes(&lab.rack("leaf2")).switches(&["ib0-leaf2"]);
    lab.netcheck().without_topology().report().findings(&[cut]).drain(&[]);

    lab.write(TOPOLOGY, &written);
    let slurm = lab.start_slurm("");
    assert!(slurm.ask("scontrol show topology eth0-leaf3").contains("Nodes=r3n[1-2]"));
    slurm.srun(CTL, &["--nodes=6", "true"]).exits(0);
}

#[test]
#[ignore = "needs root"]
fn a_wrong_topology_and_swapped_rails_are_named_and_diff_shows_the_move() {
    let lab = announced(2, 5);
    let compared = || Report::new(&lab.cabling(&["--topology", TOPOLOGY, "--format", "json"]));
    compared().passes();
    lab.netcheck().args(&["--save", "/run/lab/before.json"]).run().exits(0);
    let right = lab.read(TOPOLOGY);
    lab.write(TOPOLOGY, &right.replace("r1n2,", "").replace("r2n1,", "r2n1,r1n2,"));
    compared()
        .findings(&[ETH, IB].map(|net| finding("cabling").on(net).nodes(&[A])))
        .says("the topology has it under leaf2");

    lab.write(TOPOLOGY, &right);
    let (eth, ib) = (lab.address(B, ETH), lab.address(B, IB));
    lab.sh(
        B,
        &format!(
            "for it in eth0 ib0; do ip address flush $it; ip link set $it down; done
         ip link set eth0 name spare; ip link set ib0 name eth0; ip link set spare name ib0
         ip address add {eth}/16 dev eth0; ip address add {ib}/16 dev ib0; ip link set eth0 up; ip \
             link set ib0 up"
        ),
    );
    // The switches bridge the two now, so that its agent can still be reached.
    lab.switch_sh(&format!(
        "ip link set {} master leaf0-1; ip link set {} master leaf1-1",
        lab.port(B, IB),
        lab.port(B, ETH)
    ));
    lab.flush_neighbours();
    Report::new(&lab.cabling(&["--format", "json"]))
        .only_kinds(&["cabling"])
        .says("eth0 on r2n3 is plugged into ib0-leaf2")
        .says("4 nodes of its class have ib0");
    lab.netcheck().args(&["--save", "/run/lab/after.json"]).run();
    prints(
        &lab.run(CTL, &[&netcheck_bin(), "diff", "/run/lab/before.json", "/run/lab/after.json"]),
        "eth0 on r2n3: from eth0-leaf2 port",
    );
}

#[test]
#[ignore = "needs root"]
fn an_agent_without_raw_sockets_learns_from_the_nodes_own_lldpd() {
    let lab = announced(1, 2);
    lab.spawn(A, &["lldpd", "-d", "-r"]);
    wait_until("lldpd has heard both switches", || {
        lab.run(A, &["lldpcli", "show", "neighbors"]).stdout.matches("-leaf1").count() == 2
    });
    lab.restart_agent(A, &AgentOptions::default().without_raw());
    prints(lab.cabling(&[]).exits(0), &lab.port(A, IB));
}

#[test]
fn a_dead_path_comes_with_flows_that_fail_and_flows_that_pass() {
    let lab = Lab::start();
    lab.dead_lag_member("leaf2", IB, 4);
    let report = lab.check();
    let flows = ["failing_flows", "passing_flows"]
        .map(|key| report.evidence("bad-path")[key].as_array().unwrap().clone());
    assert!(
        flows[0]
            .iter()
            .all(|flow| !flows[1].contains(flow) && flow.as_str().unwrap().ends_with(":7818")),
        "{flows:?}"
    );
    assert!(report.raised()[0]["command"]["line"].as_str().unwrap().starts_with("mtr "));
}
