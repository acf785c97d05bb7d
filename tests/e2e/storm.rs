//! Bursts and ramps find storm control, and send no more than they may.

use std::thread;
use std::time::{Duration, Instant};

use netcheck_tests::lab::{
    AgentOptions, BROADCASTS, CTL, Check, Counter, ETH, IB, IB6, Lab, Network, PROBES, Report,
    finding, wait_until,
};
use serde_json::Value;

use crate::{A, B};

/// Not the node that would send if none were named.
const SENDER: &str = "r2n2";

#[test]
fn a_cut_burst_is_placed_on_a_port_a_leaf_or_everywhere() {
    let lab = Lab::start();
    let (port, rack) = (["r1n1"], lab.rack("leaf2"));
    let cut = finding("storm-control").on(IB);
    for (scope, limited, expected) in [
        ("everywhere", &lab.nodes()[..], cut.clone()),
        ("leaf", &rack, cut.clone().nodes(&rack).switches(&["leaf2"])),
        ("port", &port, cut.clone().nodes(&port)),
    ] {
        lab.storm_control(limited, IB, 2, 4);
        let report = lab.netcheck().args(&["--probes", "arp-burst"]).report();
        report.verdict("fail").findings(&[expected]).all_reachable();
        let evidence = report.evidence("storm-control");
        assert_eq!(evidence["scope"], scope, "{report}");
        assert_eq!(evidence["burst"], 11, "{report}");
        assert!((1..11).contains(&number(&evidence["answered"])), "{report}");
        lab.stop_dropping();
    }
    lab.check().passes();
}

#[test]
fn a_cut_burst_is_found_without_raw_sockets_and_on_ipv6() {
    let agents = AgentOptions::default().without_raw();
    let lab = Lab::builder().networks(&[ETH, IB6]).agents(agents).start();
    // Warm caches keep the kernel's own resolution clear of the limit.
    lab.check().passes();
    for net in [ETH, IB6] {
        lab.storm_control(&lab.nodes(), net, 2, 4);
        lab.netcheck()
            .args(&["--probes", "arp-burst"])
            .report()
            .verdict("fail")
            .findings(&[finding("storm-control").on(net)])
            .drain(&[]);
        lab.stop_dropping();
    }
}

#[test]
fn a_dead_peer_plain_loss_and_a_roomy_limit_are_not_storm_control() {
    let lab = Lab::start();
    lab.black_hole(B, IB);
    lab.check().findings(&[finding("unreachable").on(IB).nodes(&[B])]);
    lab.stop_dropping();

    // The first node, which would have sent the widest burst.
    lab.lossy_port("r1n1", IB, 20);
    lab.check().only_kinds(&["loss", "message-timeout"]);
    lab.stop_dropping();

    lab.storm_control(&lab.nodes(), IB, 1000, 200);
    lab.check().passes();
}

#[test]
fn a_throttled_coordinator_still_blames_storm_control() {
    let lab = Lab::start();
    lab.storm_control(&lab.hosts(), ETH, 5, 5);
    lab.flush_neighbours();
    let report = lab.check();
    report.verdict("fail").findings(&[finding("storm-control").on(ETH)]).drain(&[]);
    report.all_reachable().covers(&[ETH, IB], 12);
}

#[test]
fn a_check_from_cold_caches_keeps_to_the_broadcast_budget() {
    let lab = Lab::start();
    let from = |net| {
        let ports = lab.hosts().into_iter().map(|host| format!("{:?}", lab.port(host, net)));
        lab.count(&format!("iifname {{ {} }} {BROADCASTS}", ports.collect::<Vec<_>>().join(",")))
    };
    let counters = [from(ETH), from(IB)];
    lab.flush_neighbours();
    lab.check().passes();
    for frames in counters.iter().map(Counter::frames) {
        assert!((11..=10 * 12).contains(&frames), "{frames} broadcasts for 12 nodes");
    }
}

