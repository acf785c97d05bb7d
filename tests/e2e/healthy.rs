//! Healthy clusters raise nothing.

use netcheck_tests::lab::{AgentOptions, BROADCASTS, ETH, IB, IB6, Lab};

#[test]
fn a_healthy_cluster_passes_on_cold_and_on_warm_caches() {
    let lab = Lab::start();
    lab.check().passes().covers(&[ETH, IB], 12);
    lab.check().passes().covers(&[ETH, IB], 12);
}

#[test]
fn an_ipv6_network_is_checked_too() {
    Lab::builder().networks(&[ETH, IB6]).start().check().passes().covers(&[ETH, IB6], 12);
}

#[test]
fn routed_subnets_form_one_network() {
    Lab::builder().routed().start().check().passes().covers(&[ETH, IB], 12);
}

#[test]
fn container_bridges_and_unused_ports_are_not_networks() {
    let lab = Lab::start();
    for node in lab.nodes() {
        lab.sh(
            node,
            "ip link add docker0 up type bridge
             ip address add 192.0.2.1/24 dev docker0
             ip link add veth0 up master docker0 type veth peer name container0
             ip link set container0 up
             ip link add eno1 type veth peer name eno2",
        );
    }
    lab.configure(
        "environment.OMPI_MCA_btl_tcp_if_include = 'eth0'\nenvironment.NCCL_SOCKET_IFNAME = 'eth0'",
    );
    lab.check().passes().covers(&[ETH, IB], 12);
}

#[test]
fn without_raw_sockets_it_passes_and_says_what_it_skipped() {
    let lab = Lab::builder().agents(AgentOptions::default().without_raw()).start();
    let report = lab.check();
    report.passes().covers(&[ETH, IB], 12);
    assert!(report.notes().iter().any(|note| note.contains("CAP_NET_RAW")), "{report}");
}

#[test]
fn cold_caches_stay_within_the_broadcast_budget() {
    // The kernel's own resolution would take 21 * 20 / 2 = 210 a network, and the controller's.
    let lab = Lab::builder().racks(3, 7).start();
    let broadcasts = lab.count(BROADCASTS);
    lab.check().passes();
    let (sent, budget) = (broadcasts.frames(), 10 * 21 * 2);
    assert!(sent <= budget, "{sent} broadcasts; the budget is {budget}");
}
