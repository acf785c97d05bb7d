//! One node is set up unlike its peers.

use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, Lab, finding};

use crate::{A, B};

const RDMA_PORT: &str = "class/infiniband/mlx5_0/ports/1";

#[test]
fn a_stranger_with_a_nodes_address_is_named_by_its_mac() {
    let lab = small_lab();
    lab.add_bystander("stranger", Some("leaf1"), IB, lab.address(B, IB));
    let report = lab.check();
    report.verdict("fail").findings(&[finding("duplicate-address").on(IB).nodes(&[B])]).drain(&[]);
    report.says(lab.sh("stranger", "cat /sys/class/net/ib0/address").trim());
}

#[test]
fn two_nodes_with_one_address_are_both_named() {
    let lab = small_lab();
    readdress(&lab, B, &format!("{}/16", lab.address(A, IB)));
    let both = finding("duplicate-address").on(IB).nodes(&[A, B]);
    lab.check().verdict("fail").findings(&[both]).drain(&[]);
}

#[test]
fn a_second_nic_that_answers_for_the_first_is_flux_until_the_advice_is_taken() {
    let lab = small_lab();
    lab.add_nic(B, ETH.via("eth1"), lab.spare_address(Some("leaf2"), ETH));
    let flux = finding("wrong-interface").on(ETH).nodes(&[B]);
    lab.check().verdict("warn").findings(&[flux]).drain(&[]).says("arp_ignore=1");

    lab.sh(B, "cd /proc/sys/net/ipv4/conf/all; echo 1 >arp_ignore; echo 2 >arp_announce");
    lab.flush_neighbours();
    lab.check().passes();
}

#[test]
fn flux_is_found_from_cold_caches_without_raw_arp() {
    let lab = Lab::builder().racks(2, 3).agents(AgentOptions::default().without_raw()).start();
    lab.add_nic(B, ETH.via("eth1"), lab.spare_address(Some("leaf2"), ETH));
    // Otherwise chance decides which NIC's reply a peer keeps. At 8, eth0 answers no request.
    lab.sh(B, "echo 8 >/proc/sys/net/ipv4/conf/eth0/arp_ignore");
    let flux = finding("wrong-interface").on(ETH).nodes(&[B]);
    lab.check().verdict("warn").findings(&[flux]).drain(&[]).says("eth1");
}

#[test]
fn a_wrong_netmask_fails_only_if_it_cuts_peers_off() {
    let lab = small_lab();
    let drift = [finding("config-drift").on(IB).nodes(&[B])];
    readdress(&lab, B, &format!("{}/20", lab.address(B, IB)));
    lab.check().verdict("warn").findings(&drift).drain(&[]).says("netmask /20");

    readdress(&lab, B, &format!("{}/24", lab.address(B, IB)));
    lab.check().verdict("fail").findings(&drift).drain(&[B]).says("netmask /24");
}

#[test]
fn a_missing_route_is_named() {
    let lab = Lab::builder().racks(2, 3).routed().start();
    lab.sh(B, &format!("ip route delete {}", IB.subnet));
    let drift = finding("config-drift").on(IB).nodes(&[B]);
    lab.check().verdict("fail").findings(&[drift]).drain(&[B]).says("no route");
}

#[test]
fn an_interface_is_renamed_then_loses_its_address_then_vanishes() {
    let lab = small_lab();
    let drift = [finding("config-drift").on(IB).nodes(&[B])];
    lab.sh(B, "ip link set ib0 down; ip link set ib0 name ibp1s0 up");
    lab.settle();
    lab.check().verdict("warn").findings(&drift).drain(&[]).covers(&[ETH, IB], 6).says("ibp1s0");

    lab.sh(B, "ip link set ibp1s0 down; ip address flush ibp1s0; ip link set ibp1s0 name ib0 up");
    lab.settle();
    lab.check().verdict("fail").findings(&drift).drain(&[B]).says("no address on ib0");

    lab.sh(B, "ip link delete ib0");
    lab.check().verdict("fail").findings(&drift).drain(&[B]).says("has no ib0");
}

