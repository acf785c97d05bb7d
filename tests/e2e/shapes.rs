//! Clusters that are unusual but healthy pass, and a fault in them is still found.

use netcheck_tests::lab::{ETH, IB, Lab, Network, Report, finding};

use crate::A;

const RAILS: [Network; 8] = [
    rail("ib0", "10.0.0.0/16"),
    rail("ib1", "10.1.0.0/16"),
    rail("ib2", "10.2.0.0/16"),
    rail("ib3", "10.3.0.0/16"),
    rail("ib4", "10.4.0.0/16"),
    rail("ib5", "10.5.0.0/16"),
    rail("ib6", "10.6.0.0/16"),
    rail("ib7", "10.7.0.0/16"),
];

const fn rail(iface: &'static str, subnet: &'static str) -> Network {
    Network { iface, subnet, ..IB }
}

#[test]
fn eight_isolated_rails_pass_and_a_dead_one_is_found() {
    let networks = [&[ETH], &RAILS[..]].concat();
    let lab = Lab::builder().racks(2, 2).networks(&networks).start();
    lab.check().passes().covers(&networks, 4);

    lab.black_hole(A, RAILS[5]);
    lab.check().findings(&[finding("unreachable").on(RAILS[5]).nodes(&[A])]).drain(&[A]);
}

#[test]
fn eight_rails_in_one_subnet_pass_and_a_dead_one_is_found() {
    let lab = Lab::builder().racks(2, 2).start();
    for rack in ["leaf1", "leaf2"] {
        for node in lab.rack(rack) {
            // As vendors advise: each rail answers only for itself, and has its own routing table.
            let mut script = String::from(
                "cd /proc/sys/net/ipv4/conf/all; echo 1 >arp_ignore; echo 2 >arp_announce\n",
            );
            for (table, Network { iface, .. }) in (101..).zip(&RAILS[1..]) {
                let address = lab.spare_address(Some(rack), IB);
                lab.add_nic(node, IB.via(iface), address);
                script += &format!(
                    "ip route add {} dev {iface} table {table}
                     ip rule add from {address} table {table}\n",
                    IB.subnet
                );
            }
            lab.sh(node, &script);
        }
    }
    let report = lab.check();
    let expected = [&[ETH.subnet], &RAILS.map(|rail| rail.iface)[..]].concat();
    assert_eq!(ids(report.passes()), expected);

    lab.black_hole(A, IB.via("ib5"));
    let report = lab.check();
    report.findings(&[finding("unreachable").nodes(&[A])]).drain(&[A]);
    assert_eq!(report.raised()[0]["network"], "ib5", "{report}");
}

#[test]
fn a_rail_that_only_some_nodes_have_is_checked_among_them() {
    let lab = Lab::builder().racks(2, 3).networks(&[ETH, IB, RAILS[1]]).start();
    for node in lab.rack("leaf2") {
        lab.sh(node, "ip link delete ib1");
    }
    let report = lab.check();
    assert_eq!(report.passes().network(RAILS[1])["pairs_probed"], 3 * 2, "{report}");
}

#[test]
fn several_addresses_on_an_interface_pass_and_its_cable_is_one_finding() {
    let lab = small_lab();
    for (number, node) in (1..).zip(lab.nodes()) {
        let spare = lab.spare_address(None, IB);
        lab.sh(node, &format!("ip address add {spare}/16 dev ib0"));
        lab.sh(node, &format!("ip address add 192.0.2.{number}/24 brd + dev ib0"));
    }
    lab.check().verdict("warn").says("a second IPv4 address");
    lab.configure(
        "environment.OMPI_MCA_btl_tcp_if_include = 'eth0'\nenvironment.NCCL_SOCKET_IFNAME = 'eth0'",
    );
    assert_eq!(ids(lab.check().passes()), ["192.0.2.0/24", ETH.subnet, IB.subnet]);

    lab.unplug(A, IB);
    lab.check().findings(&[finding("unreachable").nodes(&[A])]).drain(&[A]);
}

#[test]
fn nodes_that_share_a_host_pass_and_share_its_faults() {
    let lab = small_lab();
    for host in lab.hosts() {
        lab.edit_hosts(host, "twin", Some(lab.address(A, ETH)));
    }
    let check = || lab.netcheck().args(&["--nodes", "twin"]).report();
    let report = check();
    assert_eq!(report.passes().json["nodes_checked"], 7, "{report}");

    lab.sh(A, "ip link delete ib0");
    let both = [A, "twin"];
    check().findings(&[finding("config-drift").on(IB).nodes(&both)]).drain(&both);
}

#[test]
fn networks_can_be_named_by_subnet_or_by_interface() {
    let lab = Lab::builder().racks(2, 3).routed().start();
    lab.configure(&format!(
        "[[network]]\nname = 'admin'\nsubnets = ['{}']
         [[network]]\nname = 'fabric'\ninterfaces = ['ib*']",
        ETH.subnet
    ));
    assert_eq!(ids(lab.check().passes().covers(&[ETH, IB], 6)), ["admin", "fabric"]);
}

#[test]
fn an_ignored_interface_is_not_checked() {
    let lab = small_lab();
    lab.unplug(A, IB);
    lab.configure("ignore_interfaces = ['ib*']");
    lab.check().passes().covers(&[ETH], 6);
}

fn small_lab() -> Lab {
    Lab::builder().racks(2, 3).start()
}

fn ids(report: &Report) -> Vec<&str> {
    let networks = report.json["networks"].as_array().expect("the report lists its networks");
    networks.iter().filter_map(|network| network["id"].as_str()).collect()
}
