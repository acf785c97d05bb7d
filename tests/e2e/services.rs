//! Servers without an agent, and the answers that a batch script takes.

use netcheck_tests::lab::{CTL, ETH, IB, Lab, finding};
use serde_json::json;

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

#[test]
fn a_rack_that_is_cut_off_from_a_server_is_named_by_its_switch() {
    let lab = Lab::builder().racks(3, 3).start();
    let rack = lab.rack("leaf2");
    let sources: Vec<_> = rack.iter().map(|node| lab.address(node, IB).to_string()).collect();
    lab.firewall(CTL, &[&format!("ip saddr {{ {} }} tcp dport 7818 drop", sources.join(","))]);
    let service = format!("{}:7818", lab.address(CTL, IB));
    let report = lab.netcheck().args(&["--service", &service]).report();
    report.verdict("fail").includes(&finding("service").nodes(&rack).switches(&["leaf2"]));
}

#[test]
fn a_firewall_on_the_loopback_fails_its_node() {
    let lab = Lab::builder().racks(1, 4).start();
    lab.firewall("r1n2", &["ip daddr 127.0.0.1 meta l4proto tcp drop"]);
    let report = lab.check();
    report.verdict("fail").findings(&[finding("tcp-blocked").nodes(&["r1n2"])]).says("loopback");
}

#[test]
fn a_node_whose_streams_stall_after_their_start_fails() {
    let lab = Lab::builder().racks(1, 4).networks(&[ETH]).start();
    lab.sh("r1n2", "sysctl -qw net.netfilter.nf_conntrack_acct=1");
    lab.firewall("r1n2", &["meta l4proto tcp iif != lo ct bytes > 32768 drop"]);
    let report = lab.check();
    assert_eq!(report.verdict("fail").json["avoid"], json!(["r1n2"]), "{report}");
}

#[test]
fn a_second_address_on_each_nic_is_a_trap_for_open_mpi() {
    let lab = Lab::builder().racks(1, 3).networks(&[ETH]).start();
    for (node, number) in lab.nodes().into_iter().zip(1..) {
        lab.sh(node, &format!("ip address add 198.18.200.{number}/16 dev eth0"));
    }
    lab.check().verdict("warn").findings(&[finding("job-setup").nodes(&lab.nodes())]).drain(&[]);
}

#[test]
fn nccl_is_named_a_network_only_where_its_own_choice_leads_nowhere() {
    let lab = Lab::builder().racks(1, 3).networks(&[ETH]).start();
    let add_bridge = |name: &str, address: &str| {
        let script = format!(
            "ip link add {name} up type bridge; ip address add {address} dev {name}
             ip link add {name}-in up master {name} type veth peer {name}-out
             ip link set {name}-out up"
        );
        lab.nodes().into_iter().for_each(|node| drop(lab.sh(node, &script)));
        lab.check().verdict("warn").only_kinds(&["job-setup"]).json["environment"].clone()
    };
    let cure = add_bridge("virbr0", "192.168.122.1/24");
    assert_eq!(cure["OMPI_MCA_btl_tcp_if_exclude"], "lo,virbr0");
    assert_eq!(cure["NCCL_SOCKET_IFNAME"], json!(null));
    assert_eq!(add_bridge("ibr0", "192.168.123.1/24")["NCCL_SOCKET_IFNAME"], "=eth0");
}
