//! What a check makes a port send, as a switch that polices ARP and broadcasts sees it.
use std::time::Duration;

use netcheck_tests::lab::{
    AgentOptions, BROADCASTS, CTL, ETH, IB, Lab, PKI, finding, netcheck_bin,
};

fn make_caches_stale(lab: &Lab) {
    for node in lab.nodes() {
        let entries = lab.nodes().into_iter().filter(|peer| *peer != node).map(|peer| {
            let mac = lab.sh(peer, "cat /sys/class/net/eth0/address");
            format!(
                "ip neigh replace {} lladdr {} nud stale dev eth0\n",
                lab.address(peer, ETH),
                mac.trim()
            )
        });
        lab.sh(node, &entries.collect::<String>());
    }
}

#[test]
fn a_default_check_of_all_pairs_stays_within_the_arp_budget() {
    let lab = Lab::builder().racks(3, 8).start();
    let plan = lab.netcheck().args(&["--dry-run"]).run();
    assert!(plan.exits(0).stdout.contains("at most 12 ARP frames"), "{plan}");
    let switch = lab.inspect_arp();
    lab.check().passes().covers(&[ETH, IB], 24);
    switch.shut_nothing();
}

#[test]
fn twelve_prologs_share_one_budget_on_stale_caches() {
    let lab = Lab::builder().racks(2, 6).networks(&[ETH]).start();
    make_caches_stale(&lab);
    let switch = lab.inspect_arp();
    let prolog = format!(
        "SLURM_JOB_ID=$job SLURM_JOB_NODELIST={} {} prolog --pki {PKI}/operator --history \
         /run/lab/history",
        lab.nodes().join(","),
        netcheck_bin()
    );
    let said = lab.sh(CTL, &format!("for job in $(seq 12); do {prolog} 2>&1 & done; wait"));
    assert_eq!(said.matches(": pass in").count(), 12, "{said}");
    switch.shut_nothing();
}

#[test]
fn without_raw_sockets_the_kernel_is_paced() {
    let lab = Lab::builder()
        .racks(2, 10)
        .networks(&[ETH])
        .agents(AgentOptions::default().without_raw())
        .start();
    let switch = lab.inspect_arp();
    lab.check().passes().covers(&[ETH], 20);
    switch.shut_nothing();
}

#[test]
fn the_search_for_a_dead_rack_stays_within_the_budget() {
    let lab = Lab::builder().racks(3, 8).networks(&[ETH]).start();
    lab.cut_uplink("leaf2", ETH);
    let switch = lab.inspect_arp();
    lab.check().verdict("fail").drain(&[]);
    switch.shut_nothing();
}

#[test]
fn a_named_burst_says_what_it_sends_and_the_switch_sees_it() {
    let lab = Lab::builder().racks(2, 8).networks(&[ETH]).start();
    let switch = lab.inspect_arp();
    lab.netcheck().args(&["--probes", "arp-burst"]).run().complains("ARP inspection");
    assert!(!switch.offenders().is_empty());
}

#[test]
fn a_port_that_is_shut_for_a_burst_is_named_and_ends_the_bursts() {
    let lab = Lab::builder().racks(2, 8).start();
    lab.shut_ports_above(BROADCASTS, ETH, 10);
    lab.check()
        .verdict("fail")
        .findings(&[finding("storm-control").on(ETH).nodes(&["r1n1"])])
        .drain(&[])
        .says("shut");
    // 3 is the kind of a numbered broadcast.
    let broadcasts =
        lab.count(&format!("{BROADCASTS} ip saddr {} udp dport 7818 @th,96,8 3", ETH.subnet));
    std::thread::sleep(Duration::from_secs(1));
    lab.check().verdict("fail").includes(&finding("storm-control").nodes(&["r1n1"])).drain(&[]);
    assert_eq!(broadcasts.frames(), 0);
}

#[test]
fn a_route_or_an_output_rule_against_one_peer_is_found() {
    let lab = Lab::builder().racks(3, 8).networks(&[ETH]).start();
    lab.sh("r1n1", &format!("ip route add prohibit {}", lab.address("r2n3", ETH)));
    let chain =
        "add table inet own; add chain inet own out { type filter hook output priority 0; }";
    lab.sh(
        "r3n1",
        &format!("nft '{chain}; add rule inet own out ip daddr {} drop'", lab.address("r1n7", ETH)),
    );
    lab.check().verdict("fail").unreachable(ETH, &[("r1n1", "r2n3"), ("r3n1", "r1n7")]).drain(&[]);
}