#[test]
fn a_limit_is_measured_with_raw_sockets() {
    measures_the_limit(ETH, AgentOptions::default());
}

#[test]
fn a_limit_is_measured_without_raw_sockets() {
    measures_the_limit(ETH, AgentOptions::default().without_raw());
}

#[test]
fn a_limit_is_measured_on_ipv6() {
    measures_the_limit(IB6, AgentOptions::default());
}

fn measures_the_limit(net: Network, agents: AgentOptions) {
    let lab = small_lab(net, agents);
    lab.storm_control(&[SENDER], net, 100, 20);
    let report = storm(&lab, 250).report();
    let evidence = report.evidence("storm-control");
    assert!((85..=115).contains(&number(&evidence["limit_pps"])), "{report}");
    assert!((10..=30).contains(&number(&evidence["burst_allowance"])), "{report}");
    // Four nodes fit in the allowance, so the limit does this job no harm.
    report.passes();
}

#[test]
fn only_the_named_sender_ramps_and_no_more_than_a_dry_run_says() {
    let lab = small_lab(ETH, AgentOptions::default());
    let (everything, ramped) = (lab.count("ether type { ip, arp }"), count_ramps(&lab));
    let others =
        lab.count(&format!("iifname != {:?} {BROADCASTS} {PROBES}", lab.port(SENDER, ETH)));

    let dry_run = storm(&lab, 100).args(&["--dry-run", "--format", "json"]).run();
    let plan: Value = serde_json::from_str(&dry_run.exits(0).stdout).expect("a JSON plan");
    assert_eq!(plan["storm"]["senders_at_most"], 1, "{dry_run}");
    let most = number(&plan["storm"]["frames_per_network_at_most"]);
    let in_words = storm(&lab, 100).args(&["--dry-run"]).run();
    assert!(in_words.exits(0).stdout.contains(&most.to_string()), "{in_words}");
    assert_eq!(everything.frames(), 0, "a dry run sent frames");

    let outcome = storm(&lab, 100).run();
    outcome.exits(0).complains(SENDER).complains(&most.to_string());
    assert!(outcome.stdout.contains("none up to 100 frames a second"), "{outcome}");
    assert!((100..=most).contains(&ramped.frames()), "{} of {most} frames", ramped.frames());
    assert_eq!(others.frames(), 0, "a node that was not named ramped");
}

#[test]
fn a_storm_needs_its_name_an_operator_and_a_sender_among_the_nodes() {
    let lab = small_lab(ETH, AgentOptions::default());
    let ramped = count_ramps(&lab);
    lab.check().passes();
    let of_a_launch = ramped.frames();
    assert!(of_a_launch < 16);
    lab.netcheck().args(&["--storm-senders", SENDER]).run().exits(3).complains("--probes storm");
    storm(&lab, 100).as_node(A).run().exits(3).complains("operator");
    storm(&lab, 100).nodes("r1n[1-2]").run().exits(3).complains("not among the nodes");
    assert_eq!(ramped.frames(), of_a_launch);
}

#[test]
fn at_a_terminal_all_probes_send_nothing_without_a_yes() {
    let lab = Lab::builder().racks(1, 3).start();
    let (sent, check) =
        (lab.count("udp dport 7818"), lab.netcheck().args(&["--probes", "all"]).argv().join(" "));
    let asked = lab.run(CTL, &["sh", "-c", &format!("echo n | script -qec '{check}' /dev/null")]);
    assert!(asked.exits(3).stdout.contains("Send the storm?") && sent.frames() == 0, "{asked}");
}

#[test]
fn an_agent_keeps_to_its_own_cap() {
    const CAP: u64 = 50;
    let config = format!("[agent]\nbroadcasts_per_second = {CAP}\n");
    let lab = small_lab(ETH, AgentOptions::default().config(&config));
    let (ramped, started) = (count_ramps(&lab), Instant::now());
    let report = storm(&lab, 2000).report();
    // The cap is a bucket that holds one second's frames.
    let allowed = (CAP as f64 * (started.elapsed().as_secs_f64() + 1.0)) as u64;
    assert!((CAP..=allowed).contains(&ramped.frames()), "{} of {allowed} frames", ramped.frames());
    assert_eq!(*no_limit_up_to(report.passes()), CAP, "{report}");
}