#[test]
fn a_slower_interface_is_a_warning() {
    let lab = sysfs_lab(&[("class/net/eth0/speed", "25000")]);
    lab.check().passes();
    lab.write_sysfs(B, "class/net/eth0/speed", "1000");
    let report = lab.check();
    report.verdict("warn").findings(&[finding("config-drift").on(ETH).nodes(&[B])]).drain(&[]);
    assert_eq!(report.evidence("config-drift")["speed_mbit"], 1000, "{report}");
}

#[test]
fn rdma_ports_without_an_address_are_judged_from_sysfs() {
    let healthy = [
        ("state", "4: ACTIVE"),
        ("phys_state", "5: LinkUp"),
        ("rate", "200 Gb/sec (4X HDR)"),
        ("pkeys/0", "0x8001"),
        // Errors from before the check do not count.
        ("counters/symbol_error", "12"),
    ];
    let lab = sysfs_lab(&[]);
    let set = |node, files: &[(&str, &str)]| {
        for (file, text) in files {
            lab.write_sysfs(node, &format!("{RDMA_PORT}/{file}"), text);
        }
    };
    lab.nodes().into_iter().for_each(|node| set(node, &healthy));
    let report = lab.check();
    let notes = report.passes().notes();
    assert!(notes.iter().any(|note| note.starts_with("RDMA unchecked")), "{report}");

    let port = [finding("rdma-port").nodes(&[B])];
    let check_with = |files: &[(&str, &str)]| {
        set(B, &healthy);
        set(B, files);
        lab.check()
    };
    let down = [("state", "1: DOWN"), ("phys_state", "2: Polling")];
    check_with(&down).verdict("fail").findings(&port).drain(&[B]).says("DOWN");
    check_with(&[("state", "2: INIT")]).verdict("fail").findings(&port).says("subnet manager");
    check_with(&[("pkeys/0", "0x8002")]).verdict("fail").findings(&port).drain(&[B]).says("0x8002");
    let narrow = [("rate", "50 Gb/sec (1X HDR)")];
    check_with(&narrow).verdict("warn").findings(&port).drain(&[]).says("50 Gb");

    // The check's own traffic makes this counter rise.
    let counter = format!("{}/{RDMA_PORT}/counters/port_rcv_errors", lab.sysfs(B));
    symlink("/sys/class/net/eth0/statistics/rx_packets", lab.path(&counter)).unwrap();
    check_with(&[]).verdict("warn").findings(&port).drain(&[]).says("port_rcv_errors");
}

#[test]
fn docker0_warns_with_the_exclusions_to_give_mpi() {
    let lab = small_lab();
    for node in [A, B] {
        lab.sh(node, "ip link add docker0 up type bridge; ip address add 192.0.2.1/24 dev docker0");
    }
    lab.check()
        .verdict("warn")
        .findings(&[finding("job-setup").nodes(&[A, B])])
        .says("OMPI_MCA_btl_tcp_if_exclude=lo,docker0");
}

#[test]
fn a_wrong_hosts_file_blames_the_node_that_has_it() {
    let lab = small_lab();
    let far = "r2n1";
    for (name, address, words) in [
        (A, Some(Ipv4Addr::new(127, 0, 1, 1).into()), "loopback"),
        (A, None, "does not resolve"),
        (far, None, "r2n1 resolves to nothing"),
        (far, Some(lab.address(far, IB)), "r2n1 resolves to 198.19."),
        (far, Some(lab.address(B, ETH)), "r2n1 resolves to 198.18."),
    ] {
        lab.edit_hosts(A, name, address);
        let report = lab.check();
        report.verdict("warn").findings(&[finding("name-resolution").nodes(&[A])]).drain(&[]);
        report.says(words);
        lab.edit_hosts(A, name, Some(lab.address(name, ETH)));
    }
}

