//! Labs that need more of the kernel than every machine has. `make kernel` runs them under QEMU.

use std::io::Write;

use netcheck_tests::lab::{AgentOptions, ETH, IB, Lab, finding, wait_until};

const ODD: &str = "r1n2";

/// An emulated processor makes every host slow, which is not what these tests are about.
fn lab() -> Lab {
    let lab = Lab::builder().racks(2, 3).start();
    lab.configure(
        "deadline = '50s'
         [thresholds]
         slow_host = '5s'
         latency_floor = '2s'
         latency_ceiling = '2s'",
    );
    lab
}

fn on_every_node(lab: &Lab, script: impl Fn(usize, &str) -> String) {
    for (number, node) in (1..).zip(lab.nodes()) {
        lab.sh(node, &script(number, node));
    }
    lab.settle();
}

#[test]
fn a_bond_passes_hears_its_switch_and_a_lost_member_is_a_warning() {
    let (lab, spare) = (lab(), IB.via("spare"));
    lab.nodes().into_iter().for_each(|node| lab.add_nic(node, spare, lab.spare_address(None, IB)));
    on_every_node(&lab, |_, node| {
        format!(
            "ip link add bond0 mtu {} type bond mode active-backup miimon 50
             for member in ib0 spare; do ip address flush $member; ip link set $member down; ip \
             link set $member master bond0; done
             ip link set bond0 addrgenmode none up; ip address add {}/16 dev bond0",
            IB.mtu,
            lab.address(node, IB)
        )
    });
    lab.check().passes().covers(&[ETH, IB], 6);
    lab.start_lldp(IB);
    lab.wait_for_cables(6);
    assert!(lab.cabling(&[]).stdout.contains(&lab.port(ODD, IB)));

    lab.unplug(ODD, spare);
    let member = finding("config-drift").on(IB).nodes(&[ODD]);
    lab.check().verdict("warn").findings(&[member]).says("without its member spare");
}

#[test]
fn a_cable_with_three_vlans_is_one_finding() {
    let lab = lab();
    on_every_node(&lab, |number, _| {
        let vlan = |id| {
            format!(
                "ip link add v{id} link ib0 type vlan id {id}; ip link set v{id} addrgenmode none \
                 up; ip address add 10.{id}.0.{number}/24 dev v{id}\n"
            )
        };
        [7, 8, 9].map(vlan).concat()
    });
    let report = lab.check();
    assert_eq!(report.passes().json["networks"].as_array().map(Vec::len), Some(5), "{report}");

    lab.unplug(ODD, IB);
    lab.check().findings(&[finding("unreachable").nodes(&[ODD])]).drain(&[ODD]);
}

#[test]
fn a_rail_in_a_vrf_is_probed_there() {
    let lab = lab();
    on_every_node(&lab, |_, _| {
        "ip link add fabric up type vrf table 7; ip link set ib0 master fabric".into()
    });
    lab.check().passes().covers(&[ETH, IB], 6);

    lab.black_hole(ODD, IB);
    lab.check().findings(&[finding("unreachable").on(IB).nodes(&[ODD])]).drain(&[ODD]);
}

#[test]
fn loss_in_bursts_is_placed_on_its_port() {
    let lab = lab();
    lab.switch_sh(&format!(
        "tc qdisc add dev {} root netem loss gemodel 5% 25%",
        lab.port(ODD, IB)
    ));
    lab.check().verdict("fail").findings(&[finding("loss").on(IB).nodes(&[ODD])]);
}

#[test]
fn tunnels_of_every_kind_are_left_out() {
    let lab = lab();
    on_every_node(&lab, |number, node| {
        format!(
            "ip link add t1 type ipip local {}; ip link add t2 type wireguard; ip tuntap add t3 \
             mode tun
             ip tuntap add t4 mode tap; ip link add t5 type dummy
             for n in 1 2 3 4 5; do ip link set t$n up; ip address add 10.$n.0.{number}/24 dev \
             t$n; done",
            lab.address(node, ETH)
        )
    });
    let report = lab.check();
    report.covers(&[ETH, IB], 6).says("t2, a tunnel or an overlay");
    // Open MPI would pick the dummy, whose subnet all nodes share.
    report
        .verdict("warn")
        .only_kinds(&["job-setup"])
        .says("t5 on r[1-2]n[1-3] leads to no other node");
}