#[test]
fn a_second_ramp_at_the_same_time_is_refused() {
    let lab = small_lab(ETH, AgentOptions::default());
    let ramped = count_ramps(&lab);
    let first = storm(&lab, 200).spawn();
    wait_until("the first ramp has begun", || ramped.frames() > 0);

    let second = storm(&lab, 200).report();
    second.verdict("incomplete").findings(&[]).drain(&[]);
    assert!(no_limit_up_to(&second).is_null(), "{second}");
    assert!(second.notes().iter().any(|note| note.contains("busy")), "{second}");

    first.wait();
    assert!(first.log().contains("none up to 200 frames a second"), "{}", first.log());
}

#[test]
fn a_ramp_falls_silent_within_a_second_of_its_coordinators_death() {
    let lab = small_lab(ETH, AgentOptions::default());
    let (ramped, probes) = (count_ramps(&lab), lab.count(PROBES));
    let coordinator = storm(&lab, 2000).spawn();
    wait_until("the ramp has begun", || ramped.frames() > 0);
    coordinator.kill();

    // Silence is no event to wait for: only time can show it.
    thread::sleep(Duration::from_secs(1));
    let sent = probes.frames();
    thread::sleep(Duration::from_millis(700));
    assert_eq!(probes.frames(), sent, "probes outlived their coordinator");
}

#[test]
fn arp_can_be_turned_off() {
    let agents = AgentOptions::default().config("[agent]\narp_per_second = 0\n");
    let lab = small_lab(ETH, agents);
    // With static entries the kernels ask nothing, so any ARP frame is netcheck's own.
    let entry = |host: &&str| {
        let mac = lab.sh(host, "cat /sys/class/net/eth0/address");
        let address = lab.address(host, ETH);
        format!("ip neigh replace {address} lladdr {} dev eth0 nud permanent\n", mac.trim())
    };
    let entries: String = lab.hosts().iter().map(entry).collect();
    for host in lab.hosts() {
        lab.sh(host, &entries);
    }
    let arp = lab.count("ether type arp");
    lab.netcheck().args(&["--controller", CTL]).report().passes().covers(&[ETH], 4);
    assert_eq!(arp.frames(), 0);

    lab.sh("r1n1", "ip neigh flush all nud permanent");
    lab.check().passes();
    assert!(arp.frames() > 0, "the counter misses ARP frames");
}

#[test]
fn under_a_low_arp_cap_the_bursts_are_of_udp() {
    let lab = small_lab(ETH, AgentOptions::default().config("[agent]\narp_per_second = 8\n"));
    let report = lab.check();
    let bursts = report.passes().json["measurements"]["bursts"].as_array().unwrap();
    assert!(!bursts.is_empty() && bursts.iter().all(|it| it["arp"] == false), "{bursts:?}");
}

/// Four nodes on one network, since every network takes a ramp of its own.
fn small_lab(net: Network, agents: AgentOptions) -> Lab {
    Lab::builder().racks(2, 2).networks(&[net]).agents(agents).start()
}

fn storm(lab: &Lab, rate: u32) -> Check<'_> {
    let rate = rate.to_string();
    lab.netcheck().args(&["--probes", "storm", "--storm-senders", SENDER, "--storm-rate", &rate])
}

fn count_ramps(lab: &Lab) -> Counter<'_> {
    lab.count(&format!("{BROADCASTS} {PROBES}"))
}

fn no_limit_up_to(report: &Report) -> &Value {
    &report.network(ETH)["broadcasts"]["no_limit_up_to_pps"]
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().expect("a whole number")
}
