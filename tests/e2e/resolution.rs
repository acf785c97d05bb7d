//! Trouble with ARP or neighbour discovery is named as that, and drains no healthy node.

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, IB6, Lab, finding};

const SOLICITATIONS: &str = "icmpv6 type nd-neighbor-solicit";

#[test]
fn a_node_that_answers_no_arp_is_found() {
    let lab = Lab::start();
    lab.sh("r2n2", &format!("sysctl -qw net.ipv4.conf.{}.arp_ignore=8", IB.iface));
    lab.check()
        .verdict("fail")
        .findings(&[finding("unreachable").on(IB).nodes(&["r2n2"])])
        .says("ARP");
}

#[test]
fn a_node_that_answers_no_neighbour_solicitation_is_found() {
    // The first node stands in for the controller, and so calls all the others.
    for node in ["r2n2", "r1n1"] {
        let lab = Lab::builder().networks(&[ETH, IB6]).start();
        lab.firewall(node, &[&format!("{SOLICITATIONS} drop")]);
        lab.flush_neighbours();
        lab.check()
            .verdict("fail")
            .findings(&[finding("unreachable").on(IB6).nodes(&[node])])
            .says("Neighbour solicitations")
            .drain(&[]);
    }
}

#[test]
fn a_node_whose_own_requests_are_dropped_is_named_and_not_drained() {
    // With a warm cache its kernel asks for nobody, and only the check's own request is lost.
    for prepare in [Lab::flush_neighbours, warm_caches] {
        let lab = Lab::start();
        prepare(&lab);
        lab.drop_frames(&format!("iifname {:?} arp operation request", lab.port("r2n2", IB)));
        lab.check()
            .verdict("fail")
            .findings(&[finding("unreachable").on(IB).nodes(&["r2n2"])])
            .says("ARP requests from r2n2")
            .drain(&[]);
    }
}

#[test]
fn the_retest_of_a_lost_request_waits_for_the_arp_budget() {
    // The first look spends this on each port, with one request and one reply.
    let agents = AgentOptions::default().config("[agent]\narp_per_second = 2\n");
    let lab = Lab::builder().racks(2, 3).agents(agents).start();
    warm_caches(&lab);
    lab.sh("r2n2", &format!("sysctl -qw net.ipv4.conf.{}.arp_ignore=8", IB.iface));
    // Other probes would give the budget time to refill.
    let report = lab.netcheck().args(&["--probes", "arp-burst"]).report();
    report.verdict("fail").findings(&[finding("unreachable").on(IB).nodes(&["r2n2"])]);
}

#[test]
fn a_peer_that_was_only_overheard_does_not_count_as_resolved() {
    let lab = Lab::builder().racks(2, 3).networks(&[ETH]).start();
    let [a, b] = ["r1n1", "r1n2"].map(|host| lab.address(host, ETH));
    lab.drop_frames(&format!("arp saddr ip {{ {a}, {b} }} arp daddr ip {{ {a}, {b} }}"));
    let nobody = lab.spare_address(None, ETH);
    let ask = format!(
        "for _ in $(seq 300); do ip neigh flush to {nobody}; echo >/dev/udp/{nobody}/9; \
         sleep 0.1; done"
    );
    let asker = lab.spawn("r1n2", &["bash", "-c", &ask]);
    lab.flush_neighbours();
    // Were r1n2 to overhear r1n1 asking for a third host, they would both be resolved.
    let mut thirds = lab.hosts();
    thirds.retain(|host| !["r1n1", "r1n2"].contains(host));
    lab.resolve("r1n1", &thirds, ETH);
    let report = lab.check();
    report.findings(&[finding("unreachable").on(ETH)]).says("ARP").drain(&[]);
    assert!(report.notes().iter().any(|it| it.contains("not tried on r1n2")), "{report}");
    asker.kill();
}

#[test]
fn storm_control_that_starves_neighbour_discovery_drains_nothing() {
    let lab = Lab::builder().networks(&[ETH, IB6]).start();
    lab.storm_control(&lab.nodes(), IB6, 1, 3);
    // Which node the limit starves is otherwise left to chance.
    lab.drop_frames(&format!("iifname {:?} {SOLICITATIONS}", lab.port("r2n2", IB6)));
    lab.flush_neighbours();
    lab.check().verdict("fail").findings(&[finding("storm-control").on(IB6)]).drain(&[]);
}

#[test]
fn under_storm_control_a_node_that_misses_a_controller_without_an_agent_is_not_drained() {
    let lab = Lab::builder().racks(3, 3).networks(&[ETH]).start();
    let _slurm = lab.start_slurm("");
    lab.agent(CTL).kill();
    lab.firewall("r3n3", &["tcp sport 6817 drop"]);
    let blocked = finding("tcp-blocked").nodes(&["r3n3"]);
    lab.check().includes(&blocked).drain(&["r3n3"]);

    lab.storm_control(&lab.nodes(), ETH, 2, 3);
    let report = lab.netcheck().args(&["--probes", "arp-burst,message-timeout"]).report();
    report.includes(&finding("storm-control").on(ETH)).includes(&blocked).drain(&[]);
}

fn warm_caches(lab: &Lab) {
    for node in lab.nodes() {
        lab.resolve(node, &lab.nodes(), IB);
    }
}