#[test]
fn a_name_that_leads_to_another_node_is_not_taken_for_it() {
    let lab = small_lab();
    lab.edit_hosts(CTL, A, Some(lab.address(B, ETH)));
    let report = lab.check();
    report.verdict("warn").findings(&[finding("name-resolution").nodes(&[A])]).drain(&[]);
    report.says(&format!("where {B} answers")).covers(&[ETH, IB], 6);
}

#[test]
fn clock_skew_is_judged_by_what_munge_tolerates() {
    let lab = small_lab();
    let check_with = |host, offset| {
        let faketime = ["env", "FAKETIME_DONT_FAKE_MONOTONIC=1", "faketime", "-f", offset];
        lab.restart_agent(host, &AgentOptions::default().wrapper(&faketime));
        lab.netcheck().args(&["--controller", CTL]).report()
    };
    let skew = [finding("clock-skew").nodes(&[B])];
    check_with(B, "+20").passes();
    check_with(B, "-200").verdict("warn").findings(&skew).drain(&[]).says("behind");
    check_with(B, "+600").verdict("fail").findings(&skew).drain(&[B]).says("ahead of");

    lab.restart_agent(B, &AgentOptions::default());
    let controller = finding("clock-skew").nodes(&[CTL]);
    check_with(CTL, "+600").verdict("fail").findings(&[controller]).drain(&[]);

    lab.configure("[thresholds]\nmunge_ttl = '1h'");
    check_with(CTL, "+600").passes();
}

#[test]
fn a_static_neighbour_entry_with_the_wrong_mac_blames_its_holder() {
    let lab = small_lab();
    let peer = lab.address(B, IB);
    lab.sh(A, &format!("ip neigh replace {peer} lladdr 02:00:00:00:00:99 dev ib0 nud permanent"));
    let report = lab.check();
    report.verdict("fail").findings(&[finding("kernel-table").on(IB).nodes(&[A])]).drain(&[A]);
    report.says(&format!("ip neigh del {peer} dev ib0"));
}

#[test]
fn a_silence_covers_only_its_own_finding_and_only_until_its_date() {
    let lab = small_lab();
    lab.sh(B, "ip link delete ib0");
    let check_with = |kind, nodes, network, until| {
        lab.configure(&format!(
            "[[silence]]\nkind = '{kind}'\nnodes = '{nodes}'\nnetwork = '{network}'
             until = {until}\nreason = 'adapter on order'"
        ));
        lab.check()
    };
    let report = check_with("config-drift", "r2n[1-3]", "ib0", "2999-01-31");
    report.verdict("pass").findings(&[]).drain(&[]).says("adapter on order");
    assert_eq!(report.evidence("config-drift")["silenced_until"], "2999-01-31");

    check_with("config-drift", B, "ib0", "2001-01-31").verdict("fail").drain(&[B]);
    check_with("config-drift", B, "eth0", "2999-01-31").verdict("fail").drain(&[B]);
    check_with("config-drift", A, "ib0", "2999-01-31").verdict("fail").drain(&[B]);
    check_with("mtu", B, "ib0", "2999-01-31").verdict("fail").drain(&[B]);
}

fn small_lab() -> Lab {
    Lab::builder().racks(2, 3).start()
}

/// Replaces the address of ib0.
fn readdress(lab: &Lab, node: &str, address: &str) {
    lab.sh(node, &format!("ip address flush ib0; ip address add {address} brd + dev ib0"));
}

/// A lab whose nodes each read a made-up sysfs, which starts with `files`.
fn sysfs_lab(files: &[(&str, &str)]) -> Lab {
    let lab = Lab::builder().racks(2, 3).without_agents().start().with_made_up_hardware();
    for node in lab.nodes() {
        files.iter().for_each(|(file, text)| lab.write_sysfs(node, file, text));
    }
    lab
}