/// All namespaces share the list of RDMA devices, which outlive them for a moment.
struct SoftRdma(Lab, &'static str);

impl SoftRdma {
    fn start(kind: &'static str) -> Self {
        let lab = lab();
        lab.add_soft_rdma(kind, IB);
        Self(lab, kind)
    }
}

impl Drop for SoftRdma {
    fn drop(&mut self) {
        for node in self.0.nodes() {
            // Soft-iWARP waits for each process that has the device open.
            self.0.run(node, &["kill", "-KILL", &self.0.agent(node).pid().to_string()]);
            self.0.run(node, &["rdma", "link", "delete", &format!("{}-{node}", self.1)]);
        }
    }
}

#[test]
fn roce_is_probed_and_a_port_that_drops_it_is_named_while_ip_works() {
    let roce = SoftRdma::start("rxe");
    let (lab, report) = (&roce.0, roce.0.check());
    assert_eq!(report.passes().network(IB)["rdma_pairs_probed"], 30, "{report}");
    let writes = report.json["measurements"]["rdma"]["writes"].as_array().unwrap();
    assert!(writes.len() >= 6 && writes.iter().all(|it| it["outcome"] == "intact"), "{writes:?}");

    let from_odd = format!("iifname {:?} udp dport 4791", lab.port(ODD, IB));
    let path = [finding("rdma-path").on(IB).nodes(&[ODD])];
    lab.drop_frames(&from_odd);
    lab.check()
        .findings(&path)
        .drain(&[ODD])
        .all_reachable()
        .says("from r1n2 on ib0, where IP works");

    lab.stop_dropping();
    lab.drop_frames(&format!("{from_odd} meta length > 1000"));
    lab.check().findings(&path).says("Full-size RDMA writes");

    lab.stop_dropping();
    lab.drop_frames(&format!("{from_odd} numgen random mod 100 < 10"));
    lab.check().findings(&path).drain(&[]).says("RDMA datagrams from r1n2 are lost");
}

#[test]
fn iwarp_is_probed_and_a_port_that_drops_it_is_named_while_ip_works() {
    let iwarp = SoftRdma::start("siw");
    let (lab, report) = (&iwarp.0, iwarp.0.check());
    let writes = report.passes().json["measurements"]["rdma"]["writes"].as_array().unwrap();
    assert!(writes.len() >= 6 && writes.iter().all(|it| it["outcome"] == "intact"), "{report}");
    assert_eq!(report.network(IB)["rdma_pairs_probed"], 2 * writes.len(), "{report}");
    assert!(!report.notes().iter().any(|note| note.contains("unchecked")), "{report}");

    // Soft-iWARP is plain TCP, told apart here by the first word of its greetings, "MPA ".
    lab.drop_frames(&format!(
        "iifname {:?} meta l4proto tcp @ih,0,32 0x4d504120",
        lab.port(ODD, IB)
    ));
    lab.check()
        .findings(&[finding("rdma-path").on(IB).nodes(&[ODD])])
        .drain(&[ODD])
        .says("over iWARP");

    lab.stop_dropping();
    lab.drop_frames("meta l4proto tcp @ih,0,32 0x4d504120");
    lab.check().verdict("warn").drain(&[]).says("ignore_rdma_ports");

    // A dialler waits for TCP in the kernel, and must end with its run.
    lab.stop_dropping();
    lab.drop_frames("tcp dport > 32767");
    lab.netcheck().args(&["--probes", "rdma"]).report().drain(&[]).says("over iWARP");
    // A thread may end between being listed and being read.
    let threads = format!("cd /proc/{}; cat task/*/comm || test -d task", lab.agent(ODD).pid());
    wait_until("no dialler is left", || !lab.sh(ODD, &threads).contains("iwarp"));
}

#[test]
fn roce_probes_ride_the_traffic_class_and_a_low_memlock_is_no_fault() {
    let roce = SoftRdma::start("rxe");
    let lab = &roce.0;
    lab.drop_frames("udp dport 4791 ip dscp != 26");
    lab.netcheck().args(&["--traffic-class", "104"]).report().passes();

    lab.restart_agent(ODD, &AgentOptions::default().wrapper(&["prlimit", "--memlock=4096"]));
    let report = lab.netcheck().args(&["--traffic-class", "104"]).report();
    assert!(
        report.passes().notes().iter().any(|note| note.contains("r1n2: the agent may not lock")),
        "{report}"
    );
}

/// The figures are printed and not judged, as the processor is emulated.
#[test]
fn roce_bandwidth_is_measured_by_writes() {
    let roce = SoftRdma::start("rxe");
    let (lab, mut best) = (&roce.0, 0.0);
    let report = lab.netcheck().nodes("r1n[1-2]").args(&["--probes", "bandwidth"]).report();
    assert_eq!(report.network(IB)["bandwidth_over"], "rdma", "{report}");
    let own = report.network(IB)["bandwidth_mbit"].as_f64().unwrap();
    assert!(own > 0.0, "{report}");

    let perftest = |node| {
        format!("ib_write_bw -d rxe-{node} -x 1 -F -n 300 --report_gbits --output=bandwidth")
    };
    for _ in 0..2 {
        let server = lab.spawn(ODD, &["sh", "-c", &perftest(ODD)]);
        wait_until("perftest listens", || !lab.sh(ODD, "ss -Hltn sport = :18515").is_empty());
        let said = lab.sh("r1n1", &format!("{} {ODD}", perftest("r1n1")));
        best = f64::max(
            best,
            1000.0 * said.split_whitespace().last().unwrap().parse::<f64>().unwrap(),
        );
        server.wait();
    }
    let _ = writeln!(
        std::io::stdout(),
        "\nsoft-RoCE: netcheck {own:.0} Mbit/s, ib_write_bw {best:.0} Mbit/s"
    );
}
